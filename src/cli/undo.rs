//! `undo`, and the list of the landings that it can take back.

use std::ops::ControlFlow;

use super::invocation::Invocation;
use super::{Status, render};
use crate::ops;
use crate::ops::undo::{LandingLog, LoggedLanding};
use crate::project::policy::Accepted;
use crate::support::error::Result;
use crate::support::text;

#[derive(clap::Args)]
pub(super) struct UndoArgs {
    /// The landing, as `sandbox log` lists it [default: the newest]
    id: Option<String>,
    /// Take it back even if the checks fail without it
    #[arg(long)]
    accept: bool,
}

pub(super) fn run(context: &Invocation, args: &UndoArgs) -> Result<Status> {
    context.stop_on_signals()?;
    let accepted = if args.accept { Accepted::All } else { Accepted::These(Default::default()) };
    let done = match ops::undo(&context.project()?, &context.control, args.id.as_deref(), &accepted)? {
        ControlFlow::Continue(done) => done,
        ControlFlow::Break(report) => {
            context.console.show(&report, || {
                report.error.iter().for_each(|error| context.console.error(error));
                render::findings(context.console.out, &report) + "held: nothing was undone\n"
            });
            return Ok(Status::of_report(&report));
        }
    };
    context.console.show(&done, || {
        let which = args.id.as_ref().map_or("the last landing".into(), |id| format!("the landing {id}"));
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
