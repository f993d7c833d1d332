//! `commit`: lands a kept scratch, at once if its green still holds, and else after its checks.

use super::attempt::Attempt;
use super::landed::after_landing;
use super::landing::Landing;
use super::prepare::{prepare, prepared_mark};
use super::propose::Proposed;
use super::report::Report;
use super::settle::conclude;
use super::slot::Slot;
use crate::commit::Lock;
use crate::fence::Isolation;
use crate::oracle::{Binding, GreenRecord};
use crate::project::policy::{Policy, Terms};
use crate::scratch::Runner;
use crate::support::error::{Error, Result};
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
        Ok(attempt(runner, &mut slot, landing, digest).unwrap_or_else(|error| slot.untouched().failed(error)))
    })
}

fn attempt(runner: &Runner, slot: &mut Slot<'_>, landing: &Landing, digest: Option<&str>) -> Result<Attempt> {
    let (policy, mut change) = (slot.policy()?, slot.change());
    require_digest(&change, digest, "the scratch holds")?;
    policy.require_check()?;
    let is_prepared = runner.project.config.prepare.is_empty()
        || slot.prepared == Some(prepared_mark(&runner.project, &change));
    if let Some(record) = slot.green().filter(|_| is_prepared && !change.is_empty())
        && let held @ Some(_) = land_if_green_holds(runner, &change, &policy, record, None)?
    {
        return Ok(slot.file(Attempt { held, committed: true, ..Attempt::of(change) }));
    }
    let base = runner.base()?;
    slot.earlier(&base)?;
    if !is_prepared {
        change = match prepare(runner, &base, change)? {
            Proposed { failure: Some(verdict), .. } => return Ok(Attempt { verdict, ..slot.untouched() }),
            prepared => prepared.change,
        };
        slot.prepared = Some(prepared_mark(&runner.project, &change));
        if let Err(error) = require_digest(&change, digest, "[[prepare]] has made it") {
            return Ok(slot.file(Attempt::of(change).failed(error)));
        }
    }
    Ok(slot.file(conclude(runner, base, change, &policy, Some(landing))))
}

fn require_digest(change: &Change, digest: Option<&str>, how: &str) -> Result<()> {
    if digest.is_none_or(|digest| digest == change.digest().to_string()) {
        return Ok(());
    }
    let message = format!("{how} the change {}, not the one named", change.digest());
    Err(Error::refused("digest_mismatch", message, "look at its diff again before you commit it"))
}

/// Lands a change on an earlier green, if all that it was bound to is as it was, and gives what is enforced.
/// Unless that is `known` from this very process, the fence is built to find out.
pub(crate) fn land_if_green_holds(
    runner: &Runner,
    change: &Change,
    policy: &Policy,
    record: &GreenRecord,
    known: Option<&Isolation>,
) -> Result<Option<Isolation>> {
    let root = &runner.project.root;
    let lock = Lock::take(&runner.project, &runner.control)?;
    let base = runner.base()?;
    let isolation = known.cloned().map_or_else(|| runner.probe(&base), Ok)?;
    let today = Binding::new(runner, &base, change, policy, &isolation);
    let green = today.and_then(|today| record.still_holds(change, today, root));
    let Some(green) = green else { return Ok(None) };
    lock.land(&green)?;
    after_landing(runner, &green);
    Ok(Some(isolation))
}
