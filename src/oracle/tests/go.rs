//! The output of `go test`.

use super::results::TestOutcome::Failed;
use super::results::{STOPPED, Tally, TestResults, UNLOADED, outcome_of};

#[derive(Default)]
pub(super) struct GoReader {
    /// Whether a test of the current package has failed.
    failed: bool,
    /// Whether it announces each test, as with `-v`.
    is_verbose: bool,
}

impl GoReader {
    pub fn read(&mut self, line: &str, results: &mut TestResults) -> Option<()> {
        if line.starts_with("=== RUN ") {
            self.is_verbose = true;
        } else if line.starts_with("FAIL\t") && line.ends_with(" failed]") {
            results.cut(UNLOADED);
        } else if line == "FAIL" {
            results.ends_in_failure |= results.tally.is_some();
            return None;
        } else if line.starts_with("goroutine ") && line.ends_with("[running]:") {
            results.cut(STOPPED);
        } else if line.starts_with("ok  \t") || line.starts_with("FAIL\t") {
            results.count(Tally { ran: 0, failed: line.starts_with("FAIL").into() });
            let named = std::mem::take(&mut self.failed);
            if line.starts_with("FAIL") && !named {
                results.cut("a package failed outside its tests");
            }
        } else {
            let (word, rest) = line.trim_start().strip_prefix("--- ")?.split_once(": ")?;
            let outcome = outcome_of(word)?;
            self.failed |= outcome == Failed;
            results.only_failures |= !self.is_verbose;
            results.add(rest.rsplit_once(" (")?.0, outcome);
        }
        Some(())
    }
}
