//! What one run of a check says about its tests.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::support::digest::Digest;
use crate::support::text;

/// Beyond this many, tests are only counted.
pub(super) const MOST_NAMES: usize = 200_000;
pub(super) const UNLOADED: &str = "some tests could not be built or loaded";
pub(super) const STOPPED: &str = "the runner stopped early";

/// In rising order of gravity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TestOutcome {
    Passed,
    /// Also a test that is expected to fail, since it then judges nothing.
    Skipped,
    Failed,
}

/// The outcome that a runner means by a word.
pub(super) fn outcome_of(word: &str) -> Option<TestOutcome> {
    match word {
        "ok" | "PASS" | "PASSED" => Some(TestOutcome::Passed),
        "FAIL" | "FAILED" | "ERROR" => Some(TestOutcome::Failed),
        "ignored" | "SKIP" | "SKIPPED" | "XFAIL" | "XPASS" => Some(TestOutcome::Skipped),
        _ => None,
    }
}

/// The numbers of a runner's summary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// Those that passed or failed.
    pub ran: u64,
    pub failed: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TestResults {
    pub named: BTreeMap<String, TestOutcome>,
    pub tally: Option<Tally>,
    /// Why some tests may not have had their turn.
    pub cut_short: Option<String>,
    /// The runner neither names nor counts the tests that pass.
    pub only_failures: bool,
    /// The last summary, or a report, has a failure. A test can print anything, but not after its runner's last word.
    #[serde(default)]
    pub(super) ends_in_failure: bool,
    /// What its failures said.
    #[serde(default)]
    pub reasons: Vec<String>,
    #[serde(skip)]
    uses: HashMap<String, usize>,
}

/// A long name ends in a hash of all of it, so that two which start alike stay apart.
fn shortened(name: &str) -> Cow<'_, str> {
    match text::head(name.trim(), 2000) {
        head if head == name.trim() => head.into(),
        head => format!("{}… {}", text::head(head, 400), Digest::of(name.as_bytes()).short()).into(),
    }
}

impl TestResults {
    /// Records a test that the runner may mention again. The gravest outcome stands.
    pub(super) fn mention(&mut self, name: &str, outcome: TestOutcome) {
        if self.named.len() < MOST_NAMES {
            let known = self.named.entry(text::visible(&shortened(name))).or_insert(outcome);
            *known = outcome.max(*known);
        }
    }

    /// Records a test of a runner whose names need not differ. A name's second use becomes `name #2`.
    pub(super) fn add(&mut self, name: &str, outcome: TestOutcome) {
        if self.named.len() < MOST_NAMES {
            let name = &*shortened(name);
            match *self.uses.entry(name.into()).and_modify(|uses| *uses += 1).or_insert(1) {
                1 => self.mention(name, outcome),
                uses => self.mention(&format!("{name} #{uses}"), outcome),
            }
        }
    }

    pub(super) fn count(&mut self, more: Tally) {
        self.ends_in_failure = more.failed > 0;
        let tally = self.tally.get_or_insert_default();
        tally.ran = tally.ran.saturating_add(more.ran);
        tally.failed = tally.failed.saturating_add(more.failed);
    }

    pub(super) fn cut(&mut self, why: &str) {
        self.cut_short.get_or_insert_with(|| why.into());
    }

    /// A report does not say that its run was cut short, but the output may.
    pub fn cut_like(self, printed: &Self) -> Self {
        Self {
            cut_short: printed.cut_short.clone(),
            reasons: printed.reasons.clone(),
            ends_in_failure: self.failed() > 0,
            ..self
        }
    }

    /// For a run that exited with 0: whether its runner has reported a failure, and no test has merely printed one.
    pub fn shows_failure(&self, base: Option<&Self>) -> bool {
        let has_passed =
            |name: &String| base.is_some_and(|base| base.named.get(name) == Some(&TestOutcome::Passed));
        self.ends_in_failure
            || self.tally.is_some_and(|tally| tally.failed > 0)
                && self.with(TestOutcome::Failed).any(has_passed)
    }

    /// The same without what only looked like a failure.
    pub fn without_failures(&self) -> Self {
        let mut clean = self.clone();
        clean.named.retain(|_, outcome| *outcome != TestOutcome::Failed);
        clean
            .tally
            .iter_mut()
            .for_each(|tally| *tally = Tally { ran: tally.ran.saturating_sub(tally.failed), failed: 0 });
        clean
    }

    /// Whether any runner was recognised.
    pub fn is_known(&self) -> bool {
        self.tally.is_some() || !self.named.is_empty() || self.cut_short.is_some()
    }

    pub fn with(&self, outcome: TestOutcome) -> impl Iterator<Item = &String> {
        self.named.iter().filter(move |(_, found)| **found == outcome).map(|(name, _)| name)
    }

    fn named_that_ran(&self) -> u64 {
        self.named.values().filter(|outcome| **outcome != TestOutcome::Skipped).count() as u64
    }

    /// How many tests passed or failed, or 0 if that is not known.
    pub fn ran(&self) -> u64 {
        if self.only_failures { 0 } else { self.named_that_ran().max(self.tally.unwrap_or_default().ran) }
    }

    pub fn failed(&self) -> u64 {
        (self.with(TestOutcome::Failed).count() as u64).max(self.tally.unwrap_or_default().failed)
    }

    /// Whether every test that ran is known by name.
    pub fn names_all(&self) -> bool {
        !self.named.is_empty() && self.named_that_ran() == self.ran()
    }
}
