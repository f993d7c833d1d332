//! Compares the tests of a change with those of its base.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::results::TestOutcome::{Failed, Passed, Skipped};
use super::results::TestResults;
use crate::support::text;

/// How a check's tests differ from those of the base.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TestChanges {
    /// They failed on the base, and pass now.
    pub fixed: Vec<String>,
    /// They fail now, and did not fail on the base.
    pub broken: Vec<String>,
    pub still_failing: Vec<String>,
    /// They ran, and did not run on the base.
    pub added: Vec<String>,
    /// They ran on the base, and are gone or skipped now.
    pub removed: Vec<String>,
    /// How many tests passed or failed.
    pub ran: u64,
    pub ran_on_base: u64,
    /// False if the runner named only some tests, so that `added` and `removed` are not known.
    pub named: bool,
}

impl TestChanges {
    pub fn between(base: &TestResults, now: &TestResults) -> Self {
        let ran_in =
            |run: &TestResults, name: &String| run.named.get(name).is_some_and(|found| *found != Skipped);
        let only_in = |run: &TestResults, other: &TestResults| -> Vec<String> {
            let comparable =
                !run.only_failures && !other.only_failures && (other.names_all() || other.ran() == 0);
            run.named
                .keys()
                .filter(|name| comparable && ran_in(run, name) && !ran_in(other, name))
                .cloned()
                .collect()
        };
        // A runner that names only failures shows a pass by its silence.
        let silent_passes = !now.names_all() && now.cut_short.is_none() && now.ran() >= base.ran();
        let passes = |name: &&String| now.named.get(*name).map_or(silent_passes, |found| *found == Passed);
        let (still_failing, broken) =
            now.with(Failed).cloned().partition(|name| base.named.get(name) == Some(&Failed));
        let reached_all = now.cut_short.is_none() || now.failed() == 0;
        Self {
            fixed: base.with(Failed).filter(passes).cloned().collect(),
            broken,
            still_failing,
            added: only_in(now, base),
            removed: if reached_all && now.is_known() { only_in(base, now) } else { Vec::new() },
            ran: now.ran(),
            ran_on_base: base.ran(),
            named: now.names_all(),
        }
    }

    /// What broke, and then what else fails, a line each.
    pub fn failures(&self) -> String {
        let lists = [("broken", &self.broken), ("still failing", &self.still_failing)];
        let lists = lists.iter().filter(|(_, names)| !names.is_empty());
        lists.map(|(what, names)| format!("{what}: {}\n", text::some(*names))).collect()
    }
}

/// A test's name without its file, class and parameters: what its definition calls it.
pub(crate) fn own_name(name: &str) -> &str {
    let name =
        name.rsplit_once(" #").filter(|(_, uses)| uses.parse::<u32>().is_ok()).map_or(name, |(name, _)| name);
    let name = name.split('[').next().unwrap_or(name);
    let name = ["::", " > ", " - "].iter().fold(name, |name, mark| name.rsplit(mark).next().unwrap_or(name));
    if name.contains(' ') {
        return name;
    }
    let name = name.split(['/', '(']).next().unwrap_or(name);
    name.rsplit('.').next().unwrap_or(name)
}
