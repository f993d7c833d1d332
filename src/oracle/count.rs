//! Reads from a runner's summary how many tests it judged. Pure.

use std::sync::LazyLock;

use regex::Regex;

use super::evidence::compile;

/// How many tests passed or failed, where a runner's summary says. Skipped ones do not count.
pub(crate) fn tests_counted(output: &str) -> Option<u64> {
    /// For each runner, a pattern whose numbers add up, and perhaps one whose numbers are taken off.
    const RUNNERS: [&[&str]; 9] = [
        &[r"^test result: \w+\. (\d+) passed; (\d+) failed"],
        &[r"^[= ]*(?:(\d+) failed,? )?(?:(\d+) passed,? )?(?:\d+ \w+,? )*(?:no tests ran )?in [\d.]+s"],
        &[
            r"^\s*Tests:?\s+(?:(\d+) failed[ ,|]*)?(?:\d+ (?:skipped|todo), )*(?:(\d+) passed)?.*\d+(?: total|\))$",
        ],
        &[r"^(?:#|ℹ) (?:pass|fail) (\d+)$"],
        &[r"^\s+(\d+) (?:passing|failing)\b"],
        &[r"^Ran (\d+) tests? in ", r"^(?:OK|FAILED) \(.*skipped=(\d+)"],
        &[r"Tests run: (\d+), Failures: \d+, Errors: \d+, Skipped: \d+$", r"Errors: \d+, Skipped: (\d+)$"],
        &[r"^1\.\.(\d+)$", r"^ok \d+ .*# (?i:skip)()"],
        &[r"^(\d+) passed(?:, (\d+) failed)?\b"],
    ];
    static COMPILED: LazyLock<[Vec<Regex>; 9]> = LazyLock::new(|| RUNNERS.map(compile));
    let total = |pattern: &Regex| {
        let numbers = |found: regex::Captures<'_>| {
            found
                .iter()
                .skip(1)
                .flatten()
                .map(|n| n.as_str().parse().unwrap_or(1))
                .fold(0, u64::saturating_add)
        };
        pattern.captures_iter(output).map(numbers).reduce(u64::saturating_add)
    };
    if !output.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    COMPILED.iter().find_map(|runner| {
        Some(total(runner.first()?)?.saturating_sub(runner.get(1).and_then(total).unwrap_or(0)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipped_tests_and_suites_are_not_counted() {
        for (output, count) in [
            (
                "test result: FAILED. 2 passed; 1 failed; 4 ignored\ntest result: ok. 1 passed; 0 failed;",
                Some(4),
            ),
            ("=== 1 failed, 2 passed, 3 skipped in 0.1s ===", Some(3)),
            ("Test Suites: 1 failed, 2 passed, 3 total\nTests:       1 failed, 4 passed, 5 total", Some(5)),
            ("1..9\n# tests 9\n# pass 2\n# fail 1\n# skipped 6", Some(3)),
            ("Ran 5 tests in 0.1s\n\nOK (skipped=2)", Some(3)),
            ("1..3\nok 1 a\nok 2 b # skip\nnot ok 3 c", Some(2)),
            ("Tests run: 4, Failures: 1, Errors: 0, Skipped: 1", Some(3)),
            ("3 passed, 1 failed", Some(4)),
            ("case 7 failed", None),
        ] {
            assert_eq!(tests_counted(output), count, "{output}");
        }
    }
}
