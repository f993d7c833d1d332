//! The verbs on kept scratches: `log`, `rewind`, `rebase`, `discard` and `restore`.

use super::invocation::Invocation;
use super::{Status, render, undo};
use crate::ops::{self};
use crate::project::Options;
use crate::project::policy::PolicyFlags;
use crate::scratch::{Scratches, Workspace};
use crate::support::error::{Error, Result};
use crate::support::text;

#[derive(clap::Args)]
pub(super) struct Name {
    /// The scratch [default: the newest]
    name: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct DiscardArgs {
    /// The scratches [default: the newest]
    #[arg(value_name = "NAME")]
    names: Vec<String>,

    /// Every scratch of this project in which no command runs
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

#[derive(clap::Args)]
pub(super) struct RebaseArgs {
    #[command(flatten)]
    name: Name,
    /// Where the two overlap, move the scratch all the same, with conflict markers to resolve
    #[arg(long)]
    markers: bool,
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

#[derive(clap::Args)]
pub(super) struct LogArgs {
    /// The scratch whose checkpoints to list [default: list the landings]
    name: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct RewindArgs {
    #[command(flatten)]
    name: Name,
    /// A checkpoint, as `sandbox log` lists it [default: the newest that holds other work]
    #[arg(long, value_name = "ID")]
    to: Option<String>,
}

impl Name {
    pub fn given(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

pub(super) fn log(context: &Invocation, LogArgs { name }: &LogArgs) -> Result<Status> {
    let Some(name) = name else { return undo::landings(context) };
    let history = ops::history(&context.project()?, name)?;
    context.console.show(&history, || {
        history.warnings.iter().for_each(|warning| context.console.warn(warning));
        let rows = history.checkpoints.iter().map(|each| {
            let what = text::visible(text::head(&each.what, 70)).replace('\n', "\\n");
            let (verdict, files) = (text::word(&each.verdict), text::count(each.files, "file"));
            format!("{:>3}  {}  {verdict:10}  {files:8}  {what}\n", each.id, each.saved)
        });
        rows.collect()
    });
    Ok(Status::Green)
}

pub(super) fn rewind(context: &Invocation, args: &RewindArgs) -> Result<Status> {
    context.stop_on_signals()?;
    let project = context.project()?;
    let name = Scratches(&project.store).pick(args.name.given())?;
    let done = ops::rewind(&context.runner(project, Options::default())?, &name, args.to.as_deref())?;
    context.console.show(&done, || {
        let to = done.to.as_ref().map_or("its start".into(), |id| format!("checkpoint {id}"));
        let files = render::files(&done.change);
        format!("{files}{name} is back at {to}; `sandbox rewind {name} --to {}` returns\n", done.from)
    });
    Ok(Status::Green)
}

pub(super) fn rebase(context: &Invocation, args: RebaseArgs) -> Result<Status> {
    context.stop_on_signals()?;
    let project = context.project()?;
    let name = Scratches(&project.store).pick(args.name.given())?;
    let (runner, terms) = context.judging(project, Some(&name), args.policy, args.options)?;
    let report = ops::rebase(&runner, &name, terms, args.landing.when(args.commit)?.as_ref(), args.markers);
    render::show(context.console, &report);
    Ok(Status::of_report(&report))
}

pub(super) fn discard(context: &Invocation, args: &DiscardArgs) -> Result<Status> {
    let project = context.project()?;
    let (scratches, mut names) = (Scratches(&project.store), args.names.clone());
    if args.all {
        names = scratches.names();
        names.retain(|name| {
            scratches.folder(name).is_ok_and(|folder| Workspace::peers_in(&folder).is_empty())
        });
        names.first().ok_or_else(|| {
            Error::usage("this project has no idle scratch", "`sandbox list` shows its scratches")
        })?;
    }
    let done = ops::discard::discard(&project, &names, &context.control)?;
    context.console.show(&done, || {
        done.all
            .iter()
            .map(|name| format!("discarded {name}; `sandbox restore {name}` brings it back\n"))
            .collect()
    });
    Ok(Status::Green)
}

pub(super) fn restore(context: &Invocation, name: &Name) -> Result<Status> {
    let done = ops::discard::restore(&context.project()?, name.given())?;
    context
        .console
        .show(&done, || format!("restored {0}; `sandbox run --scratch {0} -- bash` goes in\n", done.scratch));
    Ok(Status::Green)
}
