//! The verbs on kept scratches: `list`, `diff`, `commit`, `rebase` and `discard`.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::{Exit, Invocation, render};
use crate::ops::{self, ChangeReport, Note, Outcome, Recipe, SCHEMA};
use crate::project::{Options, Project};
use crate::scratch::{Kept, Runner, Scratches};
use crate::support::error::{Context as _, Result};
use crate::support::{text, units};
use crate::tree::{Change, write_patch};

#[derive(clap::Args)]
pub(super) struct Name {
    /// The scratch [default: the newest]
    name: Option<String>,
    #[arg(long, value_name = "NAME", conflicts_with = "name", hide = true)]
    scratch: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct CommitArgs {
    #[command(flatten)]
    name: Name,
    /// Refuse unless the scratch holds the change with this digest
    #[arg(long, value_name = "SHA256")]
    digest: Option<String>,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct RebaseArgs {
    #[command(flatten)]
    name: Name,
    /// Land the result if it is green
    #[arg(long)]
    commit: bool,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    options: Options,
}

/// What `sandbox list --json` prints.
#[derive(Serialize, JsonSchema)]
pub(super) struct Listing {
    schema: u32,
    pub scratches: Vec<Listed>,
    /// Scratches that could not be read.
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Listed {
    name: String,
    /// A named scratch is never pruned.
    named: bool,
    saved: String,
    /// Its last verdict. A green may no longer hold.
    verdict: Outcome,
    digest: String,
    files: usize,
}

/// What `sandbox diff --json` prints.
#[derive(Serialize, JsonSchema)]
pub(super) struct Diff {
    schema: u32,
    scratch: String,
    pub change: ChangeReport,
    /// Bytes that are not UTF-8 are replaced; the plain output is exact.
    pub diff: String,
    /// Whether `diff` was cut short.
    truncated: bool,
}

/// What `sandbox discard --json` prints.
#[derive(Serialize, JsonSchema)]
pub(super) struct Discarded {
    schema: u32,
    discarded: String,
}

impl Name {
    fn given(&self) -> Option<&str> {
        self.name.as_deref().or(self.scratch.as_deref())
    }
}

pub(super) fn load(project: &Project, name: Option<&str>) -> Result<Kept<Note>> {
    let scratches = Scratches(&project.store);
    scratches.load(&scratches.pick(name)?)?.ok_or_else(|| Scratches::missing(name))
}

impl Listing {
    pub fn of(project: &Project) -> Self {
        let scratches = Scratches(&project.store);
        let mut listing = Self { schema: SCHEMA, scratches: Vec::new(), warnings: Vec::new() };
        for loaded in scratches.names().iter().filter_map(|name| scratches.load::<Note>(name).transpose()) {
            match loaded {
                Ok(Kept { name, named, saved, change, note }) => listing.scratches.push(Listed {
                    name,
                    named,
                    saved: units::timestamp(saved),
                    verdict: note.verdict,
                    digest: change.digest().to_string(),
                    files: change.files().len(),
                }),
                Err(error) => listing.warnings.push(error.message),
            }
        }
        listing
    }
}

impl Diff {
    /// Holds at most `most` bytes of the diff.
    pub fn of(scratch: String, change: &Change, most: usize) -> Result<Self> {
        struct Capped(Vec<u8>, usize);
        impl Write for Capped {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0.write(&bytes[..bytes.len().min(self.1 - self.0.len())])
            }
            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let mut out = Capped(Vec::new(), most);
        let truncated = match write_patch(change, &mut out) {
            Err(_) if out.0.len() == most => true,
            other => other.map(|()| false).context("read the scratch")?,
        };
        Ok(Self {
            schema: SCHEMA,
            scratch,
            change: ChangeReport::of(change),
            diff: String::from_utf8_lossy(&out.0).into_owned(),
            truncated,
        })
    }
}

impl Discarded {
    pub fn of(
        project: &Project,
        name: Option<&str>,
        cancel: &crate::support::cancel::Cancel,
    ) -> Result<Self> {
        let scratches = Scratches(&project.store);
        let discarded = scratches.pick(name)?;
        let _lock = scratches.lock(&discarded, cancel)?;
        scratches.remove(&discarded);
        Ok(Self { schema: SCHEMA, discarded })
    }
}

pub(super) fn list(context: &Invocation) -> Result<Exit> {
    let listing = Listing::of(&context.project()?);
    context.console.show(&listing, || {
        listing.warnings.iter().for_each(|warning| context.console.warn(warning));
        let width = listing.scratches.iter().map(|scratch| scratch.name.chars().count()).max().unwrap_or(0);
        let row = |scratch: &Listed| {
            format!(
                "{:width$}  {:10}  {}  {}\n",
                scratch.name,
                text::word(&scratch.verdict),
                scratch.saved,
                text::count(scratch.files, "file")
            )
        };
        listing.scratches.iter().map(row).collect()
    });
    Ok(Exit::Green)
}

pub(super) fn diff(context: &Invocation, name: &Name) -> Result<Exit> {
    let Kept { name, change, .. } = load(&context.project()?, name.given())?;
    if context.console.json || io::IsTerminal::is_terminal(&io::stdout()) {
        let diff = Diff::of(name, &change, 256 << 20)?;
        // A terminal must not obey what a file holds.
        context.console.show(&diff, || text::visible(&diff.diff));
        return Ok(Exit::Green);
    }
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write_patch(&change, &mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("print the diff"),
        _ => Ok(Exit::Green),
    }
}

/// A runner with the flags that the scratch was made with, and the scratch's name.
fn resume(context: &Invocation, name: &Name, options: Options) -> Result<(Runner, String)> {
    context.stop_on_signals()?;
    let project = context.project()?;
    let kept = load(&project, name.given())?;
    Ok((context.runner(project, options.over(kept.note.options))?, kept.name))
}

pub(super) fn commit(context: &Invocation, args: CommitArgs) -> Result<Exit> {
    let (runner, name) = resume(context, &args.name, args.options)?;
    let report = ops::commit_kept(&runner, &name, args.recipe, args.digest.as_deref());
    render::show(context.console, &report);
    Ok(Exit::of_report(&report))
}

pub(super) fn rebase(context: &Invocation, args: RebaseArgs) -> Result<Exit> {
    let (runner, name) = resume(context, &args.name, args.options)?;
    let report = ops::rebase_kept(&runner, &name, args.recipe, args.commit);
    render::show(context.console, &report);
    Ok(Exit::of_report(&report))
}

pub(super) fn discard(context: &Invocation, name: &Name) -> Result<Exit> {
    let done = Discarded::of(&context.project()?, name.given(), &context.control.cancel)?;
    context.console.show(&done, || format!("discarded {}\n", done.discarded));
    Ok(Exit::Green)
}
