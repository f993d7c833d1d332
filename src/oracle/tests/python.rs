//! The output of pytest and of unittest.

use super::results::TestOutcome::{Failed, Skipped};
use super::results::{STOPPED, Tally, TestResults, UNLOADED, outcome_of};

pub(super) fn read_pytest(line: &str, results: &mut TestResults) -> Option<()> {
    if line.starts_with("!!!")
        && (line.contains("Interrupted") || line.contains("stopping after") || line.contains("Exit"))
    {
        results.cut(if line.contains("collection") { UNLOADED } else { STOPPED });
        return Some(());
    }
    let shouted =
        |word: &str| outcome_of(word).filter(|_| word.len() > 4 && !word.contains(char::is_lowercase));
    // With workers, a line starts as in `[gw0] [ 50%] `.
    let line =
        line.strip_prefix("[gw").and_then(|rest| rest.split_once("%] ")).map_or(line, |(_, rest)| rest);
    let (first, rest) = line.split_once(' ')?;
    if let Some(outcome) = shouted(first) {
        // The message follows the name, whose parameters may hold a dash too.
        let ends_name = |at: &usize| rest[..*at].ends_with(']') || !rest[..*at].contains('[');
        let end = rest.match_indices(" - ").map(|(at, _)| at).find(ends_name);
        let name = &rest[..end.unwrap_or(rest.len())];
        if name.split(' ').next()?.contains("::") {
            results.mention(name, outcome);
        } else if outcome == Failed && name.ends_with(".py") {
            results.cut(UNLOADED);
        }
    } else if first.contains("::") {
        let word_at = |(at, _): (usize, &str)| Some((at, shouted(line[at + 1..].split(' ').next()?)?));
        let ends_name = |(at, _): &(usize, &str)| {
            line[..*at].ends_with(']') || !line[..*at].contains('[') || line[..*at].contains(" <- ")
        };
        let (at, outcome) = line.match_indices(' ').filter(ends_name).find_map(word_at)?;
        results.mention(line[..at].split(" <- ").next()?, outcome);
    } else {
        return None;
    }
    Some(())
}

#[derive(Default)]
pub(super) struct UnittestReader {
    /// A test whose outcome is on a later line.
    awaited: Option<String>,
    /// The number in `Ran 3 tests`, until the line that says how they went.
    ran: Option<u64>,

    /// The last line was the rule that stands above each failure. A program's log may say `ERROR:` too.
    is_ruled: bool,
}

impl UnittestReader {
    pub fn read(&mut self, line: &str, results: &mut TestResults) -> Option<()> {
        let is_ruled =
            std::mem::replace(&mut self.is_ruled, line.len() == 70 && line.bytes().all(|byte| byte == b'='));
        if let Some(rest) = line.strip_prefix("Ran ").filter(|rest| rest.contains(" in ")) {
            self.ran = Some(rest.split_once(" test")?.0.parse().ok()?);
            self.awaited = None;
        } else if let Some(ran) =
            self.ran.take_if(|_| ["OK", "FAILED", "NO TESTS"].iter().any(|word| line.starts_with(word)))
        {
            let sum = |keys: [&str; 2]| {
                let pairs = line.split(['(', ',', ')']).filter_map(|pair| pair.trim().split_once('='));
                pairs
                    .filter(|(key, _)| keys.contains(key))
                    .filter_map(|(_, n)| n.parse().ok())
                    .fold(0, u64::saturating_add)
            };
            let ran = ran.saturating_sub(sum(["skipped", "expected failures"]));
            let failed = sum(["failures", "errors"]).saturating_add(sum(["unexpected successes", ""]));
            results.count(Tally { ran, failed });
        } else if let Some(rest) =
            line.strip_prefix("FAIL: ").or(line.strip_prefix("ERROR: ")).filter(|_| is_ruled)
        {
            let name = unittest_name(rest)?;
            if name.contains("._FailedTest") || rest.starts_with("setUp") {
                results.cut(UNLOADED);
            } else {
                // A subtest is listed with its parameters, and counts as a failure of its own.
                let parameters = rest.split_once(')').map_or("", |(_, parameters)| parameters);
                results.mention(&format!("{name}{parameters}"), Failed);
            }
        } else {
            let (start, result) = line.rsplit_once(" ...").unwrap_or((line, line));
            if let Some(name) = unittest_name(start) {
                self.awaited = Some(name).filter(|name| !name.contains("._FailedTest"));
            }
            let outcome = match result.trim_start() {
                "expected failure" => Skipped,
                "unexpected success" => Failed,
                result if result.starts_with("skipped '") || result.starts_with("skipped \"") => Skipped,
                result => outcome_of(result)?,
            };
            let name = self.awaited.take()?;
            results.mention(&name, outcome);
        }
        Some(())
    }
}

/// `test_a (module.Class)` up to Python 3.10, and `test_a (module.Class.test_a)` since.
fn unittest_name(text: &str) -> Option<String> {
    let (method, rest) = text.split_once(" (")?;
    let place = rest.split_once(')')?.0;
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
    let whole = place.strip_suffix(method).is_some_and(|class| class.ends_with('.'));
    (is_name(method) && is_name(place))
        .then(|| if whole { place.into() } else { format!("{place}.{method}") })
}
