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
            .or_else(|| self.ticks.read(line));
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
    let (progress, rest) = line.trim_start().split_once(" Test ")?;
    progress.split_once('/')?.0.parse::<u32>().ok()?;
    let (name, result) = rest.split_once(": ")?.1.split_once(" .")?;
    let skipped = result.contains("Skipped") || result.contains("Disabled");
    results.add(
        name,
        if result.contains(" Passed") {
            Passed
        } else if skipped {
            Skipped
        } else {
            Failed
        },
    );
    results.count(Tally::default());
    Some(())
}
