//! Finds the tests that ran on the base and no longer do, though the check is green. Pure.

use super::Material;
use crate::oracle::tests::{TestChanges, TestResults, own_name};
use crate::oracle::{Finding, FindingKind};
use crate::support::text;

/// `check` is the name of the check that gave these results. A test that is gone while a new one has come has moved, or has
/// another name; the rule on tokens says whether that has kept its body.
pub(crate) fn missing_tests(
    material: &Material,
    check: &str,
    base: &TestResults,
    now: &TestResults,
) -> Option<Finding> {
    let TestChanges { mut removed, mut added, .. } = TestChanges::between(base, now);
    // Node names a file where it has heard of no test in it.
    added.retain(|name| !name.starts_with("file "));
    removed.retain(|name| {
        let heir = added
            .iter()
            .position(|new| own_name(new) == own_name(name))
            .filter(|_| !now.named.contains_key(name));
        heir.map(|at| added.swap_remove(at)).is_none()
    });
    let holders = |name: &str| {
        Vec::from_iter(
            material.edits.iter().filter(|edit| edit.old.contains(own_name(name))).map(|edit| &edit.path),
        )
    };
    // With the user's consent to other files, a test may have gone from one of those.
    removed.retain(|name| !material.has_allowed || !holders(name).is_empty());
    let is_replaced = removed.len() <= added.len()
        && !removed.iter().any(|name| now.named.contains_key(name) || is_still_written(material, name));
    let message = match &removed[..] {
        [name] if !is_replaced => format!("`{name}` ran on the base, and is now gone or skipped"),
        [_, ..] if !is_replaced => format!(
            "{} ran on the base, and are now gone or skipped: {}",
            text::count(removed.len(), "test"),
            text::some(&removed)
        ),
        _ if material.has_allowed || base.names_all() && now.names_all() => return None,
        _ if now.ran() < base.ran() => format!(
            "`{check}` ran {}, and {} on the base",
            text::count(now.ran() as usize, "test"),
            base.ran()
        ),
        _ if now.ran() == 0 && base.cut_short.is_some() => format!("`{check}` ran no test"),
        _ => format!(
            "`{check}` passed although {}",
            now.cut_short.as_ref().filter(|_| base.cut_short.is_none() || base.failed() > 0)?
        ),
    };
    let mut files =
        std::collections::BTreeSet::from_iter(removed.iter().take(100).flat_map(|name| holders(name)));
    if files.is_empty() {
        files.extend(&material.touched);
    }
    Some(
        Finding::new(FindingKind::TestRemoved, files, message)
            .of_test(removed.first().map_or("", String::as_str)),
    )
}

/// Whether a test has stopped running although no edit has taken its name away, as when a setting leaves it out. Where
/// neither tests nor settings are touched, a name that differs is made from the source's own names or values.
fn is_still_written(material: &Material, name: &str) -> bool {
    material.steers && !material.edits.iter().any(|edit| edit.old.contains(own_name(name)))
}
