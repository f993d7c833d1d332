//! The output of `cargo test` and of nextest.

use super::results::TestOutcome::Failed;
use super::results::{STOPPED, TestResults, outcome_of};

#[derive(Default)]
pub(super) struct CargoReader {
    /// The test programs that started, less those that summed up.
    owed: i64,
    cargo_stopped: bool,
}

impl CargoReader {
    pub fn read(&mut self, line: &str, results: &mut TestResults) -> Option<()> {
        if let Some((name, result)) = line.strip_prefix("test ").and_then(|rest| rest.split_once(" ... ")) {
            let outcome = outcome_of(result.split([',', ' ']).next()?)?;
            // A doc test is named for its line, which any edit above it moves.
            let name = name.split_once("(line ").map_or(name, |(name, _)| name);
            results.add(name.trim_end_matches(" - should panic").trim_end_matches([' ', '-']), outcome);
        } else if let Some(name) =
            line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----"))
        {
            // With `--quiet` this is the only place that names a failure.
            if !results.named.contains_key(name) && !name.contains("(line ") {
                results.mention(name, Failed);
            }
        } else if line.starts_with("running ") && (line.ends_with(" tests") || line.ends_with(" test")) {
            line.split(' ').nth(1)?.parse::<u64>().ok()?;
            self.owed += 1;
        } else if line.starts_with("test result: ") {
            self.owed -= 1;
            return None;
        } else if line.starts_with("error: test failed, to rerun") {
            (self.cargo_stopped, results.ends_in_failure) = (true, true);
        } else if line.starts_with("error: ")
            && (line.ends_with(" target failed:") || line.ends_with(" targets failed:"))
        {
            (self.cargo_stopped, results.ends_in_failure) = (false, true);
        } else {
            // nextest
            let (word, rest) = line.trim_start().split_once(" [")?;
            let outcome = outcome_of(word).filter(|_| line.starts_with(' ') && word.len() == 4)?;
            results.mention(rest.split_once("s] ")?.1.rsplit(") ").next()?, outcome);
        }
        Some(())
    }

    pub fn finish(self, results: &mut TestResults) {
        if self.cargo_stopped {
            results.cut("cargo stops at the first target that fails, unless it is given --no-fail-fast");
        } else if self.owed > 0 {
            results.cut(STOPPED);
        }
    }
}
