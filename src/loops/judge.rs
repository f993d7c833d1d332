//! Judges a loop's candidate through the same path as `apply`: the visible checks in order and `k` times over, then
//! the holdout and the veto, each in a layer of its own.

use std::collections::BTreeMap;

use super::Settings;
use super::fixer::Desk;
use super::holdout::Concealed;
use super::named::scripts_named;
use crate::fence::{Input, Job, Program};
use crate::ops::{self, Plan};
use crate::oracle::{self, CheckRun, Colour, Evidence, GreenRecord, Log, Verdict};
use crate::project::config::Check;
use crate::scratch::{Base, Runner, Stage};
use crate::support::error::{Context, ErrorKind, Result};
use crate::tree::{self, Change};

pub(super) const LINT: &str = "lint";
pub(super) const HOLDOUT: &str = "holdout";
pub(super) const VETO: &str = "judge";
const MOST_REBASES: usize = 3;

/// Whether this check runs only after a green, to turn it down.
pub(super) fn can_overrule(name: &str) -> bool {
    matches!(name, HOLDOUT | VETO)
}

pub(super) struct Judge<'a> {
    pub settings: &'a Settings,
    pub concealed: &'a Concealed,
    pub plan: Plan,
    /// How many tests each check counted on the baseline.
    pub counts: BTreeMap<String, u64>,
    /// Whether the lint hook, the holdout and the veto apply.
    pub with_hooks: bool,
}

pub(super) struct Trial {
    /// Rebased, if the project moved under it.
    pub change: Change,
    pub verdict: Verdict,
    pub green: Option<GreenRecord>,
    /// The exit code of each repeat, and whether it passed.
    pub runs: Vec<(i32, bool)>,
    pub counts: BTreeMap<String, u64>,
}

impl Trial {
    pub fn is_flaky(&self) -> bool {
        self.runs.iter().any(|run| run.1) && self.runs.iter().any(|run| !run.1)
    }
}

impl Judge<'_> {
    pub fn trial(&self, runner: &Runner, mut base: Base, mut change: Change) -> Result<Trial> {
        let mut rebases = 0;
        loop {
            let (mut runs, mut counts) = (Vec::new(), BTreeMap::new());
            let judge = |base: &Base| self.judge(runner, base, &change, &mut runs, &mut counts);
            match ops::verify(runner, base, &change, &self.plan, false, judge) {
                Ok(verified) => {
                    return Ok(Trial {
                        green: verified.record(),
                        verdict: verified.verdict,
                        change,
                        runs,
                        counts,
                    });
                }
                Err(error) if error.kind == ErrorKind::Conflict && rebases < MOST_REBASES => rebases += 1,
                Err(error) => return Err(error),
            }
            base = runner.base()?;
            change = tree::rebase(&change, base.root(), &runner.project.store.packs())?;
        }
    }

    fn judge(
        &self,
        runner: &Runner,
        base: &Base,
        change: &Change,
        runs: &mut Vec<(i32, bool)>,
        counts: &mut BTreeMap<String, u64>,
    ) -> Result<Verdict> {
        let hook = |name, line: &Option<String>| {
            line.as_ref().filter(|_| self.with_hooks).map(|line| Check::new(name, line, &runner.project.cwd))
        };
        let lint = hook(LINT, &self.settings.lint_hook).filter(|_| !change.is_empty());
        let mut blind = runner.clone();
        self.concealed.hide_from(&mut blind);
        let mut verdict = ops::judge_with(&blind, base, change, &self.plan, |stage| {
            runs.clear();
            let mut all = Vec::from_iter(lint.as_ref().map(|lint| run(stage, lint, |_| ())).transpose()?);
            while runs.len() < self.settings.k.unwrap_or(1) as usize && all.iter().all(CheckRun::is_green) {
                for check in &self.plan.checks {
                    all.push(self.counted(run(stage, check, |_| ())?, counts)?);
                    // Exits are all evaluated, so the checks that they name all run.
                    if !all.iter().all(CheckRun::is_green)
                        && self.plan.exits.is_empty()
                        && self.settings.task.is_none()
                    {
                        break;
                    }
                }
                let failure = all.iter().find(|run| !run.is_green());
                runs.push((failure.map_or(0, |run| run.exit_code), failure.is_none()));
            }
            Ok(all)
        })?;
        let alone = |runner: &Runner, check: Check, furnish: &dyn Fn(&mut Job)| {
            let plan = Plan { checks: vec![check], exits: Vec::new(), ..self.plan.clone() };
            ops::judge_with(runner, base, change, &plan, |stage| {
                Ok(vec![run(stage, &plan.checks[0], furnish)?])
            })
        };
        if let Some(holdout) =
            hook(HOLDOUT, &self.settings.holdout).filter(|_| verdict.colour() == Colour::Green)
        {
            let hidden =
                alone(runner, holdout, &|job| job.read.extend(self.concealed.outside.iter().cloned()))?;
            // Nothing that it printed goes any further.
            let silent = |run| CheckRun {
                gap: String::new(),
                evidence: Evidence::default(),
                hints: Vec::new(),
                log: Default::default(),
                ..run
            };
            verdict.objection = hidden.objection;
            verdict.checks.extend(hidden.steps.into_iter().chain(hidden.checks).map(silent));
        }
        if let Some(veto) = hook(VETO, &self.settings.judge_hook)
            .filter(|_| verdict.colour() == Colour::Green && !change.is_empty())
        {
            let (mut desk, diff) = (Desk::new(runner)?, patch(change)?);
            desk.put("DIFF", "candidate.diff", &diff)?;
            let vetoed = alone(&blind, veto, &|job| {
                desk.furnish(job);
                job.input = Input::Bytes(diff.clone());
            })?;
            verdict.objection = vetoed.objection;
            verdict.checks.extend(vetoed.steps.into_iter().chain(vetoed.checks));
        }
        Ok(verdict)
    }

    /// Tests inside source files are held by count.
    fn counted(&self, mut run: CheckRun, counts: &mut BTreeMap<String, u64>) -> Result<CheckRun> {
        if self.settings.allow_test_edits || !self.settings.allow_edit.is_empty() {
            return Ok(run);
        }
        let count = Log::open(&run.log)
            .and_then(|log| log.sample().map(oracle::tests_counted))
            .context("read the log")?;
        counts.extend(count.map(|count| (run.name.clone(), count)));
        if let Some(least) =
            self.counts.get(&run.name).filter(|&&least| run.is_green() && count.unwrap_or(0) < least)
        {
            run.judged_too_little(format!(
                "it judged too little: {} tests ran, and {least} did on the baseline",
                count.unwrap_or(0)
            ));
        }
        Ok(run)
    }
}

/// A script that the operator's own flag names is made readable; one in the repository's config is not.
fn run(stage: &Stage<'_>, check: &Check, furnish: impl Fn(&mut Job)) -> Result<CheckRun> {
    let mut job = stage.runner.job(Program::Probe, check.timeout);
    if !stage.runner.project.config.check.iter().any(|configured| configured.run == check.run) {
        job.read = scripts_named(&check.run, &stage.runner.project.host);
    }
    furnish(&mut job);
    oracle::run_check(check, stage, job)
}

pub(super) fn patch(change: &Change) -> Result<Vec<u8>> {
    let mut diff = Vec::new();
    tree::write_patch(change, &mut diff).map(|()| diff).context("make the diff")
}
