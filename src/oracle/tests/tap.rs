//! TAP, and the ticked lists that JavaScript's runners print.

use super::results::TestOutcome::{self, Failed, Passed, Skipped};
use super::results::{MOST_NAMES, STOPPED, Tally, TestResults, UNLOADED};

#[derive(Default)]
pub(super) struct TapReader {
    /// The last result, held back until it is known not to be that of a whole suite.
    last: Option<(String, TestOutcome)>,
    /// Whether a result at the top level, where no `todo` of a parent excuses it, was a failure.
    has_failed: bool,
    is_planned: bool,
    /// Whether a harness has summed up.
    is_summed_up: bool,
    /// The results that were planned, less those that came.
    owed: i64,
}

impl TapReader {
    pub fn read(&mut self, line: &str, results: &mut TestResults) -> Option<()> {
        let inner = line.trim_start();
        let nested = inner.len() < line.len();
        if inner == "type: 'suite'" {
            self.last = None;
        } else if let Some(result) = line.strip_prefix("Result: ") {
            (results.ends_in_failure, self.is_summed_up) = (result == "FAIL", true);
        } else if line.starts_with("# fail ") {
            self.is_summed_up = true;
            return None;
        } else if inner.starts_with("Bail out!") {
            results.cut(STOPPED);
        } else if let Some(planned) = line.strip_prefix("1..") {
            self.owed += i64::from(planned.split(' ').next()?.parse::<u32>().ok()?);
            self.is_planned = true;
            results.tally.get_or_insert_default();
        } else {
            let (rest, outcome) = match inner.strip_prefix("not ") {
                Some(rest) => (rest, Failed),
                None => (inner, Passed),
            };
            let rest = rest
                .strip_prefix("ok ")
                .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || c == '-'))?;
            let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            let (name, directive) = rest.split_once(" # ").unwrap_or((rest, ""));
            let excused =
                ["skip", "todo"].iter().any(|word| directive.to_ascii_lowercase().starts_with(word));
            let name = Some(name.trim_start_matches([' ', '-']))
                .filter(|name| !name.is_empty())
                .unwrap_or("unnamed");
            self.settle(results);
            self.last = Some((name.into(), if excused { Skipped } else { outcome }));
            self.owed -= i64::from(!nested);
            self.has_failed |= !nested && !excused && outcome == Failed;
        }
        Some(())
    }

    fn settle(&mut self, results: &mut TestResults) {
        if let Some((name, outcome)) = self.last.take() {
            add_test_or_file(&name, outcome, results);
        }
    }

    pub fn finish(mut self, results: &mut TestResults) {
        self.settle(results);
        // Plain TAP has no summary. It is a runner's own if it keeps its plan, and nothing else has summed up.
        results.ends_in_failure |= self.has_failed
            && self.is_planned
            && self.owed == 0
            && !self.is_summed_up
            && results.tally == Some(Tally::default());
        if self.owed > 0 {
            results.cut(STOPPED);
        }
    }
}

#[derive(Default)]
pub(super) struct TickReader {
    ticked: Vec<(String, TestOutcome)>,
    /// Node lists the failures a second time.
    repeating: bool,
    /// The file that jest is telling of. It takes them in no fixed order.
    file: Option<String>,
}

impl TickReader {
    pub fn read(&mut self, line: &str, results: &TestResults) -> Option<()> {
        if let Some(file) = ["PASS ", "FAIL "]
            .iter()
            .find_map(|word| line.trim_start().strip_prefix(word))
            .filter(|file| !file.starts_with(' '))
        {
            self.file = file.trim_start_matches("./").split(" (").next().map(String::from);
        }
        self.repeating |= line == "✖ failing tests:";
        let (mark, name) = line.trim_start().split_once(' ').filter(|_| !self.repeating)?;
        // Mocha numbers its failures, and repeats them after its summary.
        let is_numbered = mark.strip_suffix(')').is_some_and(|number| number.parse::<u32>().is_ok())
            && line.starts_with("  ")
            && results.tally.is_none();
        let mark = if is_numbered { "✖" } else { mark };
        let outcome = match mark {
            _ if name.contains(") # ") => Skipped,
            "✓" | "✔" => Passed,
            "✕" | "✖" | "×" => Failed,
            _ => Skipped,
        };
        ["✓", "✔", "✕", "✖", "×", "○", "↓", "﹣"].contains(&mark).then_some(())?;
        let name = name.split(" # ").next()?.trim_start_matches("skipped ");
        let timed = name
            .ends_with("ms)")
            .then(|| name.rsplit_once(" ("))
            .or(name.ends_with("ms").then(|| name.rsplit_once(' ')));
        let name = timed
            .flatten()
            .filter(|(_, time)| time.starts_with(|c: char| c.is_ascii_digit()))
            .map_or(name, |(name, _)| name);
        // Without `--reporter=verbose`, vitest ticks whole files.
        if !name.ends_with(" tests)") && !name.ends_with(" test)") && self.ticked.len() < MOST_NAMES {
            self.ticked
                .push((self.file.as_ref().map_or(name.into(), |file| format!("{file} > {name}")), outcome));
        }
        Some(())
    }

    /// Other programs print ticks too, so they count only beside a summary, and where nothing else named the tests.
    pub fn finish(self, results: &mut TestResults) {
        if results.tally.is_some() && results.named.is_empty() {
            self.ticked.iter().for_each(|(name, outcome)| add_test_or_file(name, *outcome, results));
        }
    }
}

/// Node reports a file in place of its tests when it could not hear from them.
fn add_test_or_file(name: &str, outcome: TestOutcome, results: &mut TestResults) {
    let is_file = !name.contains(' ') && [".js", ".mjs", ".cjs", ".ts"].iter().any(|end| name.ends_with(end));
    match outcome {
        Failed if is_file => results.cut(UNLOADED),
        _ if is_file => results.add(&format!("file {}", name.rsplit('/').next().unwrap_or(name)), outcome),
        _ => results.add(name, outcome),
    }
}
