//! What one run of a check says about its tests.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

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
    #[serde(skip)]
    uses: HashMap<String, usize>,
}

impl TestResults {
    /// Records a test that the runner may mention again. The gravest outcome stands.
    pub(super) fn mention(&mut self, name: &str, outcome: TestOutcome) {
        if self.named.len() < MOST_NAMES {
            let known = self.named.entry(text::visible(text::head(name.trim(), 500))).or_insert(outcome);
            *known = outcome.max(*known);
        }
    }

    /// Records a test of a runner whose names need not differ. A name's second use becomes `name #2`.
    pub(super) fn add(&mut self, name: &str, outcome: TestOutcome) {
        if self.named.len() < MOST_NAMES {
            let name = text::head(name.trim(), 490);
            match *self.uses.entry(name.into()).and_modify(|uses| *uses += 1).or_insert(1) {
                1 => self.mention(name, outcome),
                uses => self.mention(&format!("{name} #{uses}"), outcome),
            }
        }
    }

    pub(super) fn count(&mut self, more: Tally) {
        let tally = self.tally.get_or_insert_default();
        tally.ran = tally.ran.saturating_add(more.ran);
        tally.failed = tally.failed.saturating_add(more.failed);
    }

    pub(super) fn cut(&mut self, why: &str) {
        self.cut_short.get_or_insert_with(|| why.into());
    }

    /// A report does not say that its run was cut short, but the output may.
    pub fn cut_like(self, printed: &Self) -> Self {
        Self { cut_short: printed.cut_short.clone(), ..self }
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
