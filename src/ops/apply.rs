//! `apply`, the main job from end to end: a proposal becomes a sealed change, checks judge it in a fresh layer, and
//! only their green lands it.

use super::attempt::{Attempt, Outcome};
use super::landing::Landing;
use super::prepare::{prepare, prepared_mark};
use super::propose::{Proposed, Source, propose};
use super::report::Report;
use super::settle::conclude;
use super::slot::{Keep, Slot};
use crate::oracle;
use crate::project::policy::Terms;
use crate::scratch::{OwnGrants, Runner};
use crate::support::error::{Error, Result};

pub(crate) struct Request<'a> {
    pub source: Source<'a>,
    /// For a command that is the proposal.
    pub grants: OwnGrants,
    pub terms: Terms,
    pub keep: Keep<'a>,
    /// With none, a green is kept and does not land.
    pub landing: Option<Landing>,
}

pub(crate) fn apply(runner: &Runner, request: &Request<'_>) -> Report {
    let mut runner = runner.clone();
    let maker = runner.split_off(&request.grants);
    Report::of(&runner, || attempt(&runner, &maker?, request))
}

/// `maker` runs the proposal, and `runner` all that judges it.
fn attempt(runner: &Runner, maker: &Runner, request: &Request<'_>) -> Result<Attempt> {
    let mut slot = Slot::open(runner, request.keep, request.terms.clone())?;
    let policy = slot.policy()?;
    if policy.checks.is_empty() && (request.landing.is_some() || !matches!(request.keep, Keep::Named(_))) {
        return Err(no_check());
    }
    let base = runner.base()?;
    let earlier = slot.earlier(&base)?;
    let (proposed, edits) = propose(&oracle::blinded(maker, &policy), &base, &earlier, &request.source)?;
    let Proposed { change, failure } = match proposed {
        Proposed { change, failure: None } => prepare(runner, &base, change)?,
        failed => failed,
    };
    if let Some(verdict) = failure {
        // Half-done work is kept, but never in place of a named scratch.
        let change = Some(change).filter(|change| !change.differences(&earlier).is_empty());
        return Ok(slot.aside()?.file(Attempt { change, edits, verdict, ..Attempt::default() }));
    }
    slot.prepared = Some(prepared_mark(&runner.project, &change));
    if matches!(request.source, Source::Command(..)) {
        // A command's work cannot be had again, so it is safe before the checks start.
        slot.keep(&change, Outcome::Unverified, None)?;
    }
    Ok(slot.file(Attempt { edits, ..conclude(runner, base, change, &policy, request.landing.as_ref()) }))
}

fn no_check() -> Error {
    let message =
        "there is no check to run, and a green needs one: give --check CMD, --scratch NAME or --root DIR";
    let hint = "`sandbox init` configures checks; --scratch keeps the change unverified; --root edits a scratch folder of your own";
    Error::refused("no_check", message, hint)
}
