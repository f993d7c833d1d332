//! Verdicts test by test: gets the base's results, compares a run with them, and decides what its failures mean.

use std::ops::ControlFlow::Continue;

use super::check::{CheckResult, CheckRun, HIDDEN_FAILURES};
use super::guard::Reach;
use super::layer::with_layer;
use super::remembered::CheckMemory;
use super::tests::{TestChanges, TestResults, unknown_failures};
use crate::project::config::{Check, CheckClass, GuardMode};
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::Result;
use crate::support::text;
use crate::tree::Change;

/// pytest then lists each pass and failure at its end. What the user has set comes later, and wins.
const ASK_PYTEST: &str = r#"export PYTEST_ADDOPTS="-rpfE${PYTEST_ADDOPTS:+ $PYTEST_ADDOPTS}"; "#;
/// Only `go test` knows this flag. The variable hides the flags in Go's own settings, so those are asked for.
const ASK_GO: &str = r#"export GOFLAGS="$(go env GOFLAGS 2>/dev/null) -test.v"; "#;

pub(crate) struct PerTest<'a> {
    runner: &'a Runner,
    base: &'a Base,
    change: &'a Change,
    policy: &'a Policy,
    /// The policy's checks, set to read their tests where that is wanted.
    checks: Vec<Check>,
    /// For each of them, why no failure of it can count as known.
    obstacles: Vec<Option<&'static str>>,
    on_base: Vec<Option<TestResults>>,
}

impl<'a> PerTest<'a> {
    /// `reach` tells what a check leads to.
    pub fn new(
        runner: &'a Runner,
        base: &'a Base,
        change: &'a Change,
        policy: &'a Policy,
        reach: impl Fn(&Check) -> Reach,
    ) -> Self {
        let (mut checks, mut obstacles) = (policy.checks.clone(), Vec::new());
        for check in &mut checks {
            let is_guarded = policy.guard == GuardMode::Enforce && check.class == CheckClass::Test;
            let reach =
                (check.expect == 0 && (is_guarded || check.allow_known_failures)).then(|| reach(check));
            check.naming = reach
                .as_ref()
                .map(|reach| if check.report.is_some() { String::new() } else { asking(reach) });
            obstacles.push(reach.as_ref().and_then(obstacle));
        }
        Self { runner, base, change, policy, on_base: vec![None; checks.len()], checks, obstacles }
    }

    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    fn index(&self, check: &Check) -> Option<usize> {
        self.checks.iter().position(|known| known.name == check.name && known.run == check.run)
    }

    pub fn on_base(&self, check: &Check) -> Option<&TestResults> {
        self.on_base[self.index(check)?].as_ref()
    }

    pub fn names_on_base(&self) -> Vec<&str> {
        self.on_base.iter().flatten().flat_map(|results| results.named.keys()).map(String::as_str).collect()
    }

    /// Gets the base's results of the checks that `wanted` picks, from memory or else from one run.
    pub fn learn_base(&mut self, wanted: impl Fn(&Check) -> bool) -> Result<()> {
        let (runner, base, policy, nothing) = (self.runner, self.base, self.policy, Change::default());
        let mut last_unknown = None;
        for (index, check) in
            self.checks.iter().enumerate().filter(|(_, check)| check.naming.is_some() && wanted(check))
        {
            if self.on_base[index].is_none() {
                self.on_base[index] = policy
                    .use_cache
                    .then(|| CheckMemory::on_tree(runner, check, base, &nothing)?.tests())
                    .flatten();
            }
            last_unknown = self.on_base[index].is_none().then_some(index).or(last_unknown);
        }
        // A check may use what an earlier one built.
        let Some(checks) = last_unknown.map(|last| &self.checks[..=last]) else { return Ok(()) };

        let on_base = |check: &Check| Check { name: format!("{} on the base", check.name), ..check.clone() };
        let runs = with_layer(runner, base, &nothing, policy, |layer| {
            checks.iter().map(|check| layer.run(&on_base(check), |_| ())).collect::<Result<Vec<_>>>()
        })?;
        let Continue(runs) = runs else { return Ok(()) };
        for (index, run) in runs.iter().enumerate() {
            self.take_as_base(index, run);
        }
        Ok(())
    }

    fn take_as_base(&mut self, index: usize, run: &CheckRun) {
        let Some(results) = run.results.as_deref() else { return };
        // What a signal from outside cut short says nothing about the base.
        if run.result != CheckResult::Killed {
            self.remember(&self.checks[index], &Change::default(), run);
        }
        self.on_base[index] = Some(results.clone());
    }

    /// Where a runner's results and its exit code disagree on a run, this decides. It is called as each run ends.
    pub fn settle(&self, check: &Check, run: &mut CheckRun) {
        let Some(now) = run.results.clone() else { return };
        let hides_failures = run.is_green() && now.failed() > 0 && self.policy.guard == GuardMode::Enforce;
        if hides_failures {
            run.overrule(
                CheckResult::Red,
                format!(
                    "{HIDDEN_FAILURES} {}, though it exited with 0",
                    text::count(now.failed() as usize, "failure")
                ),
            );
        }
        if !check.allow_known_failures || !hides_failures && !run.failed_by_itself {
            return;
        }
        let base = if self.change.is_empty() { Some(&*now) } else { self.on_base(check) };
        let obstacle = self.index(check).and_then(|index| self.obstacles[index]).map(String::from);
        match base
            .map_or(Some("the base could not be run".into()), |base| unknown_failures(base, &now))
            .or(obstacle)
        {
            Some(why) => run.hints.push(format!("known failures are allowed, but {why}")),
            None => run.excuse(now.failed()),
        }
    }

    /// Says of each run how its tests differ from the base's, and has its gap and its cause lead with what broke.
    pub fn compare(&mut self, runs: &mut [CheckRun]) -> Result<()> {
        let is_of = |run: &CheckRun, check: &Check| run.name == check.name;
        if self.change.is_empty() {
            for index in 0..self.checks.len() {
                if let Some(run) = runs.iter().find(|run| is_of(run, &self.checks[index])) {
                    self.take_as_base(index, run);
                }
            }
        }
        // A green that shows no test may have silenced them. A red that shows none has nothing to compare.
        let has_tests =
            |run: &CheckRun| run.results.as_ref().is_some_and(|results| run.is_green() || results.is_known());
        self.learn_base(|check| runs.iter().any(|run| is_of(run, check) && has_tests(run)))?;
        for run in runs {
            let base =
                self.checks.iter().find(|check| is_of(run, check)).and_then(|check| self.on_base(check));
            if let (Some(base), Some(now)) = (base, run.results.clone())
                && (base.is_known() && run.is_green() || now.is_known())
            {
                run.lead_with(TestChanges::between(base, &now), !self.change.is_empty());
            }
        }
        Ok(())
    }

    /// Keeps the runs of a green, to serve as the base's once it has landed.
    pub fn remember_green(&self, runs: &[CheckRun]) {
        for check in self.checks.iter().filter(|_| !self.change.is_empty() && self.policy.can_land) {
            runs.iter()
                .filter(|run| run.name == check.name)
                .take(1)
                .for_each(|run| self.remember(check, self.change, run));
        }
    }

    fn remember(&self, check: &Check, change: &Change, run: &CheckRun) {
        let has_tests = run.results.as_ref().is_some_and(|results| results.is_known() || change.is_empty());
        if has_tests && self.base.disturbance().is_ok_and(|drift| drift.is_empty()) {
            CheckMemory::on_tree(self.runner, check, self.base, change)
                .inspect(|memory| memory.remember(run));
        }
    }
}

/// The shell commands that ask a check's runners to name their tests, unless they do so already.
fn asking(reach: &Reach) -> String {
    let is_verbose = |words: &Vec<String>| {
        words.iter().any(|word| ["-v", "-vv", "-vvv", "--verbose", "-json"].contains(&&**word))
    };
    let is_pytest =
        |words: &Vec<String>| words.iter().any(|word| word.ends_with("pytest") || word.ends_with("py.test"));
    let is_go = |words: &Vec<String>| matches!(&words[..], [go, test, ..] if go.rsplit('/').next() == Some("go") && test == "test");
    let quiet = || reach.commands.iter().filter(|words| !is_verbose(words));
    [(quiet().any(is_pytest), ASK_PYTEST), (quiet().any(is_go), ASK_GO)]
        .iter()
        .filter(|(runs, _)| *runs)
        .map(|(_, ask)| *ask)
        .collect()
}

/// What a red exit code may hide, however complete the runner's output looks.
fn obstacle(reach: &Reach) -> Option<&'static str> {
    let is_harmless = |words: &&Vec<String>| {
        words
            .first()
            .is_some_and(|program| ["true", ":", "echo", "tee", "tail", "cat", "exit"].contains(&&**program))
    };
    let mut from_runner = reach
        .commands
        .iter()
        .skip_while(|words| !Reach::is_runner(words))
        .filter(|words| !is_harmless(words));
    if reach.mentions(|word| {
        ["failfast", "--bail", "--fail-fast", "--stop-on-failure"].iter().any(|flag| word.ends_with(flag))
    }) {
        Some("the runner is told to stop at its first failure")
    } else {
        from_runner.nth(1).map(|_| "another command follows the runner, and its failure would be hidden; give it a check of its own")
    }
}
