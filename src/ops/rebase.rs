//! `rebase`: merges a kept scratch onto today's tree, and judges the result.

use super::attempt::Attempt;
use super::landing::Landing;
use super::prepare::{prepare, prepared_mark};
use super::propose::Proposed;
use super::report::Report;
use super::settle::conclude;
use super::slot::Slot;
use crate::project::policy::Terms;
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::tree;

pub(crate) fn rebase(runner: &Runner, name: &str, terms: Terms, landing: Option<&Landing>) -> Report {
    Report::of(runner, || {
        let mut slot = Slot::reopen(runner, name, terms)?;
        Ok(attempt(runner, &mut slot, landing).unwrap_or_else(|error| slot.untouched().failed(error)))
    })
}

fn attempt(runner: &Runner, slot: &mut Slot<'_>, landing: Option<&Landing>) -> Result<Attempt> {
    let policy = slot.policy()?;
    if landing.is_some() {
        policy.require_check()?;
    }
    let base = runner.base()?;
    let merged = tree::rebase(&slot.change(), base.root(), &runner.project.store.packs())?;
    let Proposed { change, failure } = prepare(runner, &base, merged)?;
    if let Some(verdict) = failure {
        return Ok(Attempt { verdict, ..slot.untouched() });
    }
    slot.prepared = Some(prepared_mark(&runner.project, &change));
    Ok(slot.file(conclude(runner, base, change, &policy, landing)))
}
