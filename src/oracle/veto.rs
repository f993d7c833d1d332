//! Runs the judge hook, which gets the diff of a green and can only turn it down.

use super::layer::run_alone;
use super::verdict::Verdict;
use crate::fence::Input;
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Context, Result};
use crate::tree::{Change, patch};

pub(super) fn judge(runner: &Runner, base: &Base, change: &Change, policy: &Policy) -> Result<Verdict> {
    let Some(check) = policy.judge.as_ref().filter(|_| !change.is_empty()) else {
        return Ok(Verdict::default());
    };
    let (room, diff) = (runner.project.store.workroom()?, patch(change)?);
    let file = room.path().join("candidate.diff");
    std::fs::write(&file, &diff).context("make the diff")?;
    run_alone(runner, base, change, policy, check, |job| {
        for prefix in ["SANDBOX_", "EIDOLONS_SANDBOX_"] {
            job.env.push((format!("{prefix}DIFF").into(), file.clone().into()));
            job.env.push((format!("{prefix}OUT").into(), room.path().into()));
            let told = policy.terms.judge.iter().flat_map(|judge| &judge.variables);
            job.env.extend(told.map(|(name, value)| (format!("{prefix}{name}").into(), value.into())));
        }
        job.read.push(room.path().to_owned());
        job.input = Input::Bytes(diff.clone());
    })
}
