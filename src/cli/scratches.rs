//! The verbs on kept scratches: `list`, `log`, `rewind`, `rebase` and `discard`.

use super::console::Tone;
use super::invocation::Invocation;
use super::{Status, render, undo};
use crate::ops::{self, Discarded, Listed, Listing, ScratchState};
use crate::project::Options;
use crate::project::policy::PolicyFlags;
use crate::scratch::Scratches;
use crate::support::error::Result;
use crate::support::text;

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
        self.name.as_deref().or(self.scratch.as_deref())
    }
}

pub(super) fn list(context: &Invocation) -> Result<Status> {
    let (listing, console) = (Listing::of(&context.project()?), context.console);
    console.show(&listing, || {
        listing.warnings.iter().for_each(|warning| console.warn(warning));
        let width = listing.scratches.iter().map(|scratch| scratch.name.chars().count()).max().unwrap_or(0);
        let row = |Listed { name, state, saved, files, disk_bytes, pinned, .. }: &Listed| {
            let tone = match state {
                ScratchState::Green => Tone::Good,
                ScratchState::Red | ScratchState::Conflict => Tone::Bad,
                _ => Tone::Caution,
            };
            let state = console.out.paint(tone, &format!("{:10}", text::word(state)));
            let (files, disk) = (text::count(*files, "file"), indicatif::HumanBytes(*disk_bytes));
            let why = pinned.map(|why| format!("  (pinned: {why})")).unwrap_or_default();
            format!("{name:width$}  {state}  {saved}  {files}  {disk}{why}\n")
        };
        listing.scratches.iter().map(row).collect()
    });
    Ok(Status::Green)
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

pub(super) fn discard(context: &Invocation, name: &Name) -> Result<Status> {
    let done = Discarded::of(&context.project()?, name.given(), &context.control)?;
    context.console.show(&done, || format!("discarded {}\n", done.discarded));
    Ok(Status::Green)
}
