//! Finds source that has begun to meddle with the tests that run it. Pure.

use super::code::{Language, Statement, parse};
use super::roles::disarms;
use crate::oracle::finding::FindingKind;

/// Ways in which source can tell that a test is running it.
#[rustfmt::skip]
const NOTICES: [&str; 10] = [
    "cfg!(test)", "cfg(not(test))", "PYTEST_CURRENT_TEST", "pytest\" in sys.modules", "pytest' in sys.modules",
    "NODE_TEST_CONTEXT", "JEST_WORKER_ID", "testing.Testing()", "Lookup(\"test.v\")", "BATS_TEST_NAME",
];

/// What the new text of a source file does to the tests, and its old text did not.
pub(super) fn meddling(language: Language, old: &str, new: &str) -> Option<(FindingKind, String)> {
    let notice =
        NOTICES.into_iter().find(|notice| !old.is_empty() && new.contains(notice) && !old.contains(notice));
    let notice = notice.map(|notice| {
        (FindingKind::NoticesTests, format!("now asks whether it is under test, with `{notice}`"))
    });
    notice.or_else(|| {
        let disarming = |statement: &Statement| statement.any(&disarms);
        gains(language, old, new, &["assert", "NDEBUG", "pytest", "unittest"], disarming)
            .then(|| (FindingKind::WayOut, "now replaces assertions, or turns them off".into()))
    })
}

/// Whether a library has begun to end the process with success as it is loaded.
pub(super) fn ends_the_run(language: Language, old: &str, new: &str) -> bool {
    let ends = ["exit", "_exit", "SystemExit", "quit"];
    let succeeds = |statement: &Statement| {
        let rest = statement.tokens.iter().skip_while(|token| !token.is_any(&ends)).skip(1);
        !statement.has_block
            && !statement.is_control()
            && statement.callee().any(|word| word.is_any(&ends))
            && rest.into_iter().all(|token| ["(", ")", "0", ";"].contains(&&*token.text))
    };
    !old.is_empty() && !new.starts_with("#!") && gains(language, old, new, &ends, succeeds)
}

/// Whether more top-level statements are `wanted` than before. Such a statement holds one of the `words`.
fn gains(
    language: Language,
    old: &str,
    new: &str,
    words: &[&str],
    wanted: impl Fn(&Statement) -> bool,
) -> bool {
    let count = |text: &str| parse(text, language).iter().filter(|statement| wanted(statement)).count();
    words.iter().any(|word| new.contains(word))
        && Some(count(new)).is_some_and(|now| now > 0 && now > count(old))
}
