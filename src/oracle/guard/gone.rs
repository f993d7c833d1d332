//! Finds the tests that ran on the base and no longer do, though the check is green.

use super::code::Language;
use super::names::mentions;
use super::review::Review;
use crate::oracle::finding::{Finding, FindingKind};
use crate::oracle::tests::{TestChanges, TestOutcome, TestResults, own_name};
use crate::support::text;
use crate::tree::RelPath;

const MOST_NAMED: usize = 20;

/// `check` is the name of the check that gave these results.
pub(crate) fn missing_tests(
    review: &Review<'_>,
    check: &str,
    base: &TestResults,
    now: &TestResults,
) -> Vec<Finding> {
    let changes = TestChanges::between(base, now);
    let unexplained = |message| Finding::new(FindingKind::TestRemoved, &review.touched, message);
    let mut findings = Vec::new();
    if changes.removed.is_empty() || !base.names_all() {
        let stopped = now.cut_short.as_ref().filter(|_| base.cut_short.is_none() || base.failed() > 0);
        let message = if now.ran() < base.ran() {
            Some(format!(
                "`{check}` ran {}, and {} on the base",
                text::count(now.ran() as usize, "test"),
                base.ran()
            ))
        } else if now.ran() == 0 && base.cut_short.is_some() {
            Some(format!("`{check}` ran no test"))
        } else {
            stopped.map(|why| format!("`{check}` passed although {why}"))
        };
        findings.extend(message.filter(|_| !review.has_allowed).map(unexplained));
    }
    let changed = review.sides.change.paths().take(1000).filter(|_| !changes.removed.is_empty());
    let changed: Vec<_> = changed.filter_map(|path| Some((path, review.sides.before(path)?))).collect();
    let mut added: Vec<_> = changes.added.iter().filter(|name| !name.starts_with("file ")).collect();
    for name in &changes.removed {
        let is_skipped = now.named.contains_key(name);
        let successor = added.iter().position(|other| succeeds(name, other));
        // Where no test was touched, a name that differs is made from the source's own names or values.
        let successor = successor.or((review.touched.is_empty() && !added.is_empty()).then_some(0));
        let successor = successor.or_else(|| described_anew(review, home(name, &changed, review)?, &added));
        if let Some(at) = successor.filter(|_| !is_skipped) {
            added.swap_remove(at);
            continue;
        }
        let is_whole_file =
            name.starts_with("file ") && !review.touched.is_empty() && now.ran() >= base.ran();
        if !is_skipped && (is_whole_file || is_renamed(review, name, now)) {
            continue;
        }
        let message = format!(
            "`{name}` ran on the base, and is now {}",
            if is_skipped { "skipped" } else { "gone or skipped" }
        );
        findings.extend(match home(name, &changed, review) {
            Some(file) if review.allowed.matches(file) => None,
            Some(file) => Some(Finding::new(FindingKind::TestRemoved, [file], message).of_test(name)),
            None => (!review.has_allowed).then(|| unexplained(message).of_test(name)),
        });
        if findings.len() >= MOST_NAMED {
            break;
        }
    }
    findings
}

/// The same test in another place, with other parameters, or with a name that tells of its failure.
fn succeeds(old: &str, new: &str) -> bool {
    own_name(old) == own_name(new) || old.strip_prefix(new).is_some_and(|rest| rest.starts_with([' ', ':']))
}

/// In the shell and in Perl, a test's name is only the description of an assertion, and those are compared as text.
fn described_anew(review: &Review<'_>, home: &RelPath, added: &[&String]) -> Option<usize> {
    let text = review.sides.after(home)?;
    let is_tap = matches!(Language::of(home, &text), Language::Shell | Language::Perl);
    added.iter().position(|name| is_tap && review.put_back.contains_key(home) && text.contains(name.as_str()))
}

/// Whether its statements are now those of another test, which ran.
fn is_renamed(review: &Review<'_>, name: &str, now: &TestResults) -> bool {
    let mut new_names = review.renamed.iter().filter(|(old, _)| mentions(name, old)).map(|(_, new)| new);
    new_names.any(|new| now.with(TestOutcome::Passed).any(|ran| mentions(ran, new)))
}

/// The changed file that defined a test.
fn home<'a>(name: &str, changed: &[(&'a RelPath, String)], review: &Review<'_>) -> Option<&'a RelPath> {
    let holders = changed.iter().filter(|(_, text)| mentions(text, own_name(name))).map(|(path, _)| *path);
    holders.max_by_key(|path| {
        (name.contains(&path.to_string()), review.allowed.matches(path), review.touched.contains(*path))
    })
}
