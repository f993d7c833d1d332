//! Judges a scratch as it stands by its own policy, even while commands run there. It lands nothing.

use std::ops::ControlFlow::{Break, Continue};

use super::attempt::Attempt;
use super::land::ready;
use super::landing::Landing;
use super::report::Report;
use super::settle::{Watch, conclude, green_today};
use super::slot::{Keep, Slot};
use crate::project::policy::Terms;
use crate::scratch::{Runner, Scratches, ViewPhase};
use crate::support::error::Result;

#[derive(Clone, Copy, Default)]
pub(crate) struct Inquiry {
    /// The command in the scratch asks. It learns nothing of a holdout, not even whether that passes. It cannot
    /// rebase either, so its work is judged as it would merge with today's tree.
    pub from_inside: bool,
    /// An earlier green may stand for a run, if all that it was bound to is as it was.
    pub recalls_green: bool,
}

pub(crate) fn verify_scratch(runner: &Runner, name: &str, terms: Terms, inquiry: Inquiry) -> Report {
    Report::of(runner, || {
        let mut slot = Slot::open_beside(runner, Keep::Named(name), terms)?;
        if slot.note.is_none() {
            return Err(Scratches::missing(Some(name)));
        }
        let attempt = attempt(&mut slot, inquiry).unwrap_or_else(|error| slot.untouched().failed(error));
        Ok(Attempt { scratch: Some(name.into()), ..attempt })
    })
}

fn attempt(slot: &mut Slot<'_>, inquiry: Inquiry) -> Result<Attempt> {
    let (runner, mut policy) = (slot.runner, slot.policy()?);
    if inquiry.from_inside {
        policy.require_check()?;
        policy.overrules = policy.holdout.is_none();
    }
    let shares_view = slot.is_running();
    slot.absorb(shares_view.then_some("verdict while a command runs"))?;
    let sealed = slot.change().digest();
    // Others may come and go for as long as the checks take.
    slot.release();
    let landing = Landing { merges: inquiry.from_inside, ..Landing::default() };
    let (base, change) = match ready(runner, slot, &landing, None)? {
        Break(attempt) => return Ok(attempt),
        Continue(ready) => ready,
    };
    let mut watch = Watch::new(runner, base, &policy);
    if let Some(record) = slot.green().filter(|_| inquiry.recalls_green)
        && green_today(&mut watch, &change, record, None)?.is_some()
    {
        return Ok(Attempt { held: watch.isolation, ..Attempt::of(change) });
    }
    let (prepared, attempt) = (slot.prepared, conclude(runner, watch.base, change.clone(), &policy));
    runner.control.cancel.check()?;

    slot.acquire(&runner.control)?;
    let is_open = slot.view.as_ref().is_some_and(|view| view.state.phase == ViewPhase::Open);
    let is_current = slot.note.is_some() && slot.change().digest() == sealed;
    // What a prepare or a merge has made cannot be written under a running command.
    if is_current && policy.overrules && (!is_open || change.digest() == sealed) {
        slot.prepared = prepared;
        let what = (!shares_view).then_some("verdict");
        slot.keep_as(&change, attempt.outcome(), attempt.green.clone(), what)?;
    }
    Ok(attempt)
}
