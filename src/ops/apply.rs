//! `apply`, the main job from end to end: a proposal becomes a sealed change, checks judge it in a fresh layer, and
//! only their green lands it.

use super::attempt::Attempt;
use super::commit::finish;
use super::landing::Landing;
use super::propose::{self, Proposed, Source};
use super::report::Report;
use super::run::command_name;
use super::slot::{Keep, Saving, Slot};
use super::steady::Merging;
use super::visit::Visit;
use crate::fence::Job;
use crate::ops::steady::merge;
use crate::ops::{switch, visit};
use crate::project::policy::Terms;
use crate::scratch::{Base, OwnGrants, Runner, save_originals_during};
use crate::support::error::{Error, ErrorKind, Result};
use crate::tree::Change;
use crate::{ErrorCode, oracle};

pub(crate) struct Request<'a> {
    pub source: Source<'a>,
    /// For a command that is the proposal.
    pub grants: OwnGrants,
    pub terms: Terms,
    pub keep: Keep<'a>,
    /// A named scratch no longer follows the project.
    pub pin: bool,
    /// With none, a green is kept and does not land.
    pub landing: Option<Landing>,
}

pub(crate) fn apply(runner: &Runner, request: &Request<'_>) -> Report {
    let mut runner = runner.clone();
    let maker = if request.grants == OwnGrants::default() {
        Ok(runner.clone())
    } else {
        runner.split_off(&request.grants)
    };
    Report::of(&runner, || attempt(&runner, &maker?, request))
}

/// `maker` runs the proposal, and `runner` all that judges it.
fn attempt(runner: &Runner, maker: &Runner, request: &Request<'_>) -> Result<Attempt> {
    let mut slot = Slot::open_beside(runner, request.keep, request.terms.clone())?;
    let (policy, is_named) = (slot.policy()?, matches!(request.keep, Keep::Named(_)));
    if policy.checks.is_empty() && (request.landing.is_some() || !is_named) {
        return Err(no_check());
    }
    request.landing.iter().try_for_each(|landing| landing.target(&runner.project, &slot.line).map(drop))?;
    let maker = &oracle::blinded(maker, &policy);
    match &request.source {
        Source::Edits(bytes, format) => {
            slot.wait_until_idle()?;
            visit::follow(&mut slot, runner)?;
            let base = slot.base(runner)?;
            let earlier = merge(&slot.change(), &base.tree(), Merging::Allowed, &runner.project.store)?;
            let (proposed, results) = propose::edits(maker, &base, &earlier, bytes, *format)?;
            Ok(Attempt { edits: Some(results), ..try_out(&mut slot, base, proposed, request)? })
        }
        Source::Command(program, input) => {
            let job = Job {
                cwd: runner.project.cwd.clone(),
                input: input.clone(),
                ..maker.job(program.clone(), None)
            };
            if is_named {
                in_scratch(&mut slot, maker, &job, request)
            } else {
                in_layer(&mut slot, maker, &job, request)
            }
        }
    }
}

/// The command runs in a throwaway layer on the live tree, which costs the same in any size of project.
fn in_layer(slot: &mut Slot<'_>, maker: &Runner, job: &Job, request: &Request<'_>) -> Result<Attempt> {
    let base = slot.runner.base()?;
    let (change, ended) =
        maker.on_stage(&maker.layer_spec(&base, &Change::default()), |stage| match save_originals_during(
            &stage.layer,
            || propose::command(stage, job),
        )? {
            Err(error) if error.kind != ErrorKind::Stopped => Err(error),
            ended => Ok((propose::seal(stage)?, ended)),
        })?;
    match ended {
        Ok(failure) => {
            if failure.is_none() {
                // A command's work cannot be had again, so it is safe before anything else runs.
                slot.keep(Saving::unverified(&change, &command_name(job)))?;
            }
            try_out(slot, base, Proposed { change, failure }, request)
        }
        Err(stopped) => Ok(slot.file(Attempt::of(change).failed(stopped))),
    }
}

fn in_scratch(slot: &mut Slot<'_>, maker: &Runner, job: &Job, request: &Request<'_>) -> Result<Attempt> {
    let what = command_name(job);
    let visited = Visit::new(maker, &what, request.pin).pay(slot, |stage| propose::command(stage, job))?;
    let go_on = |slot: &mut Slot<'_>| match visited.result? {
        None => {
            slot.wait_until_idle()?;
            switch::notice(slot)?;
            let (base, change) = (slot.base(slot.runner)?, slot.change());
            try_out(slot, base, Proposed { change, failure: None }, request)
        }
        Some(verdict) => {
            // A command that gave up by itself is taken back, and its half-done work is kept apart.
            let gave_up =
                verdict.first_failure().is_some_and(|run| run.limit.is_none() && run.exit_code < 128);
            let Some(before) = visited.alone_from.filter(|_| gave_up) else {
                return Ok(Attempt { verdict, ..slot.untouched() });
            };
            let half = Some(slot.change()).filter(|half| !half.differences(&before).is_empty());
            if half.is_some() {
                slot.keep(Saving::unverified(&before, "back to before the command that failed"))?;
            }
            Ok(slot.aside()?.file(Attempt { change: half, verdict, ..Attempt::default() }))
        }
    };
    Ok(go_on(slot).unwrap_or_else(|error| slot.untouched().failed(error)))
}

/// Judges a proposal's change unless making it has failed, and then lands it or keeps it.
fn try_out(slot: &mut Slot<'_>, base: Base, proposed: Proposed, request: &Request<'_>) -> Result<Attempt> {
    let Proposed { change, failure: Some(verdict) } = proposed else {
        return finish(slot, base, proposed.change, request.landing.as_ref());
    };
    if change.differences(&slot.change()).is_empty() {
        let saved = slot.note.as_ref().filter(|_| !change.is_empty() && !verdict.steps.is_empty());
        return Ok(Attempt { verdict, ..saved.map(|_| slot.untouched()).unwrap_or_default() });
    }
    // Half-done work is kept, but never in place of a named scratch.
    Ok(slot.aside()?.file(Attempt { verdict, ..Attempt::of(change) }))
}

fn no_check() -> Error {
    let message =
        "there is no check to run, and a green needs one: give --check CMD, --scratch NAME or --root DIR";
    let hint = "`sandbox init` configures checks; --scratch keeps the change unverified; --root edits a scratch folder of your own";
    Error::new(ErrorCode::NoCheck, message, hint)
}
