//! Judges a scratch as it stands, even while commands run there. The verdict is about just what those see: its work on
//! its own base, by the config that is there. It lands nothing.

use std::ops::ControlFlow::{Break, Continue};

use super::attempt::Attempt;
use super::commit::prepared;
use super::report::Report;
use super::slot::{Keep, Saving, Slot};
use super::{steady, switch, visit};
use crate::project::policy::Terms;
use crate::scratch::Runner;
use crate::support::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Asker {
    /// The command in the scratch. It learns nothing of a holdout, not even whether that passes.
    Inside,
    /// Whoever has waited for that command to end.
    Outside,
}

#[derive(Clone, Copy)]
pub(crate) struct Inquiry {
    pub asker: Asker,
    /// An earlier green may stand for a run, if all that it depends on is as it was.
    pub recalls: bool,
}

/// Has an idle scratch follow its line, as before a command.
pub(crate) fn catch_up(runner: &Runner, name: &str) -> Result<()> {
    let mut slot = Slot::open_beside(runner, Keep::Named(name), Terms::default())?.existing()?;
    slot.absorb(None)?;
    if slot.view.is_some() && !slot.is_running() {
        visit::follow(&mut slot, runner)?;
        slot.save_view()?;
    }
    Ok(())
}

pub(crate) fn verify_scratch(runner: &Runner, name: &str, terms: Terms, inquiry: Inquiry) -> Report {
    Report::of(runner, || {
        let mut slot = Slot::open_beside(runner, Keep::Named(name), terms)?.existing()?;
        let attempt = attempt(&mut slot, inquiry).unwrap_or_else(|error| slot.untouched().failed(error));
        Ok(Attempt { scratch: Some(name.into()), ..attempt })
    })
}

fn attempt(slot: &mut Slot<'_>, inquiry: Inquiry) -> Result<Attempt> {
    let (runner, mut policy) = (slot.runner, slot.policy()?);
    policy.recalls = inquiry.recalls;
    if inquiry.asker == Asker::Inside {
        policy.require_check()?;
        slot.shows = false;
        policy.overrules = policy.holdout.is_none();
    }
    slot.absorb(None)?;
    switch::notice(slot)?;
    let (work, base) = (slot.change(), slot.base(runner)?);
    // Others may come and go for as long as the checks take.
    slot.release();
    let change = match prepared(slot, &base, work.clone())? {
        Continue(change) => change,
        Break(verdict) => return Ok(Attempt { verdict, ..slot.untouched() }),
    };
    let (mark, attempt) = (slot.prepared, Attempt::judged(steady::judge(runner, base, &change, &policy)?));

    slot.acquire(&runner.control)?;
    if slot.note.is_some() && slot.change().digest() == work.digest() && policy.overrules {
        // What a `[[prepare]]` has made cannot be written under a running command.
        let work = if slot.is_open() { &work } else { &change };
        slot.prepared = mark;
        let what = attempt.verdict.recalled.is_none().then_some("verdict");
        slot.keep(Saving { work, outcome: attempt.outcome(), verdict: Some(&attempt.verdict), what })?;
    }
    Ok(attempt)
}
