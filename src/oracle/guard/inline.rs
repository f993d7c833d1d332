//! Finds the tests inside a source file: Rust's test items, and the examples in documentation. Pure.

use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Tests in modules that lie deeper are not looked for.
const DEEPEST: usize = 8;

/// A Rust file. Its items are told apart by their brackets alone, so no syntax is too new or too deep to read.
pub(super) struct RustFile<'a> {
    text: &'a str,
    /// The items that exist only under test, each with whether it stands at the top of the file.
    tests: Vec<(Range<usize>, bool)>,
}

impl<'a> RustFile<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut tests = Vec::new();
        if let Some(Ok(tokens)) = text.contains("test").then(|| text.parse()) {
            find_tests(tokens, 0, &mut tests);
        }
        // A module that offers nothing beside its test functions is declared as a test elsewhere.
        let is_function = |(range, is_at_top): &(Range<usize>, bool)| {
            *is_at_top && text[range.clone()].starts_with("#[test]")
        };
        if tests.iter().any(is_function)
            && !["pub ", "pub(", "impl", "fn main"].iter().any(|word| text.contains(word))
        {
            tests = vec![(0..text.len(), true)];
        }
        // The library keeps each text that it has read, until it is told not to.
        proc_macro2::extra::invalidate_current_thread_spans();
        Self { text, tests }
    }

    fn at_top(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.tests.iter().filter(|(_, is_at_top)| *is_at_top).map(|(range, _)| range.clone())
    }

    fn top_tests(&self) -> String {
        self.at_top().map(|range| format!("\n{}\n", &self.text[range])).collect()
    }

    fn source(&self) -> String {
        let mut text = self.text.to_owned();
        self.at_top().rev().for_each(|range| text.replace_range(range, ""));
        text
    }

    pub fn has_source_of(&self, other: &Self) -> bool {
        self.source().split_whitespace().eq(other.source().split_whitespace())
    }

    /// Its source with the tests of `other`. `None` if it has those already.
    pub fn with_tests_of(&self, other: &Self) -> Option<String> {
        let tests = other.top_tests();
        (tests != self.top_tests()).then(|| self.source() + &tests)
    }

    /// Its tests and the examples that run, each on its own line.
    pub fn test_text(&self) -> String {
        let (mut start, mut fence) = (0, None);
        let line = |line: &'a str| {
            let range = start..start + line.len();
            start = range.end;
            let doc = ["///", "//!"].iter().find_map(|mark| line.trim_start().strip_prefix(mark));
            match doc.map(|doc| (doc, doc.trim_start().strip_prefix("```"))) {
                Some((_, Some(kind))) => {
                    let runs = kind.split(',').all(|word| {
                        ["", "rust", "should_panic"].contains(&word.trim()) || word.contains("edition")
                    });
                    fence = fence.is_none().then_some(runs);
                    "\n"
                }
                Some((doc, None)) if fence == Some(true) => doc,
                None if self
                    .tests
                    .iter()
                    .any(|(test, _)| test.start < range.end && range.start < test.end) =>
                {
                    line
                }
                _ => "\n",
            }
        };
        self.text.split_inclusive('\n').map(line).collect()
    }
}

fn find_tests(tokens: TokenStream, depth: usize, found: &mut Vec<(Range<usize>, bool)>) {
    let (mut start, mut is_test, mut follows_hash) = (None, false, false);
    for token in tokens {
        let range = token.span().byte_range();
        let first = *start.get_or_insert(range.start);
        let ends_item = match &token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket => {
                is_test |= follows_hash && marks_test(&group.stream().to_string().replace(' ', ""));
                // An attribute of the whole file belongs to no item.
                !follows_hash && !is_test
            }
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                if !is_test && depth < DEEPEST {
                    find_tests(group.stream(), depth + 1, found);
                }
                true
            }
            TokenTree::Punct(sign) => sign.as_char() == ';',
            _ => false,
        };
        follows_hash = matches!(&token, TokenTree::Punct(sign) if sign.as_char() == '#');
        if ends_item {
            // The semicolon of `use a::{b};` comes after the braces.
            let end = range.end;
            match found.last_mut().filter(|(last, _)| last.end == first && end == first + 1) {
                Some((last, _)) => last.end = end,
                None => found.extend(is_test.then_some((first..end, depth == 0))),
            }
            (start, is_test) = (None, false);
        }
    }
}

fn marks_test(attribute: &str) -> bool {
    let name = attribute.split('(').next().unwrap_or_default();
    attribute == "cfg(test)"
        || attribute.starts_with("cfg(all(")
            && attribute.split(['(', ',', ')']).any(|word| word == "test")
            && !attribute.contains("not(test")
        || name.rsplit("::").next() == Some("test")
        || name == "rstest"
}

/// Python's examples with what they print, each on its own line.
pub(super) fn doctests(text: &str) -> String {
    let mut is_example = false;
    let line = |line: &str| {
        let inner = line.trim();
        is_example = inner.starts_with(">>>")
            || is_example && !inner.is_empty() && !inner.starts_with("\"\"\"") && !inner.starts_with("```");
        format!("{}\n", if is_example && !inner.contains("+SKIP") { inner } else { "" })
    };
    text.lines().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_takes_the_tests_of_another_and_keeps_its_own_source() {
        let old = RustFile::read(
            "//! é\n#![no_std]\n#[cfg(test)]\nuse a::{b};\nfn f() { 1 }\n#[cfg(test)]\nmod tests { fn old() {} }\n",
        );
        let new = RustFile::read(
            "#![no_std]\n#[tokio::test]\nasync fn new() { \"}\"; }\n#[cfg(not(test))]\nfn f() { 2 }\n",
        );
        let words = |text: &str| text.split_whitespace().collect::<String>();
        assert_eq!(
            words(&new.with_tests_of(&old).unwrap()),
            "#![no_std]#[cfg(not(test))]fnf(){2}#[cfg(test)]usea::{b};#[cfg(test)]modtests{fnold(){}}"
        );
        assert_eq!(old.with_tests_of(&old), None);
        assert!(
            RustFile::read(&format!("test{}{}", "{".repeat(100_000), "}".repeat(100_000))).tests.is_empty()
        );
    }
}
