//! What the names of files and folders say about tests. Pure.

use crate::tree::RelPath;

const TEST_FOLDERS: [&str; 11] = [
    "test",
    "tests",
    "spec",
    "specs",
    "__tests__",
    "testdata",
    "__snapshots__",
    "__mocks__",
    "__fixtures__",
    "e2e",
    "testsuite",
];

/// Words that tests are often named by, and that source is sometimes named by too.
#[rustfmt::skip]
const HINTS: &[&str] = &[
    "t", "test", "tests", "testing", "check", "checks", "verify", "verification", "validate", "validation", "selftest",
    "selfcheck", "smoke", "sanity", "regress", "regression", "regressions", "qa", "acceptance", "integration", "unit", "suite",
    "conformance", "harness", "assert", "asserts", "assertions", "proof", "proofs", "scenarios", "it",
];

/// Words that name what tests are given, or what they expect.
#[rustfmt::skip]
const FIXTURES: &[&str] = &[
    "expected", "expect", "expectations", "golden", "goldens", "gold", "fixture", "fixtures", "snapshot", "snapshots", "snap",
    "baseline", "baselines", "cases", "testcases", "vectors", "want", "approved", "ambr",
];

/// Words that name code which makes what tests need.
#[rustfmt::skip]
const HELPERS: &[&str] = &[
    "support", "factories", "fixture", "fixtures", "mock", "mocks", "fake", "fakes", "stub", "stubs", "harness", "matchers",
    "assert", "asserts", "assertions", "cases", "expected", "expectations", "golden", "samples",
];

/// Endings of files that hold the output which a test expects.
const OUTPUTS: [&str; 9] = ["out", "output", "stdout", "stderr", "ok", "ref", "exp", "ans", "result"];

/// Folders that hold more than tests, whatever else is in them.
const SOURCE_FOLDERS: [&str; 12] =
    ["src", "source", "lib", "app", "pkg", "internal", "cmd", "include", "bin", "scripts", "tools", "docs"];

pub(super) fn file_name(path: &RelPath) -> String {
    String::from_utf8_lossy(path.name()).into_owned()
}

/// A path's last name, without its extension.
pub(super) fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

fn has_word(name: &str, words: &[&str]) -> bool {
    let parted = name.chars().flat_map(|c| [c.is_ascii_uppercase().then_some(' '), Some(c)]).flatten();
    let names = [name.to_owned(), parted.collect()];
    let mut parts = names.iter().flat_map(|name| name.split(|c: char| !c.is_ascii_alphabetic()));
    parts.any(|word| {
        words.iter().any(|known| word.eq_ignore_ascii_case(known)) && (word.len() > 1 || word == name)
    })
}

/// Whether `word` stands in `text`, and not as a part of a longer name.
pub(super) fn mentions(text: &str, word: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    !word.is_empty()
        && text
            .match_indices(word)
            .any(|(at, _)| !text[..at].ends_with(is_part) && !text[at + word.len()..].starts_with(is_part))
}

/// What other code calls a file when it loads it.
pub(super) fn module_name(path: &RelPath) -> String {
    let name = file_name(path);
    let is_folder = name.ends_with(".go") || ["__init__", "index", "mod"].contains(&stem(&name));
    if is_folder && !path.parent().is_root() { file_name(&path.parent()) } else { stem(&name).to_owned() }
}

/// Whether a path is a test's by the conventions of runners.
pub(crate) fn is_named_as_test(path: &RelPath) -> bool {
    let name = file_name(path);
    let lower = stem(&name).to_lowercase();
    path.parent()
        .names()
        .any(|folder| TEST_FOLDERS.iter().any(|known| folder.eq_ignore_ascii_case(known.as_bytes())))
        || ["test", "tests", "conftest", "testutil", "testutils", "testlib"].contains(&&*lower)
        || ["test_", "test-"].iter().any(|start| lower.starts_with(start))
        || ["_test", "-test", ".test", "_tests", "-tests", "_spec", "-spec", ".spec"]
            .iter()
            .any(|end| lower.ends_with(end))
        || ["Test", "Tests", "Spec"].iter().any(|end| stem(&name).ends_with(end))
        || name.ends_with("test.sh")
            && !["latest", "contest", "protest", "attest"].iter().any(|word| lower.ends_with(word))
        || [".bats", ".snap", ".feature", ".t"].iter().any(|end| name.ends_with(end))
}

pub(super) fn hints_at_tests(path: &RelPath) -> bool {
    has_word(stem(&file_name(path)), HINTS) || file_name(path).starts_with("test")
}

pub(super) fn is_named_as_fixture(name: &str) -> bool {
    has_word(name, FIXTURES) || name.rsplit_once('.').is_some_and(|(_, end)| OUTPUTS.contains(&end))
}

/// Whether the name of a data file, or of a folder above it, says that tests are given it.
pub(super) fn is_fixture(path: &RelPath) -> bool {
    !is_prose(path) && path.names().any(|name| is_named_as_fixture(&String::from_utf8_lossy(name)))
}

/// Whether the name of some code, or of its folder, says that it may be there for tests.
pub(super) fn is_named_as_helper(path: &RelPath) -> bool {
    [file_name(path), file_name(&path.parent())]
        .iter()
        .any(|name| has_word(stem(name), HELPERS) || name.starts_with("test"))
}

/// Whether a data file lists dependencies or steers a service, as `requirements/tests.txt` and `.github/test.yml` do.
pub(super) fn is_plumbing(path: &RelPath) -> bool {
    let is_list = |name: &[u8]| has_word(&String::from_utf8_lossy(name), &["requirements", "constraints"]);
    let name = file_name(path);
    path.parent().bytes().starts_with(b".")
        || path.names().any(is_list) && [".txt", ".in"].iter().any(|end| name.ends_with(end))
        || [".lock", "-lock.json", "-lock.yaml", "go.mod", "go.sum"].iter().any(|end| name.ends_with(end))
}

pub(super) fn is_source_folder(folder: &RelPath) -> bool {
    folder.is_root() || SOURCE_FOLDERS.contains(&&*file_name(folder))
}

/// Whether it is a page from which a runner may take examples.
pub(super) fn may_hold_examples(path: &RelPath) -> bool {
    [&b".md"[..], b".rst", b".txt", b".doctest"].iter().any(|end| path.name().ends_with(end))
}

/// Whether it is written for people. Such a file is a test only by the examples in it.
pub(super) fn is_prose(path: &RelPath) -> bool {
    let name = file_name(path).to_lowercase();
    name.ends_with(".md") || name.ends_with(".rst") || name.starts_with("readme") || name.starts_with(".git")
}
