//! Finds what a fixer needs in the output of test runners and compilers. Pure.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Regex, RegexBuilder, bytes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::text;

const MOST: usize = 20;

/// What an output says about its failures.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Evidence {
    /// The lines that report a failure.
    pub failing: Vec<String>,
    /// Places as `file:line`, relative to the project where they lie in it.
    pub loci: Vec<String>,
    /// The names of the tests that failed.
    pub test_name: Vec<String>,
    /// The assertions and errors themselves.
    pub assertion: Vec<String>,
}

/// In each table, every group that takes part in a match is part of the finding.
const LOCI: &[&str] = &[
    r#"File "([^"\n]+)", line (\d+)"#,                           // Python
    r"^In (.+) line (\d+):",                                     // shellcheck
    r"in (?:test )?file (.+), line (\d+)",                       // bats
    r"^(\S[^(\n]*\.\w+)\((\d+),\d+\): error",                    // tsc
    r"(?:file://)?([\w./@+\[\]-]*\w\.[A-Za-z]\w{0,5}):\[?(\d+)", // most others
];

const TEST_NAMES: &[&str] = &[
    r"^test (.+) \.\.\. FAILED$",                  // cargo
    r"^---- (.+) stdout ----$",                    // cargo
    r"^(?:FAILED|ERROR) (\S+::.+?)(?: - .*)?$",    // pytest
    r"^(?:FAIL|ERROR): (\w+) \(",                  // unittest
    r"^\s*● (.+ › .+|[^\s:][^:\n]*)$",             // jest
    r"^\s*✖ (.+) \([\d.]+ms\)$",                   // node
    r"^\s*--- FAIL: (\S+)",                        // go
    r"^\s*not ok \d+ (?:- )?(.+?)(?: # time.*)?$", // TAP
];

const ASSERTIONS: &[&str] = &[
    r"^(assertion .*failed.*|\s+(?:left|right): .*)$", // cargo
    r"panicked at .*:\n(.+)$",                         // cargo
    r"^E\s+(\S.*)$",                                   // pytest
    r"^\s*((?:\w+\.)*\w*(?:Error|Exception)(?: \[\w+\])?: .*)$", // Python, node, Java
    r"^\s*(expect\(.*|(?:Expected|Received)[\w ]*: .*)$", // jest
    r"^\s+error: \|-\n\s+(.+)$",                       // node's TAP
    r"^\s+(error: '.*|(?:expected|actual): .+)$",      // node's TAP
    r"^\s+\w+\.go:\d+: (.+)$",                         // go test
    r"^\S+\.go:\d+:\d+: (.+)$",                        // go build
    r"^#\s+(`.*' failed.*)$",                          // bats
    r"(?:^|: |- )((?:fatal )?error(?:\[\w+\]| TS\d+)?: .+)$", // rustc, gcc, tsc
    r"(SC\d+(?: \(\w+\))?: .+)$",                      // shellcheck
    r"(Assertion .+ failed.*)$",                       // C
];

const FAILURE: &str = r"(?m-u)FAIL|[Ff]ailed|[Ee]rror|ERROR|panicked|[Aa]ssert|Traceback|^\s*not ok |^E  |\xe2\x97\x8f|\xe2\x9c\x96|SC\d{4}";

/// Places that are no part of the project.
const FOREIGN: [&str; 6] =
    ["node_modules/", "site-packages/", "/rustc/", "/.cargo/", "/.rustup/", "/lib/python"];

fn compile(table: &[&str]) -> Vec<Regex> {
    table.iter().filter_map(|pattern| RegexBuilder::new(pattern).multi_line(true).build().ok()).collect()
}

pub(super) fn failure_lines() -> Option<&'static bytes::Regex> {
    static LINES: LazyLock<Option<bytes::Regex>> = LazyLock::new(|| bytes::Regex::new(FAILURE).ok());
    LINES.as_ref()
}

/// The library drops tabs too, and an unfinished escape would swallow all that follows it, so it gets a field at a time.
pub(super) fn without_colour(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(0x1b, text).is_none() {
        return Cow::Borrowed(text);
    }
    let mut plain = Vec::with_capacity(text.len());
    for field in text.split_inclusive(|byte| matches!(byte, b'\t' | b'\n')) {
        let (inner, end) =
            field.split_at(field.len() - usize::from(matches!(field.last(), Some(b'\t' | b'\n'))));
        plain.extend(if inner.contains(&0x1b) { strip_ansi_escapes::strip(inner) } else { inner.to_vec() });
        plain.extend(end);
    }
    Cow::Owned(plain)
}

/// The first distinct findings, safe for a terminal.
fn distinct(found: impl Iterator<Item = String>) -> Vec<String> {
    let mut all = Vec::new();
    for item in found.take(5000).map(|item| text::visible(text::head(item.trim(), 300))) {
        if all.len() < MOST && !item.is_empty() && !all.contains(&item) {
            all.push(item);
        }
    }
    all
}

/// The findings of a table in the order of the output, each with its groups joined by colons.
fn find(table: &[Regex], output: &str) -> impl Iterator<Item = String> {
    let all = table.iter().flat_map(|pattern| pattern.captures_iter(output).take(1000));
    let finding = |found: regex::Captures<'_>| {
        let groups: Vec<_> = found.iter().skip(1).flatten().map(|group| group.as_str()).collect();
        (found.get_match().start(), groups.join(":"))
    };
    let mut findings: Vec<_> = all.map(finding).collect();
    findings.sort();
    findings.into_iter().map(|(_, finding)| finding)
}

impl Evidence {
    /// `top` is the project's folder as the command saw it.
    pub fn from_output(output: &str, top: &Path) -> Self {
        static TABLES: LazyLock<[Vec<Regex>; 3]> =
            LazyLock::new(|| [LOCI, TEST_NAMES, ASSERTIONS].map(compile));
        if output.trim().is_empty() {
            return Self::default();
        }
        let [loci, names, assertions] = &*TABLES;
        let output = &output
            .replace(&format!("file://{}/", top.display()), "")
            .replace(&format!("{}/", top.display()), "");
        let ours =
            |locus: &String| !locus.starts_with("//") && !FOREIGN.iter().any(|part| locus.contains(part));
        let fails = |line: &&str| {
            failure_lines().is_some_and(|lines| lines.is_match(line.as_bytes()))
                && !line.contains(" 0 failed")
        };
        Self {
            failing: distinct(output.lines().filter(fails).map(String::from)),
            loci: distinct(
                find(loci, output).filter(ours).map(|locus| locus.trim_start_matches("./").to_owned()),
            ),
            test_name: distinct(find(names, output)),
            assertion: distinct(find(assertions, output)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles() {
        for table in [LOCI, TEST_NAMES, ASSERTIONS] {
            assert_eq!(compile(table).len(), table.len());
        }
        assert!(failure_lines().is_some());
    }
}
