//! What the oracle remembers of checks and of verdicts, so that nothing runs twice on the same tree. It writes only
//! the shelf of runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::check::CheckRun;
use super::programs;
use super::tests::TestResults;
use super::verdict::{Colour, Summary, Verdict};
use crate::project::config::{Check, Role};
use crate::project::policy::Policy;
use crate::scratch::outputs::packages_mark;
use crate::scratch::runs::{self, RunKey, RunKind, RunRecord};
use crate::scratch::{Base, Runner};
use crate::support::digest::{Digest, Hasher};
use crate::support::error::{Error, ErrorCode, Result};
use crate::tree::{Change, RelPath};

/// What a run is on, apart from the change.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub runner: &'a Runner,
    pub base: &'a Base,
    pub policy: &'a Policy,
}

/// What a doubtful ignored path has turned out to be to some checks.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Use {
    /// They make it.
    Output,
    /// They fail without it, and do not make it.
    Needed,
    /// It made no difference on the base.
    Idle,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Needs(pub BTreeMap<RelPath, Use>);

impl Needs {
    fn key(runner: &Runner, policy: &Policy) -> RunKey {
        let commands =
            Vec::from_iter(policy.lint.iter().chain(&policy.checks).map(|check| (&check.run, &check.cwd)));
        RunKey::of(RunKind::Needs).with(&(commands, &runner.project.config.warm))
    }

    pub fn recall(runner: &Runner, policy: &Policy) -> Self {
        RunRecord::recall(&runner.project.store, &Self::key(runner, policy))
            .map(|record| record.facts)
            .unwrap_or_default()
    }

    pub fn keep(&self, runner: &Runner, policy: &Policy) {
        RunRecord::note(&runner.project, &Self::key(runner, policy), Self(self.0.clone()), None);
    }

    pub fn needed(&self) -> BTreeSet<RelPath> {
        self.0.iter().filter(|(_, found)| **found == Use::Needed).map(|(top, _)| top.clone()).collect()
    }
}

/// What came of one check.
#[derive(Serialize, Deserialize)]
struct CheckFacts {
    is_green: bool,
    enforced: Digest,
    tests: Option<TestResults>,
}

/// What is kept of a verdict whose checks passed.
#[derive(Serialize, Deserialize)]
struct Passed {
    enforced: Digest,
    summary: Summary,
}

#[derive(Serialize, Deserialize)]
struct Failed {
    /// The checks have also passed.
    flaky: bool,
}

/// Completes a key with all that a run on `base` with `change` finds there. `None` if the project has changed meanwhile.
fn on_tree(
    key: &RunKey,
    runner: &Runner,
    base: &Base,
    change: &Change,
    (checks, needed): (&[Check], &BTreeSet<RelPath>),
) -> Option<RunKey> {
    let source = base.content(change, &runner.project.store)?;
    Some(key.with(&(source, packages_mark(base, needed).ok()?, programs::fingerprint(runner, checks))))
}

/// The memory of one check on one set of files.
pub(super) struct CheckMemory<'a> {
    runner: &'a Runner,
    check: &'a Check,
    key: RunKey,
}

impl<'a> CheckMemory<'a> {
    fn key(runner: &Runner, check: &Check) -> RunKey {
        RunKey::of(RunKind::Check).with(&(check.digest(), runner.circumstances()))
    }

    /// Whether one of its runs, on whatever tree, has shown tests.
    pub fn has_named_tests(runner: &Runner, check: &Check) -> bool {
        let records = Self::key(runner, check)
            .folders(&runner.project.store)
            .into_iter()
            .take(5)
            .filter_map(RunRecord::<CheckFacts>::open);
        records.into_iter().any(|record| record.facts.tests.as_ref().is_some_and(TestResults::is_known))
    }

    /// On the whole tree that `change` makes of `base`.
    pub fn on_tree(
        Setting { runner, base, policy }: Setting<'a>,
        check: &'a Check,
        change: &Change,
    ) -> Option<Self> {
        let key = on_tree(
            &Self::key(runner, check),
            runner,
            base,
            change,
            (std::slice::from_ref(check), &policy.needed),
        )?;
        Some(Self { runner, check, key })
    }

    /// For a check with `inputs`, where `seen` names those and all else that it sees.
    pub fn on_inputs(runner: &'a Runner, check: &'a Check, seen: &impl Serialize) -> Self {
        let programs = programs::fingerprint(runner, std::slice::from_ref(check));
        Self { runner, check, key: Self::key(runner, check).with(&(seen, programs)) }
    }

    fn recall(&self) -> Option<RunRecord<CheckFacts>> {
        RunRecord::recall(&self.runner.project.store, &self.key)
    }

    pub fn tests(&self) -> Option<TestResults> {
        self.recall()?.facts.tests
    }

    /// An earlier green, as if the check had just run, if the fence still enforces what it did.
    pub fn green(&self) -> Result<Option<CheckRun>> {
        let Some(record) = self.recall().filter(|record| record.facts.is_green) else { return Ok(None) };
        let (isolation, log) = (self.runner.probe()?, self.runner.project.store.log(&self.check.name)?);
        if isolation.enforcement() != record.facts.enforced || fs::copy(record.log(), &log).is_err() {
            return Ok(None);
        }
        let run = CheckRun::new(self.check, self.check.expect.into(), Duration::ZERO, isolation, log);
        Ok(Some(CheckRun { cached: true, results: record.facts.tests.map(Arc::new), ..run }))
    }

    /// Only for a run that nothing disturbed.
    pub fn remember(&self, run: &CheckRun) {
        let facts = CheckFacts {
            is_green: run.is_green(),
            enforced: run.isolation.enforcement(),
            tests: run.results.as_deref().cloned(),
        };
        RunRecord::note(&self.runner.project, &self.key, facts, Some(&run.log));
    }

    /// Remembers a run on the whole tree that `change` makes of `base`, unless the project has disturbed it.
    pub fn note(setting: Setting<'a>, check: &'a Check, change: &Change, run: &CheckRun) {
        if run.results.is_some() && setting.base.disturbance().is_ok_and(|drift| drift.is_empty()) {
            Self::on_tree(setting, check, change).inspect(|memory| memory.remember(run));
        }
    }

    /// One of a few numbers, which is the same for the same run.
    pub fn bucket(&self) -> u8 {
        Hasher::default().value(&self.key).finish().0[0] % 32
    }

    pub fn forget(&self) {
        self.key.forget(&self.runner.project.store);
    }
}

/// The memory of the verdicts on one change.
pub(crate) struct VerdictMemory<'a> {
    pub runner: &'a Runner,
    pub base: &'a Base,
    pub change: &'a Change,
    pub policy: &'a Policy,
}

impl VerdictMemory<'_> {
    /// A red counts for the same checks under any policy, so that no flag makes it forgotten.
    fn key(&self, kind: RunKind) -> RunKey {
        let checks = Vec::from_iter(self.policy.checks.iter().map(Check::digest));
        let policy = (kind == RunKind::Passed).then(|| self.policy.digest());
        RunKey::of(kind).with(&(self.change.digest(), checks, policy, self.runner.circumstances()))
    }

    fn on_tree(&self, key: &RunKey) -> Option<RunKey> {
        let needed = Needs::recall(self.runner, self.policy).needed();
        on_tree(key, self.runner, self.base, &Change::default(), (&self.policy.checks, &needed))
    }

    /// The tree is named only if the change has been judged on any, since that takes time.
    fn find(&self, kind: RunKind) -> Option<RunKey> {
        let key = self.key(kind);
        key.folders(&self.runner.project.store).first()?;
        self.on_tree(&key)
    }

    fn recall<T: Serialize + serde::de::DeserializeOwned>(&self, kind: RunKind) -> Option<T> {
        Some(RunRecord::recall(&self.runner.project.store, &self.find(kind)?)?.facts)
    }

    /// The earlier verdict, if its checks passed and the fence still enforces what it did.
    pub(super) fn passed(&self) -> Result<Option<Verdict>> {
        let Some(Passed { enforced, summary }) = self.recall(RunKind::Passed) else { return Ok(None) };
        let (isolation, Summary { checks, guard, evidence: proof, .. }) = (self.runner.probe()?, summary);
        Ok((isolation.enforcement() == enforced).then(|| Verdict {
            recalled: Some((isolation, checks)),
            guard,
            proof,
            ..Verdict::default()
        }))
    }

    /// Tells of checks that pass now and have failed on the same code. Where a green has to repeat, trying again must
    /// not get one.
    pub(super) fn look_for_flakiness(&self, verdict: &mut Verdict) {
        verdict.flaky = verdict.repeats.iter().any(|run| run.1) && verdict.repeats.iter().any(|run| !run.1);
        match (verdict.colour() == Colour::Green).then(|| self.recall(RunKind::Failed)).flatten() {
            Some(Failed { flaky: true }) if self.policy.repeats > 1 => {
                let message = "the checks are flaky: they have both passed and failed on this same code";
                verdict.objection = Some(Error::new(
                    ErrorCode::Flaky,
                    message,
                    "mend the cause, or accept it with --reset-policy",
                ));
                verdict.flaky = true;
            }
            Some(_) => self
                .runner
                .control
                .warn("flaky: this same change was red before, on the same base with the same checks".into()),
            None => {}
        }
    }

    /// Only for a verdict that nothing disturbed.
    pub fn remember(&self, verdict: &Verdict) {
        let project = &self.runner.project;
        let has_failed = verdict.colour() == Colour::Red
            && verdict.checks.iter().any(|run| run.role == Role::Check && !run.is_green());
        if has_failed {
            self.find(RunKind::Passed).inspect(|key| key.forget(&project.store));
            let flaky = verdict.flaky || self.recall(RunKind::Failed).is_some_and(|Failed { flaky }| flaky);
            self.on_tree(&self.key(RunKind::Failed))
                .inspect(|key| RunRecord::note(project, key, Failed { flaky }, None));
        } else if let Some(isolation) = verdict
            .isolation()
            .filter(|_| verdict.has_passed() && verdict.recalled.is_none() && self.policy.can_land)
        {
            let passed = Passed { enforced: isolation.enforcement(), summary: verdict.summary() };
            self.on_tree(&self.key(RunKind::Passed))
                .inspect(|key| RunRecord::note(project, key, passed, None));
        }
        runs::prune(project);
    }
}
