//! The names under which runners look for tests. They stand in for the config's `tests`. Pure.

use gix_glob::wildmatch::Mode;

use crate::tree::RelPath;

/// Each is the name of a file or of a folder above it. One with a slash counts only at the top.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "test", "tests", "__tests__", "__snapshots__", "__mocks__", "__fixtures__", "testdata", "testsuite", "e2e", "/spec", "/t",
    "test.*", "tests.*", "test_*", "test-*", "*_test.*", "*_tests.*", "*-test.*", "*.test.*", "*.spec.*", "*_spec.rb",
    "*Test.*", "*Tests.*", "conftest.py", "*test.sh", "*.bats", "*.snap", "*.t", "*.feature",
];

/// Whether a file's name, or that of a folder above it, fits a pattern in which only `*` is special.
pub(crate) fn has_name(path: &RelPath, pattern: &str) -> bool {
    let (name, depth) = pattern.strip_prefix('/').map_or((pattern, usize::MAX), |name| (name, 1));
    path.names().take(depth).any(|own| gix_glob::wildmatch(name.into(), own.into(), Mode::empty()))
}

pub(crate) fn is_named_as_test(path: &RelPath) -> bool {
    NAMES.iter().any(|name| has_name(path, name))
}

/// The first of the names that fits, as a pattern for `tests`.
pub(crate) fn pattern_for(path: &RelPath) -> Option<String> {
    let name = NAMES.iter().find(|name| has_name(path, name))?;
    Some(name.strip_prefix('/').map_or_else(|| format!("**/{name}"), String::from))
}
