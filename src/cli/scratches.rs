//! The verbs on kept scratches: `list`, `diff`, `rebase` and `discard`.

use std::io::{self, Write};

use super::invocation::Invocation;
use super::{Exit, render};
use crate::ops::{self, Diff, Discarded, Listed, Listing};
use crate::project::Options;
use crate::project::policy::PolicyFlags;
use crate::scratch::{Kept, Scratches};
use crate::support::error::{Context as _, Result};
use crate::support::text;
use crate::tree::write_patch;

#[derive(clap::Args)]
pub(super) struct Name {
    /// The scratch [default: the newest]
    name: Option<String>,
    #[arg(long, value_name = "NAME", conflicts_with = "name", hide = true)]
    scratch: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct RebaseArgs {
    #[command(flatten)]
    name: Name,
    /// Land the result if it is green
    #[arg(long)]
    commit: bool,
    #[command(flatten)]
    landing: ops::Landing,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    options: Options,
}

impl Name {
    pub fn given(&self) -> Option<&str> {
        self.name.as_deref().or(self.scratch.as_deref())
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
    let Kept { name, change, .. } = ops::load_scratch(&context.project()?, name.given())?;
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

pub(super) fn rebase(context: &Invocation, args: RebaseArgs) -> Result<Exit> {
    context.stop_on_signals()?;
    let project = context.project()?;
    let name = Scratches(&project.store).pick(args.name.given())?;
    let (runner, terms) = context.judging(project, Some(&name), args.policy, args.options)?;
    let report = ops::rebase(&runner, &name, terms, args.landing.when(args.commit)?.as_ref());
    render::show(context.console, &report);
    Ok(Exit::of_report(&report))
}

pub(super) fn discard(context: &Invocation, name: &Name) -> Result<Exit> {
    let done = Discarded::of(&context.project()?, name.given(), &context.control.cancel)?;
    context.console.show(&done, || format!("discarded {}\n", done.discarded));
    Ok(Exit::Green)
}
