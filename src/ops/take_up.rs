//! Takes a kept scratch up again: `commit` and `rebase`.

use super::keep::fits;
use super::{Plan, Recipe, Report, Slot, conclude, no_check, prepare};
use crate::commit::Lock;
use crate::fence::Isolation;
use crate::oracle::{Binding, GreenRecord};
use crate::scratch::{Kept, Runner};
use crate::support::error::Result;
use crate::tree::{self, Change};

/// Lands a kept scratch: at once if its green still holds, and else after its checks. With `digest`, it has to
/// be exactly that change.
pub(crate) fn commit_kept(runner: &Runner, name: &str, recipe: Recipe, digest: Option<&str>) -> Report {
    Report::of(runner, |report| {
        let (mut slot, plan, Kept { change, note, .. }) = Slot::reopen(runner, name, recipe, report)?;
        if digest.is_some_and(|digest| digest != change.digest().to_string()) {
            let message = format!("scratch `{name}` holds the change {}, not the one named", change.digest());
            return Err(crate::support::error::Error::refused(
                "digest_mismatch",
                message,
                "look at its diff again before you commit it",
            ));
        }
        if plan.checks.is_empty() {
            return Err(no_check());
        }
        if let Some(record) = note.green.filter(|_| !change.is_empty())
            && let Some(isolation) = land_if_green_holds(runner, &change, &plan, &record, None)?
        {
            report.landed_on_earlier_green(isolation);
            slot.remove(report);
            return Ok(());
        }
        let base = runner.base()?;
        fits(&change, &base)?;
        conclude(runner, base, &change, &plan, &mut slot, true, report)
    })
}

/// Lands a change on an earlier green, if all that it was bound to is as it was, and gives what is enforced.
/// Unless that is `known` from this very process, the fence is built to find out.
pub(crate) fn land_if_green_holds(
    runner: &Runner,
    change: &Change,
    plan: &Plan,
    record: &GreenRecord,
    known: Option<&Isolation>,
) -> Result<Option<Isolation>> {
    let root = &runner.project.root;
    let lock = Lock::take(root, &runner.project.store, &runner.control.cancel)?;
    let base = runner.base()?;
    let isolation = known.cloned().map_or_else(|| runner.probe(&base), Ok)?;
    let today = base
        .manifest()
        .map(|manifest| Binding::new(change, manifest.digest(), plan.terms(runner), &isolation));
    today
        .and_then(|today| record.still_holds(change, today, root))
        .map(|green| lock.land(&green).map(|()| isolation))
        .transpose()
}

/// Merges a kept scratch onto today's tree, and judges the result.
pub(crate) fn rebase_kept(runner: &Runner, name: &str, recipe: Recipe, commit: bool) -> Report {
    Report::of(runner, |report| {
        let (mut slot, plan, kept) = Slot::reopen(runner, name, recipe, report)?;
        if commit && plan.checks.is_empty() {
            return Err(no_check());
        }
        let base = runner.base()?;
        let prepared =
            prepare(runner, &base, tree::rebase(&kept.change, base.root(), &runner.project.store.packs())?)?;
        match prepared.failure {
            Some(verdict) => {
                report.judged(&verdict);
                Ok(())
            }
            None => conclude(runner, base, &prepared.change, &plan, &mut slot, commit, report),
        }
    })
}
