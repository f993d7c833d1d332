//! `undo`, and the list of the landings that it can take back.

use super::invocation::Invocation;
use super::{Status, render};
use crate::ops;
use crate::ops::undo::{LandingLog, LoggedLanding};
use crate::support::error::Result;
use crate::support::text;

#[derive(clap::Args)]
pub(super) struct UndoArgs {
    /// The landing, as `sandbox log` lists it [default: the newest]
    id: Option<String>,
}

pub(super) fn run(context: &Invocation, args: &UndoArgs) -> Result<Status> {
    context.stop_on_signals()?;
    let done = ops::undo(&context.project()?, &context.control, args.id.as_deref())?;
    context.console.show(&done, || {
        let which = args.id.as_ref().map_or("the last commit".into(), |id| format!("the commit {id}"));
        let (files, name) = (render::files(&done.change), &done.scratch);
        let git = done.git.as_ref().map(|told| format!(", and {told}")).unwrap_or_default();
        format!("{files}{which} is undone{git}\nkept as {name}: `sandbox commit {name}` checks it and lands it again\n")
    });
    Ok(Status::Green)
}

/// `log` without a name.
pub(super) fn landings(context: &Invocation) -> Result<Status> {
    let log = LandingLog::of(&context.project()?);
    context.console.show(&log, || {
        log.warnings.iter().for_each(|warning| context.console.warn(warning));
        log.landings.iter().map(row).collect()
    });
    Ok(Status::Green)
}

fn row(LoggedLanding { landed, time, scratch, change }: &LoggedLanding) -> String {
    let mut cells = vec![landed.id.clone(), time.clone()];
    cells.extend(scratch.iter().map(|name| format!("scratch {name}")));
    cells.extend(landed.commit.iter().map(|id| format!("commit {}", text::head(id, 12))));
    cells.extend(landed.branch.iter().map(|name| format!("branch {name}")));
    cells.push(text::some(change.files.iter().map(|file| &file.path)));
    text::visible(&cells.join("  ")).replace('\n', "\\n") + "\n"
}
