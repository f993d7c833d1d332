//! The fresh layer in which checks run, built from the sealed change and the result of the set-up.

use std::ops::ControlFlow::{self, Break, Continue};

use super::check::{CheckRun, run_check};
use super::setup::set_up;
use super::verdict::Verdict;
use crate::fence::{Job, Program};
use crate::project::config::Check;
use crate::project::policy::Policy;
use crate::scratch::{Base, LayerSpec, Runner, Stage};
use crate::support::error::Result;
use crate::tree::Change;

pub(super) struct CheckLayer<'a> {
    stage: &'a Stage<'a>,
}

impl CheckLayer<'_> {
    /// `furnish` may add to the check's job.
    pub fn run(&self, check: &Check, furnish: impl FnOnce(&mut Job)) -> Result<CheckRun> {
        let mut job = self.stage.runner.job(Program::Probe, check.timeout);
        job.read.clone_from(&check.scripts);
        furnish(&mut job);
        run_check(check, self.stage, job)
    }
}

/// Does `work` in a fresh layer, or gives the verdict on a set-up step that failed.
pub(super) fn with_layer<T>(
    runner: &Runner,
    base: &Base,
    change: &Change,
    _policy: &Policy,
    mut work: impl FnMut(&CheckLayer<'_>) -> Result<T>,
) -> Result<ControlFlow<Verdict, T>> {
    let setup = match set_up(runner, base, change)? {
        Continue(setup) => setup,
        Break(verdict) => return Ok(Break(verdict)),
    };
    let spec = LayerSpec { setup, keep_caches: true, ..runner.layer_spec(base, change) };
    runner.on_stage(&spec, |stage| work(&CheckLayer { stage })).map(Continue)
}

/// The verdict of one check in a layer of its own.
pub(super) fn run_alone(
    runner: &Runner,
    base: &Base,
    change: &Change,
    policy: &Policy,
    check: &Check,
    furnish: impl Fn(&mut Job),
) -> Result<Verdict> {
    Ok(match with_layer(runner, base, change, policy, |layer| layer.run(check, &furnish))? {
        Continue(run) => Verdict { checks: vec![run], ..Verdict::default() },
        Break(verdict) => verdict,
    })
}
