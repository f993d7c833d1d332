//! Reads the line in which a runner sums up, such as `3 passed, 1 failed` or `Tests run: 4, Failures: 1`.

use super::results::Tally;

/// What may stand before the first number of a summary.
const LEADS: [&str; 6] = ["test result: ", "Tests:", "Tests ", "Summary [", "Results:", "OK ("];

#[derive(Default)]
struct Numbers {
    passed: Option<u64>,
    failed: Option<u64>,
    total: Option<u64>,
    skipped: u64,
}

impl Numbers {
    /// Takes a number with the word that says what it counts. False for a word that no runner uses.
    fn take(&mut self, number: u64, word: &str) -> bool {
        let add = |sum: &mut Option<u64>| *sum = Some(sum.unwrap_or(0).saturating_add(number));
        match &*word.to_ascii_lowercase() {
            "passed" | "passing" | "pass" => add(&mut self.passed),
            "failed" | "failing" | "fail" | "failure" | "failures" | "error" | "errors" => {
                add(&mut self.failed)
            }
            "test" | "tests" | "run" | "runs" | "example" | "examples" | "checks" | "total" => {
                self.total = Some(number);
            }
            "skipped" | "skips" | "ignored" | "pending" | "todo" | "xfailed" | "xpassed" => {
                self.skipped = self.skipped.saturating_add(number);
            }
            "deselected" | "warning" | "warnings" | "assertions" => {}
            _ => return false,
        }
        true
    }

    fn tally(&self) -> Tally {
        let failed = self.failed.unwrap_or(0);
        let ran = match (self.passed, self.total) {
            (None, Some(total)) => total.saturating_sub(self.skipped),
            (passed, _) => passed.unwrap_or(0).saturating_add(failed),
        };
        Tally { ran, failed }
    }
}

pub(super) fn summary(line: &str) -> Option<Tally> {
    let line = line.trim_matches(['=', ' ']);
    // Maven puts its level in front, and gives each class a line of its own, with a time, before the total.
    let line = ["[INFO] ", "[ERROR] ", "[WARNING] "]
        .iter()
        .find_map(|level| line.strip_prefix(level))
        .unwrap_or(line);
    let word_first =
        ["Tests run: ", "# pass ", "# fail ", "ℹ pass ", "ℹ fail "].iter().any(|lead| line.starts_with(lead));
    let led = LEADS.iter().any(|lead| line.starts_with(lead));
    if line.starts_with("no tests ran in ") {
        return Some(Tally::default());
    }
    if line.len() > 200
        || line.contains("Time elapsed")
        || !(word_first || led || line.starts_with(|c: char| c.is_ascii_digit()))
    {
        return None;
    }
    let words: Vec<_> =
        line.split([' ', ',', ';', ':', '|', '(', ')']).filter(|word| !word.is_empty()).collect();
    let mut numbers = Numbers::default();
    for (index, pair) in words.windows(2).enumerate() {
        let (number, word) = if word_first { (pair[1], pair[0]) } else { (pair[0], pair[1]) };
        let known = number.parse().is_ok_and(|number| numbers.take(number, word.trim_end_matches('.')));
        if index == 0 && !known && !led && !word_first {
            return None;
        }
    }
    // A compiler also prints `2 errors`. pytest adds its time, and mocha has a word of its own.
    let timed = matches!(words[..], [.., "in", time] if time.ends_with('s'));
    let counts_tests = numbers.passed.is_some()
        || numbers.total.is_some() && (led || numbers.failed.is_some())
        || numbers.failed.is_some() && (led || word_first || words.get(1) == Some(&"failing"))
        || timed && numbers.total.is_none();
    counts_tests.then(|| numbers.tally())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_gives_the_tests_that_ran_and_failed_and_other_lines_give_nothing() {
        for (line, expected) in [
            ("test result: FAILED. 2 passed; 1 failed; 4 ignored; 0 measured", Some((3, 1))),
            ("=== 1 failed, 2 passed, 3 skipped, 1 xfailed in 0.1s ===", Some((3, 1))),
            ("3 skipped in 0.01s", Some((0, 0))),
            ("Tests:       1 failed, 2 skipped, 4 passed, 7 total", Some((5, 1))),
            ("      Tests  1 failed | 4 passed (5)", Some((5, 1))),
            ("  2 failing", Some((2, 2))),
            ("# fail 1", Some((1, 1))),
            ("[ERROR] Tests run: 4, Failures: 1, Errors: 1, Skipped: 1", Some((3, 2))),
            ("OK (3 tests)", Some((3, 0))),
            ("5 examples, 1 failure, 2 pending", Some((3, 1))),
            ("     Summary [   0.01s] 3 tests run: 2 passed, 1 failed, 0 skipped", Some((3, 1))),
            ("Test Suites: 1 failed, 2 passed, 3 total", None),
            ("Tests run: 4, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 0.1 s", None),
            ("2 errors generated.", None),
            ("12 files checked, 1 failed", None),
            ("case 7 failed", None),
        ] {
            assert_eq!(summary(line).map(|tally| (tally.ran, tally.failed)), expected, "{line}");
        }
    }
}
