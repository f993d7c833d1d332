//! `rebase`: merges a kept scratch onto today's tree, and judges the result.

mod commits;

use super::attempt::{Attempt, Outcome};
use super::land::finish;
use super::landing::Landing;
use super::prepare::{prepare, prepared_mark};
use super::propose::Proposed;
use super::report::Report;
use super::slot::Slot;
use crate::oracle;
use crate::project::policy::Terms;
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::tree::{self, Merged};

/// With `markers`, an overlap is left in the scratch to be resolved. Without, it leaves the scratch as it was.
pub(crate) fn rebase(
    runner: &Runner,
    name: &str,
    terms: Terms,
    landing: Option<&Landing>,
    markers: bool,
) -> Report {
    Report::of(runner, || {
        let mut slot = Slot::reopen(runner, name, terms)?;
        Ok(attempt(runner, &mut slot, landing, markers)
            .unwrap_or_else(|error| slot.untouched().failed(error)))
    })
}

fn attempt(
    runner: &Runner,
    slot: &mut Slot<'_>,
    landing: Option<&Landing>,
    markers: bool,
) -> Result<Attempt> {
    if landing.is_some() {
        slot.policy()?.require_check()?;
    }
    let (base, packs) = (runner.base()?, runner.project.store.packs());
    let Merged { change, unresolved } = match markers {
        true => tree::rebase_with_markers(&slot.change(), base.root(), &packs)?,
        false => {
            Merged { change: tree::rebase(&slot.change(), base.root(), &packs)?, unresolved: Vec::new() }
        }
    };
    slot.terms.blockers.unresolved.extend(unresolved);
    slot.follow(runner, &base)?;
    let resolved = oracle::require_resolved(&change, &slot.terms.blockers);
    let verdict = if resolved.is_ok() { Outcome::Unverified } else { Outcome::Conflict };
    slot.keep_as(&change, verdict, None, Some("rebase"))?;
    commits::move_commits(slot)?;
    resolved?;
    let Proposed { change, failure } = prepare(runner, &base, change)?;
    if let Some(verdict) = failure {
        return Ok(Attempt { verdict, ..slot.untouched() });
    }
    slot.prepared = Some(prepared_mark(&runner.project, &change));
    finish(slot, (base, change), landing, None)
}
