//! The rules that turn a candidate away without a check.

use std::collections::{BTreeSet, HashSet};

use super::fixer::FixerRun;
use super::journal::{Rejection, Round};
use super::round_result::{RoundResult, rejection};
use crate::oracle;
use crate::project::policy::Policy;
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::support::text;
use crate::tree::{Change, Globs, RelPath};

/// What a candidate is measured against.
pub(super) struct Standing<'a> {
    pub work: &'a Change,
    pub trees: &'a HashSet<u64>,
    /// The fingerprint of what has landed since `trees` began.
    pub landed: u64,
    /// Each of these has to allow every path that it writes.
    pub writes: &'a [Globs],
}

/// Why a sealed candidate may not be tried.
fn objection(
    runner: &Runner,
    policy: &Policy,
    change: &Change,
    standing: &Standing<'_>,
) -> Result<Option<(Rejection, String)>> {
    let edited = change.differences(standing.work);
    if edited.is_empty() {
        return Ok(Some((Rejection::NoChange, "the fixer made no change".into())));
    }
    if let Some(error) = oracle::forbidden(runner, change, policy)? {
        return Ok(Some((rejection(&error), error.message)));
    }
    let beyond: Vec<_> =
        edited.iter().filter(|path| !standing.writes.iter().all(|globs| globs.matches(path))).collect();
    if !beyond.is_empty() {
        return Ok(Some((
            Rejection::Authority,
            format!("the task grants no authority to write {}", text::some(beyond)),
        )));
    }
    let seen = standing.trees.contains(&(standing.landed ^ change.fingerprint()));
    Ok(seen.then(|| (Rejection::SeenBefore, "this same tree was tried before".into())))
}

/// Looks a candidate over, and gives its change if it is worth a trial. `idle` lets it be no change at all.
pub(super) fn screen(
    runner: &Runner,
    policy: &Policy,
    made: FixerRun,
    standing: &Standing<'_>,
    idle: bool,
) -> Result<(RoundResult, Option<Change>)> {
    let FixerRun {
        change,
        failure,
        failed_edits,
        handoff,
        refused_hosts,
        reached_model,
        exit_code,
        proposal,
        ..
    } = made;
    let mut result =
        RoundResult { edited: change.differences(standing.work), handoff, ..RoundResult::default() };
    let objection = objection(runner, policy, &change, standing)?
        .filter(|(name, _)| !idle || *name != Rejection::NoChange);
    let grave =
        objection.as_ref().is_some_and(|(name, _)| [Rejection::Protected, Rejection::Secret].contains(name));
    result.change = Some(change.clone())
        .filter(|_| objection.as_ref().is_none_or(|(name, _)| *name != Rejection::Secret));
    let Some((rejected, why)) = (if grave { objection } else { failure.or(objection) }) else {
        return Ok((result, Some(change)));
    };

    let unapplied: BTreeSet<_> = failed_edits.into_iter().map(|edit| edit.path).collect();
    result.edited.extend(unapplied.iter().filter_map(RelPath::new));
    result.unapplied = if rejected == Rejection::EditFailed { proposal } else { String::new() };
    let refused = (!refused_hosts.is_empty()
        && !reached_model
        && [Rejection::FixerFailed, Rejection::NoChange].contains(&rejected))
    .then(|| format!("the fence does not grant {}", text::some(refused_hosts)));
    result.round = Round {
        exit_code: if exit_code == 0 { 1 } else { exit_code },

        wall: [Rejection::Protected, Rejection::Authority]
            .contains(&rejected)
            .then(|| why.clone())
            .or(refused),
        failed_edits: unapplied.into_iter().take(10).collect(),
        rejected: Some(rejected),
        why,
        ..Round::default()
    };
    Ok((result, None))
}
