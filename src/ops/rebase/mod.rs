//! `rebase`: merges a kept scratch onto what its branch holds today, and judges the result.

mod commits;

use super::attempt::{Attempt, Outcome};
use super::commit::finish;
use super::landing::Landing;
use super::report::Report;
use super::slot::{Keep, Saving, Slot};
use super::steady::{Merging, merge};
use super::switch;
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
        let mut slot = Slot::open(runner, Keep::Named(name), terms)?.existing()?;
        Ok(attempt(&mut slot, landing, markers).unwrap_or_else(|error| slot.untouched().failed(error)))
    })
}

fn attempt(slot: &mut Slot<'_>, landing: Option<&Landing>, markers: bool) -> Result<Attempt> {
    let (runner, store) = (slot.runner, &slot.runner.project.store);
    if landing.is_some() {
        slot.policy()?.require_check()?;
    }
    switch::notice(slot)?;
    let base = slot.base_today(runner)?;
    let Merged { change, unresolved } = match markers {
        true => tree::rebase_with_markers(&slot.change(), &base.tree(), &store.packs())?,
        false => Merged {
            change: merge(&slot.change(), &base.tree(), Merging::Allowed, store)?,
            unresolved: Vec::new(),
        },
    };
    slot.terms.blockers.unresolved.extend(unresolved);
    slot.follow(runner, &base, |_| Ok(false))?;
    let resolved = oracle::require_resolved(&change, &slot.terms.blockers);
    let outcome = if resolved.is_ok() { Outcome::Unverified } else { Outcome::Conflict };
    slot.keep(Saving { outcome, ..Saving::unverified(&change, "rebase") })?;
    commits::move_commits(slot)?;
    resolved?;
    finish(slot, base, change, landing)
}
