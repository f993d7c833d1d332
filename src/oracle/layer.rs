//! The fresh layers in which checks run: one that they share, and one each for those with `inputs`.

mod honest;

use std::cell::Cell;
use std::ops::ControlFlow::{self, Break, Continue};

use honest::on_honest_stage;

use super::check::{CheckRun, run_check};
use super::remembered::CheckMemory;
use super::setup::set_up;
use super::verdict::Verdict;
use crate::fence::{Job, Program};
use crate::project::config::Check;
use crate::project::policy::Policy;
use crate::scratch::outputs::{LayerPlan, SetupResult, Sight, content_digest};
use crate::scratch::{Base, Runner, Stage};
use crate::support::digest::Hasher;
use crate::support::error::{Context, Result};
use crate::tree::{Change, Globs};

pub(super) struct CheckLayer<'a> {
    runner: &'a Runner,
    plan: LayerPlan<'a>,
    policy: &'a Policy,
    setup: Option<&'a SetupResult>,
    /// There is none where every check has a layer of its own.
    shared: Option<&'a Stage<'a>>,
    all_green: Cell<bool>,
}

/// Whether the run is green, or may still be excused for its known failures.
fn may_pass(check: &Check, run: &CheckRun) -> bool {
    run.is_green() || check.allow_known_failures && run.failed_by_itself
}

impl CheckLayer<'_> {
    /// `furnish` may add to the check's job.
    pub fn run(&self, check: &Check, furnish: impl FnOnce(&mut Job)) -> Result<CheckRun> {
        let mut job = self.runner.job(Program::Probe, check.timeout);
        job.read.clone_from(&check.scripts);
        furnish(&mut job);
        let run = match self.shared {
            _ if !check.inputs.is_empty() => self.run_on_inputs(check, &job)?,
            Some(stage) => run_check(check, stage, job)?,
            None => self.run_apart(self.plan, check, &job)?,
        };
        self.all_green.set(self.all_green.get() && may_pass(check, &run));
        Ok(run)
    }

    fn run_on_inputs(&self, check: &Check, job: &Job) -> Result<CheckRun> {
        let LayerPlan { base, landing, .. } = self.plan;
        let inputs = Globs::new(&check.inputs)?;
        let (change, command) =
            (landing.only(|path| inputs.matches(path)), format!("{}: {}", check.cwd, check.run));
        let sight = Sight::of_inputs(base, inputs, command, change.paths());
        if sight.files.is_empty() && change.is_empty() {
            let warning =
                format!("the `inputs` of the check `{}` match no source file, so it sees none", check.name);
            self.runner.control.warn(warning);
        }
        let plan = LayerPlan { change: &change, sight: &sight, ..self.plan };
        let source =
            content_digest(&base.tree(), &sight.files, &change, |_| true).context("read the inputs")?;
        let seen = (
            source,
            sight.dependency_marks(base).context("read the inputs")?,
            self.setup.map(SetupResult::name),
        );
        let memory = CheckMemory::on_inputs(self.runner, check, &seen);
        // A green that has to repeat is asked for because one run is not trusted.
        if self.policy.use_cache
            && self.policy.repeats < 2
            && let Some(run) = memory.green()?
        {
            return Ok(run);
        }
        let mut run = self.run_apart(plan, check, job)?;
        // The key was made before the run, which may have seen the live tree.
        if base.disturbance()?.is_empty() {
            memory.remember(&run)
        } else {
            memory.forget()
        }
        if !run.is_green() {
            run.hints.push("this check sees only its `inputs`, and none of the host's build outputs".into());
        }
        Ok(run)
    }

    fn run_apart(&self, plan: LayerPlan<'_>, check: &Check, job: &Job) -> Result<CheckRun> {
        let work = |stage: &Stage<'_>, _: Option<&SetupResult>| {
            run_check(check, stage, job.clone()).map(|run| (may_pass(check, &run), run))
        };
        match on_honest_stage(self.runner, plan, work)? {
            Continue(run) => Ok(run),
            Break(verdict) => {
                let error = verdict.objection.clone().unwrap_or_else(|| verdict.fault());
                verdict.steps.into_iter().next().ok_or(error)
            }
        }
    }
}

/// Does `work` in a fresh layer, or gives the verdict on a set-up step that failed. It is done again, in a copy, if
/// the host's build outputs got in its way.
pub(super) fn with_layer<T>(
    runner: &Runner,
    base: &Base,
    change: &Change,
    policy: &Policy,
    mut work: impl FnMut(&CheckLayer<'_>) -> Result<T>,
) -> Result<ControlFlow<Verdict, T>> {
    let can_land = !change.is_empty() && policy.can_land;
    let sight = Sight::default();
    let plan = LayerPlan {
        base,
        change,
        landing: change,
        sight: &sight,
        needed: Some(&policy.needed),
        warm: policy.use_cache,
        keeps: can_land,
        recipe: match (&policy.checks[..], &policy.lint) {
            ([only], None) if only.inputs.is_empty() => {
                Some(Hasher::default().value(&(&only.run, &only.cwd)).finish())
            }
            _ => None,
        },
    };
    let mut in_layer = |runner: &Runner, shared: Option<&Stage<'_>>, setup: Option<&SetupResult>| {
        let layer = CheckLayer { runner, plan, policy, setup, shared, all_green: Cell::new(true) };
        work(&layer).map(|value| (layer.all_green.get(), value))
    };
    if policy.checks.iter().chain(&policy.lint).any(|check| check.inputs.is_empty()) {
        return on_honest_stage(runner, plan, |stage, setup| in_layer(stage.runner, Some(stage), setup));
    }
    match set_up(runner, base, change)? {
        Continue(setup) => in_layer(runner, None, setup.as_ref()).map(|(_, value)| Continue(value)),
        Break(verdict) => Ok(Break(verdict)),
    }
}

/// The verdict of one check in a layer of its own. It may be a holdout, so neither its output nor what it builds goes
/// any further.
pub(super) fn run_alone(
    runner: &Runner,
    base: &Base,
    change: &Change,
    policy: &Policy,
    check: &Check,
    furnish: impl Fn(&mut Job),
) -> Result<Verdict> {
    let sight = Sight::default();
    let plan = LayerPlan {
        base,
        change,
        landing: change,
        sight: &sight,
        needed: Some(&policy.needed),
        warm: policy.use_cache,
        keeps: false,
        recipe: None,
    };
    let work = |stage: &Stage<'_>, setup: Option<&SetupResult>| {
        let (runner, shared) = (stage.runner, Some(stage));
        let layer = CheckLayer { runner, plan, policy, setup, shared, all_green: Cell::new(true) };
        layer.run(check, &furnish).map(|run| (run.is_green(), run))
    };
    Ok(match on_honest_stage(runner, plan, work)? {
        Continue(run) => Verdict { checks: vec![run], ..Verdict::default() },
        Break(verdict) => verdict,
    })
}
