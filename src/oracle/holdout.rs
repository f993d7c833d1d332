//! Runs the holdout, and keeps its files and its output from everyone else.

use super::evidence::Evidence;
use super::layer::run_alone;
use super::verdict::Verdict;
use crate::project::config::Role;
use crate::project::policy::{Holdout, Policy};
use crate::scratch::{Base, Runner};
use crate::support::error::Result;
use crate::tree::{Change, RelPath};

/// The runner for any command but the holdout.
pub(crate) fn blinded(runner: &Runner, policy: &Policy) -> Runner {
    blinded_by(runner, policy.holdout.as_ref())
}

pub(crate) fn blinded_by(runner: &Runner, holdout: Option<&Holdout>) -> Runner {
    let mut blind = runner.clone();
    if let Some(holdout) = holdout {
        blind.concealed.extend(holdout.inside.iter().cloned());
        // The history holds them too.
        blind.concealed.extend((!holdout.inside.is_empty()).then(|| RelPath::ROOT.join(".git")));
        blind.grants.hide.extend(holdout.outside.iter().cloned());
    }
    blind
}

pub(super) fn judge(runner: &Runner, base: &Base, change: &Change, policy: &Policy) -> Result<Verdict> {
    let Some(holdout) = &policy.holdout else { return Ok(Verdict::default()) };
    let mut verdict = run_alone(runner, base, change, policy, &holdout.check.check(Role::Holdout), |job| {
        job.read.extend(holdout.outside.iter().cloned());
    })?;
    // Nothing that it printed goes any further.
    for run in verdict.steps.iter_mut().chain(&mut verdict.checks) {
        (run.gap, run.evidence, run.hints, run.log) =
            (String::new(), Evidence::default(), Vec::new(), "".into());
    }
    Ok(verdict)
}
