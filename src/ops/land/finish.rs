//! The last steps of every verb that has a scratch: judge its change, land a green if that is asked for, and file what
//! became of it.

use super::own_commits::{landing_of, own_commits};
use crate::commit::left_behind;
use crate::ops::attempt::{Attempt, Outcome};
use crate::ops::landing::Landing;
use crate::ops::settle::{Watch, conclude, judge_and_land};
use crate::ops::slot::Slot;
use crate::oracle::GreenRecord;
use crate::scratch::Base;
use crate::support::error::Result;
use crate::support::text;
use crate::tree::Change;

/// A `kept` green that still holds lands without a run.
pub(in crate::ops) fn finish(
    slot: &mut Slot<'_>,
    (base, change): (Base, Change),
    landing: Option<&Landing>,
    kept: Option<&GreenRecord>,
) -> Result<Attempt> {
    let (runner, policy) = (slot.runner, slot.policy()?);
    let Some(landing) = landing.filter(|_| !change.is_empty()) else {
        return Ok(slot.file(conclude(runner, base, change, &policy)));
    };
    let is_saved = slot.change().digest() == change.digest();
    let attempt = match landing_of(slot, landing) {
        Err(error) => Attempt::of(change).failed(error),
        Ok(landing) => {
            judge_and_land(Watch::new(runner, base, &policy), change, &landing, kept, &mut |change| {
                // If this fails, the change can still land, or be kept afterwards.
                let _ = (!is_saved).then(|| slot.keep(change, Outcome::Unverified, None));
            })
        }
    };
    if is_saved && attempt.outcome() == Outcome::Refused && attempt.verdict.checks.is_empty() {
        // A mistake in the flags costs the scratch neither its verdict nor its green.
        return Ok(Attempt { scratch: slot.name.clone(), ..attempt });
    }
    Ok(file_landing(slot, landing, attempt))
}

/// Files what became of a landing. It says what of the scratch did not land, and how its commits can still be had.
pub(super) fn file_landing(slot: &mut Slot<'_>, landing: &Landing, attempt: Attempt) -> Attempt {
    if let (Some(view), Some(change), true) = (&slot.view, &attempt.change, attempt.committed) {
        left_behind(&view.own_files(), change).into_iter().for_each(|note| slot.runner.control.warn(note));
    }
    let goes = attempt.committed && slot.view.as_ref().is_some_and(|view| !view.state.side_work);
    if goes
        && !landing.ends_in_git()
        && let Some(tip) = own_commits(slot).unwrap_or_default().last()
    {
        slot.runner.control.warn(format!(
            "without -m or --branch only the files land; `git branch NAME {}` keeps the scratch's commits",
            text::head(tip, 12)
        ));
    }
    slot.file(attempt)
}
