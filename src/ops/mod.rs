//! The main job, end to end: a proposal becomes a sealed change, checks judge it in a fresh layer, and only their
//! green lands it. The files beside this one hold the steps.

mod in_place;
mod judge;
mod keep;
mod open;
mod plan;
mod propose;
mod report;
mod revision;
mod run;
mod setup;
mod take_up;
mod verify;

pub(crate) use in_place::edit_in_place;
pub(crate) use judge::{judge, judge_with, screen};
pub(crate) use keep::{Note, Slot};
pub(crate) use open::{open_project, open_runner, open_runner_with, recover};
pub(crate) use plan::{Plan, Recipe};
pub(crate) use propose::{Proposed, Source, edits, prepare, seal};
pub(crate) use report::{ChangeReport, FileKind, SCHEMA};
pub use report::{Outcome, Report};
pub(crate) use revision::{content_digest, since_revision, verify_revision};
pub(crate) use run::{RunReport, run};
pub(crate) use take_up::{commit_kept, land_if_green_holds, rebase_kept};
pub(crate) use verify::verify;

use crate::scratch::{Base, Runner};
use crate::support::error::{Error, Result};
use crate::tree::Change;

pub(crate) struct Request<'a> {
    pub source: Source<'a>,
    pub recipe: Recipe,
    pub keep: Keep<'a>,
    pub commit: bool,
}

/// What becomes of a change that does not land.
#[derive(Clone, Copy)]
pub(crate) enum Keep<'a> {
    /// It joins the scratch of this name.
    Named(&'a str),
    Unnamed,
    /// Only a green is kept.
    Green,
    Nothing,
}

pub(crate) fn apply(runner: &Runner, request: &Request<'_>) -> Report {
    Report::of(runner, |report| {
        let mut slot = Slot::open(runner, request.keep, request.recipe.clone())?;
        let plan = Plan::new(runner, slot.recipe())?;
        if plan.checks.is_empty() && (request.commit || !matches!(request.keep, Keep::Named(_))) {
            return Err(no_check());
        }
        let base = runner.base()?;
        let earlier = slot.earlier(&base)?;

        let proposed = propose::propose(runner, &base, &earlier, &request.source, report)?;
        let Proposed { change, failure } = match proposed {
            Proposed { change, failure: None } => prepare(runner, &base, change)?,
            failed => failed,
        };
        if let Some(verdict) = failure {
            report.judged(&verdict);
            return slot.keep_aside(&change, &earlier, report);
        }
        if matches!(request.source, Source::Command(..)) {
            // A command's work cannot be had again, so it is safe before the checks start.
            slot.keep(&change, None, report)?;
        }
        conclude(runner, base, &change, &plan, &mut slot, request.commit, report)
    })
}

/// Judges a sealed change, then lands it or keeps it.
fn conclude(
    runner: &Runner,
    base: Base,
    change: &Change,
    plan: &Plan,
    slot: &mut Slot<'_>,
    commit: bool,
    report: &mut Report,
) -> Result<()> {
    report.sealed(change);
    plan.warn_of_test_edits(runner, change)?;
    let verified = verify(runner, base, change, plan, commit, |base| judge(runner, base, change, plan))
        .and_then(|verified| {
            report.judged(&verified.verdict);
            report.committed = verified.land()?;
            Ok(verified.record())
        });
    match verified {
        Ok(_) if report.committed => slot.remove(report),
        Ok(green) => slot.keep(change, green, report)?,
        Err(error) => {
            report.failed(error);
            slot.keep(change, None, report)?;
        }
    }
    Ok(())
}

fn no_check() -> Error {
    let message =
        "there is no check to run, and a green needs one: give --check CMD, --scratch NAME or --root DIR";
    let hint = "`sandbox init` configures checks; --scratch keeps the change unverified; --root edits a scratch folder of your own";
    Error::refused("no_check", message, hint)
}
