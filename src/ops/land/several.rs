//! `commit A B C`: judges each scratch by itself, side by side, and sends the greens through the queue in that order.

use std::ops::ControlFlow::{Break, Continue};

use schemars::JsonSchema;
use serde::Serialize;

use super::finish::file_landing;
use super::own_commits::landing_of;
use super::ready::ready;
use crate::ErrorCode;
use crate::ops::attempt::Attempt;
use crate::ops::landing::Landing;
use crate::ops::note::Note;
use crate::ops::report::{Report, SCHEMA};
use crate::ops::settle::{Entrant, Queued, Watch, conclude, enter, side_by_side};
use crate::ops::slot::Slot;
use crate::project::Project;
use crate::project::policy::{Policy, Terms};
use crate::scratch::{Runner, Scratches, ViewPhase};
use crate::support::error::{Error, Result};

/// What `sandbox commit --json` prints for several scratches, or with `--all`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Committed {
    schema: u32,
    pub scratches: Vec<NamedReport>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct NamedReport {
    pub name: String,
    #[serde(flatten)]
    pub report: Report,
}

/// The scratches that `--all` means, oldest first: those that hold a change, but not what an undo took back.
pub(crate) fn all_names(project: &Project) -> Result<Vec<String>> {
    let scratches = Scratches(&project.store);
    let counts = |name: &String| match scratches.load::<Note>(name) {
        Ok(Some(kept)) => {
            // A command that was killed, or that still runs, has left its work in the view.
            let is_open = kept.view.as_ref().is_some_and(|view| view.state.phase == ViewPhase::Open);
            (is_open || !kept.change.is_empty()) && (kept.named || !name.starts_with("undone-"))
        }
        other => other.is_err(),
    };
    let names: Vec<_> = scratches.names().into_iter().rev().filter(counts).collect();
    if names.is_empty() {
        let hint = "`sandbox list` shows the scratches; what an undo took back lands only by its name";
        return Err(Error::new(ErrorCode::ScratchNotFound, "no scratch has a change to commit", hint));
    }
    Ok(names)
}

/// Each scratch comes with the runner for its grants, and gets a report of its own.
pub(crate) fn several(scratches: &[(String, Runner)], terms: &Terms, landing: &Landing) -> Result<Committed> {
    if landing.branch.is_some() {
        return Err(Error::usage(
            "--branch takes one scratch",
            "name one, or commit them to the project with -m",
        ));
    }
    // They are locked in the order of their names, so that two such commands cannot wait for each other.
    let mut by_name = Vec::from_iter(scratches.iter().enumerate());
    by_name.sort_by_key(|(_, (name, _))| name);
    let mut opened = Vec::new();
    for (index, (name, runner)) in by_name {
        let slot = Slot::reopen(runner, name, terms.clone())?;
        let policy = slot.policy()?;
        opened.push((index, slot, policy));
    }
    opened.sort_by_key(|(index, ..)| *index);
    let (mut slots, policies): (Vec<_>, Vec<_>) =
        opened.into_iter().map(|(_, slot, policy)| (slot, policy)).unzip();

    let work = scratches.iter().zip(&mut slots).zip(&policies).collect();
    let judged = side_by_side(work, |(((_, runner), slot), policy)| {
        let landing = Landing { merges: true, ..landing.clone() };
        judge_alone(runner, slot, policy, &landing)
            .unwrap_or_else(|error| Err(slot.untouched().failed(error).into()))
    })?;
    // Every ticket is there before the first is served.
    let post = |entrant| (Queued::post(&entrant), entrant);
    let posted: Vec<_> = judged.into_iter().map(|judged| judged.map(post)).collect();
    let mut reports = Vec::new();
    for (((name, runner), slot), posted) in scratches.iter().zip(&mut slots).zip(posted) {
        let attempt = match posted {
            Err(attempt) => *attempt,
            Ok((queued, mut entrant)) => {
                let fate = queued.and_then(|queued| queued.wait(&mut entrant));
                file_landing(slot, landing, entrant.follow(fate))
            }
        };
        reports.push(NamedReport { name: name.clone(), report: Report::of(runner, || Ok(attempt)) });
    }
    Ok(Committed { schema: SCHEMA, scratches: reports })
}

/// Gives the scratch ready for the queue, or else what became of it, which is filed.
fn judge_alone<'a>(
    runner: &'a Runner,
    slot: &mut Slot<'_>,
    policy: &'a Policy,
    landing: &Landing,
) -> Result<Result<Entrant<'a>, Box<Attempt>>> {
    policy.require_check()?;
    let attempt = match ready(runner, slot, landing, None)? {
        Break(attempt) => return Ok(Err(attempt.into())),
        Continue((base, change)) if change.is_empty() => conclude(runner, base, change, policy),
        Continue((base, change)) => {
            let arrival = landing_of(slot, landing)?.arrival(runner, &change, policy);
            let entrant = Entrant::new(Watch::new(runner, base, policy), arrival)?;
            match enter(entrant, slot.green()) {
                Ok(entrant) => return Ok(Ok(entrant)),
                Err(attempt) => *attempt,
            }
        }
    };
    Ok(Err(slot.file(attempt).into()))
}
