//! Reads a check's output line by line. One check may start several runners, so every line is offered to each.

use super::cargo::CargoReader;
use super::go::GoReader;
use super::python::{UnittestReader, read_pytest};
use super::results::TestOutcome::{Failed, Passed, Skipped};
use super::results::{Tally, TestResults};
use super::summary::summary;
use super::tap::{TapReader, TickReader};

#[derive(Default)]
pub(crate) struct OutputReader {
    results: TestResults,
    cargo: CargoReader,
    go: GoReader,
    unittest: UnittestReader,
    tap: TapReader,
    ticks: TickReader,
}

impl OutputReader {
    /// Each runner's reader gives `Some` for a line that was its own.
    pub fn read(&mut self, line: &str) {
        let (line, results) = (line.trim_end(), &mut self.results);
        let taken = (self.cargo.read(line, results))
            .or_else(|| self.go.read(line, results))
            .or_else(|| self.unittest.read(line, results))
            .or_else(|| read_pytest(line, results))
            .or_else(|| self.tap.read(line, results))
            .or_else(|| read_ctest(line, results))
            .or_else(|| self.ticks.read(line, results));
        if taken.is_none()
            && let Some(tally) = summary(line)
        {
            results.count(tally);
        }
    }

    pub fn finish(mut self) -> TestResults {
        self.cargo.finish(&mut self.results);
        self.tap.finish(&mut self.results);
        self.ticks.finish(&mut self.results);
        self.results
    }
}

/// Whether this is a line that a runner prints only because it was asked to name its tests.
pub(crate) fn only_names_a_pass(line: &[u8]) -> bool {
    let starts = ["PASSED ", "=== RUN ", "=== PAUSE ", "=== CONT ", "=== NAME ", "--- PASS: "];
    starts.iter().any(|start| line.trim_ascii_start().starts_with(start.as_bytes()))
}

fn read_ctest(line: &str, results: &mut TestResults) -> Option<()> {
    if let Some((_, failed)) = line.split_once("% tests passed, ") {
        results.ends_in_failure = !failed.starts_with("0 ");
        return Some(());
    }
    let (progress, rest) =
        line.split_once(" Test ").filter(|(_, rest)| rest.trim_start().starts_with('#'))?;
    let (name, result) = rest.split_once(": ")?.1.split_once(" .")?;
    let outcome = match result {
        _ if result.contains(" Passed") => Passed,
        _ if result.contains("Skipped") || result.contains("Disabled") => Skipped,
        _ => Failed,
    };
    // A further try has no number in front, and the last one counts.
    if progress.trim().is_empty() {
        results.named.remove(name);
        results.mention(name, outcome);
    } else {
        results.add(name, outcome);
    }
    results.count(Tally::default());
    Some(())
}
