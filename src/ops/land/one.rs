//! Lands one scratch, or the work of a loop.

use std::ops::ControlFlow::{Break, Continue};

use super::finish::finish;
use super::ready::ready;
use crate::fence::Isolation;
use crate::ops::attempt::Attempt;
use crate::ops::landing::Landing;
use crate::ops::report::Report;
use crate::ops::settle::{Entrant, Watch, land_entrant};
use crate::ops::slot::Slot;
use crate::oracle::GreenRecord;
use crate::project::policy::{Policy, Terms};
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::tree::Change;

/// With `digest`, exactly that change lands, or none.
pub(crate) fn land(
    runner: &Runner,
    name: &str,
    terms: Terms,
    landing: &Landing,
    digest: Option<&str>,
) -> Report {
    Report::of(runner, || {
        let mut slot = Slot::reopen(runner, name, terms)?;
        let landing = Landing { exact: digest.is_some(), ..landing.clone() };
        Ok(attempt(runner, &mut slot, &landing, digest)
            .unwrap_or_else(|error| slot.untouched().failed(error)))
    })
}

fn attempt(runner: &Runner, slot: &mut Slot<'_>, landing: &Landing, digest: Option<&str>) -> Result<Attempt> {
    slot.policy()?.require_check()?;
    match ready(runner, slot, landing, digest)? {
        Break(attempt) => Ok(attempt),
        Continue(prepared) => {
            let kept = slot.green().cloned();
            finish(slot, prepared, Some(landing), kept.as_ref())
        }
    }
}

/// Lands a change on an earlier green, and gives what is enforced. If that is `known` from this very process and the
/// project has changed since, the queue judges the change again.
pub(crate) fn land_if_green_holds(
    runner: &Runner,
    change: &Change,
    policy: &Policy,
    record: &GreenRecord,
    known: Option<&Isolation>,
    landing: &Landing,
) -> Result<Option<Isolation>> {
    let arrival = landing.arrival(runner, change, policy);
    let entrant = Entrant::new(Watch::new(runner, runner.base()?, policy), arrival)?;
    let landed = land_entrant(entrant, record, known)?;
    Ok(landed.and_then(|attempt| attempt.held.or(attempt.verdict.isolation().cloned())))
}
