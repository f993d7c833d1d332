//! What follows from comparing a change's run with others: which tests broke, which failures are known, what the guard
//! holds, and which tests prove the change.

use std::rc::Rc;
use std::sync::Arc;

use super::guard::{self, Material, Sorting};
use super::layer::CheckLayer;
use super::remembered::{CheckMemory, Needs, Setting};
use super::tests::{TestChanges, TestOutcome, TestResults};
use super::trials::{BASE, OLD_SOURCE, OLD_TESTS, Room, Trial, Trials, Tried};
use super::{CheckRun, Colour, Finding, FindingKind, GuardReport, Proof, Verdict, known};
use crate::project::commands::Commands;
use crate::project::config::{Check, CheckClass, GuardMode};
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::text;
use crate::tree::Change;

/// pytest then lists each pass and failure at its end. What the user has set comes later, and wins.
const ASK_PYTEST: &str = r#"export PYTEST_ADDOPTS="-rpfE${PYTEST_ADDOPTS:+ $PYTEST_ADDOPTS}"; "#;
/// Only `go test` knows this flag. The variable hides the flags in Go's own settings, so those are asked for.
const ASK_GO: &str = r#"export GOFLAGS="$(go env GOFLAGS 2>/dev/null) -test.v"; "#;
/// A new test that cannot be loaded must not keep the others from showing that they pass.
const GO_ON: &str =
    r#"export PYTEST_ADDOPTS="--continue-on-collection-errors --maxfail=0 $PYTEST_ADDOPTS"; "#;

/// A policy's checks, set to read their tests where that is wanted.
pub(super) struct Reading {
    pub checks: Vec<Check>,
    commands: Commands,
    /// Whether the base has tests to compare with, as far as can be told before any run.
    expects_tests: bool,
}

impl Reading {
    pub fn of(runner: &Runner, base: &Base, policy: &Policy) -> Self {
        let (tree, top, mut checks) = (base.tree(), base.project().path(), policy.checks.clone());
        let compares = policy.guard == GuardMode::Enforce || policy.require_proof;
        for check in checks.iter_mut().filter(|check| {
            check.expect == 0 && (check.allow_known_failures || compares && check.class == CheckClass::Test)
        }) {
            let own = Commands::of([&*check], &tree, top);
            let asks = |words: &[&str]| check.report.is_none() && words.iter().any(|word| own.mention(word));
            check.naming = Some(
                [
                    (asks(&["pytest", "py.test"]), ASK_PYTEST),
                    (asks(&["go"]) && !own.mention("-json"), ASK_GO),
                ]
                .iter()
                .filter(|ask| ask.0)
                .map(|ask| ask.1)
                .collect(),
            );
        }
        let commands = Commands::of(policy.checks.iter().chain(&policy.lint), &tree, top);
        let has_tests = |check: &Check| {
            check.report.is_some() || commands.have_runner() || CheckMemory::has_named_tests(runner, check)
        };
        Self {
            expects_tests: checks.iter().any(|check| check.naming.is_some() && has_tests(check)),
            checks,
            commands,
        }
    }

    fn base_trial(&self) -> Trial {
        Trial { label: BASE, change: Change::default(), checks: self.checks.clone() }
    }
}

/// Runs the checks on a base ahead of any verdict, if one would want that and nothing else is in its way.
pub(crate) fn learn_base(runner: &Runner, base: &Base, policy: &Policy) {
    let (reading, runner) =
        (Reading::of(&super::blinded(runner, policy), base, policy), &super::blinded(runner, policy));
    if let Some(room) = Room::take(runner).filter(|_| reading.expects_tests && policy.use_cache) {
        let policy = &Policy { needed: Needs::recall(runner, policy).needed(), ..policy.clone() };
        let _ = room.use_for(|| reading.base_trial().run(Setting { runner, base, policy }));
    }
}

pub(super) struct Comparison<'a, 's, 'e> {
    setting: Setting<'a>,
    change: &'a Change,
    reading: &'a Reading,
    trials: &'a Trials<'s, 'e>,
    material: Material,
    /// The base's run, once it is known.
    on_base: Option<Rc<Tried>>,
    /// The change's own results, once they are.
    own: Vec<Arc<TestResults>>,
}

impl<'a, 's, 'e> Comparison<'a, 's, 'e> {
    /// Starts the trials that a green would ask for.
    pub fn begin(
        setting: Setting<'a>,
        change: &'a Change,
        reading: &'a Reading,
        trials: &'a Trials<'s, 'e>,
    ) -> Result<Self> {
        let mut comparison = Self {
            setting,
            change,
            reading,
            trials,
            material: Material::default(),
            on_base: None,
            own: Vec::new(),
        };
        comparison.sort()?;
        let proof =
            comparison.proof_trial().filter(|_| reading.expects_tests || setting.policy.require_proof);
        let base = (reading.expects_tests && !change.is_empty()).then(|| reading.base_trial());
        [base, comparison.old_tests_trial(), proof]
            .into_iter()
            .flatten()
            .for_each(|trial| trials.foresee(trial));
        Ok(comparison)
    }

    fn reported(&self) -> Vec<&str> {
        self.on_base
            .iter()
            .flat_map(|tried| tried.results.values())
            .chain(self.own.iter().map(|own| &**own))
            .flat_map(|results| results.named.keys())
            .map(String::as_str)
            .collect()
    }

    fn sort(&mut self) -> Result<()> {
        let Setting { runner, policy, .. } = self.setting;
        if policy.guard != GuardMode::Off || policy.require_proof {
            let sorting = Sorting { policy, commands: &self.reading.commands, reported: &self.reported() };
            self.material =
                Material::of(self.change, &sorting, &runner.project.store).context("read the change")?;
        }
        Ok(())
    }

    /// The least count of `judged` may be met only with the new tests. A linter may rightly object to a mix, so it runs only
    /// if what starts it has changed.
    fn checks_for_a_mix(&self, all: bool) -> Vec<Check> {
        let checks = self.setting.policy.lint.iter().filter(|_| all).chain(&self.reading.checks);
        checks
            .filter(|check| all || matches!(check.class, CheckClass::Test | CheckClass::Compile))
            .map(|check| Check { judged: None, ..check.clone() })
            .collect()
    }

    fn old_tests_trial(&self) -> Option<Trial> {
        let change = self
            .material
            .with_old_tests
            .clone()
            .filter(|_| self.setting.policy.guard == GuardMode::Enforce)?;
        Some(Trial { label: OLD_TESTS, change, checks: self.checks_for_a_mix(self.material.steers) })
    }

    fn proof_trial(&self) -> Option<Trial> {
        let mut checks = self.checks_for_a_mix(false);
        checks.iter_mut().filter_map(|check| check.naming.as_mut()).for_each(|naming| *naming += GO_ON);
        let change = self
            .material
            .without_source
            .clone()
            .filter(|_| checks.iter().any(|check| check.naming.is_some()))?;
        Some(Trial { label: OLD_SOURCE, change, checks })
    }

    /// Where a runner's results and its exit code disagree on a run, this decides. It is called as each run ends.
    pub fn settle(&self, layer: &CheckLayer<'_>, check: &Check, run: &mut CheckRun) -> Result<()> {
        let Some(now) = run.results.clone() else { return Ok(()) };
        let is_suspect = now.failed() > 0 && (run.is_green() || check.allow_known_failures);
        let tried = (is_suspect && !self.change.is_empty())
            .then(|| self.trials.get(&self.reading.base_trial()))
            .transpose()?;
        let base = if self.change.is_empty() {
            Some(&*now)
        } else {
            tried.as_ref().and_then(|tried| tried.results.get(&check.name))
        };
        run.forget_printed_failures(base);
        if run.is_green() && now.shows_failure(base) && self.setting.policy.guard == GuardMode::Enforce {
            run.overrule_for_failures(now.failed());
        }
        if check.allow_known_failures && run.failed_by_itself {
            known::excuse(layer, check, run, base, &self.setting.runner.control)?;
        }
        Ok(())
    }

    /// Says of each run how its tests differ from the base's, and has its gap and its cause lead with what broke.
    pub fn with_base(&mut self, runs: &mut [CheckRun]) -> Result<()> {
        // A green that shows no test may have silenced them. A red that shows none has nothing to compare.
        let wants_base = |run: &CheckRun| {
            run.results
                .as_ref()
                .is_some_and(|results| results.is_known() || run.is_green() && self.reading.expects_tests)
        };
        if self.change.is_empty() {
            self.remember(runs);
        } else if runs.iter().any(wants_base) {
            self.on_base = Some(self.trials.get(&self.reading.base_trial())?);
            self.own = runs.iter().filter_map(|run| run.results.clone()).collect();
            self.sort()?;
        }
        for run in runs {
            let Some(now) = run.results.clone() else { continue };
            let base = if self.change.is_empty() { Some(&*now) } else { self.base_of(run) };
            if let Some(base) = base.filter(|base| base.is_known() && run.is_green() || now.is_known()) {
                run.lead_with(TestChanges::between(base, &now), !self.change.is_empty());
            }
        }
        Ok(())
    }

    fn base_of(&self, run: &CheckRun) -> Option<&TestResults> {
        self.on_base.as_ref()?.results.get(&run.name)
    }

    /// Keeps the runs of a change, to serve as the base's once it has landed.
    pub fn remember(&self, runs: &[CheckRun]) {
        for check in &self.reading.checks {
            let run = runs.iter().find(|run| {
                run.name == check.name
                    && run.is_complete
                    && run.results.as_ref().is_some_and(|results| results.is_known())
            });
            run.inspect(|run| CheckMemory::note(self.setting, check, self.change, run));
        }
    }

    pub fn guard(&self, verdict: &Verdict) -> Result<GuardReport> {
        let (Setting { runner, base, policy }, material) = (self.setting, &self.material);
        let mut report = GuardReport::new(policy.guard);
        report.findings =
            guard::by_reading(&runner.project, base, (self.change, material), policy, &self.reported())?;
        if policy.guard == GuardMode::Report && !material.touched.is_empty() {
            runner.control.warn(format!(
                "the change touches tests or files that define the checks: {}",
                text::some(&material.touched)
            ));
        } else if policy.guard == GuardMode::Enforce
            && verdict.colour() == Colour::Green
            && !self.change.is_empty()
        {
            self.compare_runs(&verdict.checks, &mut report)?;
        }
        report.findings.extend(verdict.checks.iter().find(|run| run.hides_failures()).map(|run| {
            let message = format!("`{}` is red: {}", run.name, run.cause.as_deref().unwrap_or_default());
            Finding { flag: "--guard report".into(), ..Finding::new(FindingKind::FailureHidden, [], message) }
        }));
        report.findings.iter_mut().for_each(|finding| finding.message = runner.masker.text(&finding.message));
        Ok(report)
    }

    fn compare_runs(&self, greens: &[CheckRun], report: &mut GuardReport) -> Result<()> {
        let old = self.old_tests_trial().map(|trial| self.trials.get(&trial)).transpose()?;
        let mut gone = None;
        for (run, now) in greens.iter().filter_map(|run| Some((run, run.results.as_deref()?))) {
            // A red base may have stopped before some of its tests, so that only the run with the old tests knows of them.
            let mut earlier = self.base_of(run).into_iter().chain(
                old.iter()
                    .filter_map(|old| old.results.get(&run.name))
                    .filter(|old| old.failed() == 0 && old.cut_short.is_none()),
            );
            gone = gone.or_else(|| {
                earlier.find_map(|earlier| guard::missing_tests(&self.material, &run.name, earlier, now))
            });
            let note = match now.ran() {
                _ if self.on_base.is_some() && self.base_of(run).is_none() => {
                    "could not be run on the base, so its tests were not compared"
                }
                0 if now.is_known() => "ran no test",
                0 => "neither names nor counts its tests, so only its exit code was used",
                _ if !now.names_all() => "does not name all its tests, so their count was used",
                _ => continue,
            };
            report.notes.push(format!("`{}` {note}", run.name));
        }
        report.ran_old_tests = old.is_some();
        let failure = old.iter().flat_map(|old| &old.runs).find(|run| !self.is_harmless(run, greens));
        let failure = failure.map(|run| guard::old_tests_fail(&self.material, run));
        // What the tests have lost is how the change has made them pass again, or has removed them.
        for cause in failure.iter().chain(&gone) {
            let follows = |finding: &Finding| {
                matches!(finding.kind, FindingKind::AssertionChanged | FindingKind::ValueChanged)
                    && finding.files.iter().all(|file| cause.files.contains(file))
            };
            report.findings.retain(|finding| !follows(finding));
        }
        report.findings.splice(..0, failure.into_iter().chain(gone));
        Ok(())
    }

    /// Whether a run with the old tests has no failure that the change's own run lacks. A check may also ask for more tests than
    /// the base has, as a floor on coverage does.
    fn is_harmless(&self, old: &CheckRun, greens: &[CheckRun]) -> bool {
        let own = greens.iter().find(|run| old.name.strip_suffix(OLD_TESTS) == Some(&run.name));
        let Some((old_results, own)) = old.results.as_deref().zip(own) else { return old.is_green() };
        let still_fails = |name: &String| {
            own.results.as_ref().is_some_and(|now| now.named.get(name) == Some(&TestOutcome::Failed))
        };
        let is_accounted_for = old_results.is_known()
            && old_results.cut_short.is_none()
            && old_results.failed() <= own.known_failures
            && old_results.with(TestOutcome::Failed).all(still_fails);
        if old.is_green() {
            !old_results.shows_failure(self.base_of(own)) || is_accounted_for
        } else {
            old.failed_by_itself && is_accounted_for && (own.known_failures > 0 || !self.material.steers)
        }
    }

    /// For a verdict whose checks have passed.
    pub fn prove(&self, verdict: &mut Verdict) -> Result<()> {
        let named = Vec::from_iter(
            verdict
                .checks
                .iter()
                .filter_map(|run| Some((run, run.tests.as_ref().filter(|tests| tests.named)?))),
        );
        let is_required = self.setting.policy.require_proof;
        if !self.material.touches_source || named.is_empty() && !is_required {
            return Ok(());
        }
        let (tried, mut proof) =
            (self.proof_trial().map(|trial| self.trials.get(&trial)).transpose()?, Proof::default());
        for (run, tests) in &named {
            let without = tried.as_ref().map_or(self.base_of(run), |tried| tried.results.get(&run.name));
            let outcome = |name: &String| without.and_then(|results| results.named.get(name)).copied();
            let passing = || run.results.iter().flat_map(|now| now.with(TestOutcome::Passed));
            let is_new = |name: &&String| tried.is_some() && tests.added.binary_search(name).is_ok();
            let (anyway, proving): (Vec<_>, _) = passing()
                .filter(is_new)
                .cloned()
                .partition(|name| outcome(name) == Some(TestOutcome::Passed));
            proof.passing_anyway.extend(anyway);
            proof.proving.extend(proving);
            proof.mended.extend(
                passing().filter(|name| !is_new(name) && outcome(name) == Some(TestOutcome::Failed)).cloned(),
            );
        }
        if named.is_empty() {
            // Without names, a whole check is the test.
            let tried = tried.map_or_else(
                || self.trials.get(&Trial { label: OLD_SOURCE, ..self.reading.base_trial() }),
                Ok,
            )?;
            proof.mended.extend(
                tried
                    .runs
                    .iter()
                    .filter(|run| run.failed_by_itself)
                    .map(|run| run.name.trim_end_matches(OLD_SOURCE).to_owned()),
            );
        }
        if is_required && proof.proving.is_empty() && proof.mended.is_empty() {
            let hint = "add a test that fails without the change, and passes with it";
            verdict.objection = Some(Error::new(
                ErrorCode::NoProof,
                "no test proves the change, and proof is required",
                hint,
            ));
        }
        verdict.proof = Some(proof);
        Ok(())
    }
}
