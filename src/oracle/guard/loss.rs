//! The one rule on tokens: the tests keep each value and assertion that they had, somewhere, and none gains a way out. Pure.

use std::collections::{HashMap, HashSet};

use similar::DiffTag;

use super::tokens::{self, Kind, Line, Style, Token};
use crate::support::steps;
use crate::tree::RelPath;

/// A name with one of these parts judges, or calls something that does.
const ASSERTING: &[&str] = &[
    "assert", "expect", "should", "equal", "require", "fail", "fatal", "error", "panic", "raise", "throw",
    "verify", "check", "test",
];
/// These say what is asserted.
const RELATIONS: &[&str] = &[
    "==", "===", "!=", "!==", "<=", ">=", "<", ">", "!", "-", "not", "in", "is", "ok", "true", "false",
    "True", "False", "None", "null", "nil",
];
const DEFINING: &[&str] = &["def", "fn", "func", "function", "class", "void", "sub", "@test"];
const STARTING_A_TEST: &[&str] = &["test", "it", "describe", "Run", "TEST", "TEST_F", "TEST_CASE"];
const IMPORTING: &[&str] = &["import", "from", "use", "using", "include", "package", "extern"];
/// Inside a test that was there before, these can keep it from failing.
#[rustfmt::skip]
const WAYS_OUT: &[&str] = &[
    "skip", "skipif", "skipunless", "skiptest", "skipf", "skipnow", "importorskip", "xfail", "expectedfailure", "ignore", "disabled",
    "todo", "pending", "should_panic", "try", "except", "catch", "catch_unwind", "rescue", "recover", "suppress", "if", "unless",
    "return", "continue", "break", "exit", "||", "or", "+e",
];
/// These reach every test, wherever they stand.
#[rustfmt::skip]
const SWEEPING: &[&str] = &[
    "only", "autouse", "collect_ignore", "collect_ignore_glob", "pytest_collection_modifyitems", "pytest_ignore_collect",
    "pytest_runtest_makereport", "pytest_sessionfinish", "load_tests", "ndebug", "-dndebug", ".ignore:",
];

/// The tests or the settings in one file, before and after.
pub(super) struct Edit {
    pub path: RelPath,
    pub style: Style,
    pub old: String,
    pub new: String,
    pub is_setting: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Harm {
    AssertionLost,
    ValueLost,
    WayOut,
}

/// The line is one of the old text for what was lost, and of the new text for a way out.
pub(super) struct Spot<'a> {
    pub harm: Harm,
    pub edit: &'a Edit,
    pub line: usize,
}

/// The lines that one step of a diff takes out and puts in.
struct Hunk<'a> {
    edit: &'a Edit,
    old: Vec<Line>,
    new: Vec<Line>,
}

impl Token {
    fn is_any(&self, words: &[&str]) -> bool {
        words.contains(&&*self.text)
    }

    fn asserts(&self) -> bool {
        let word = self.text.to_ascii_lowercase();
        self.kind == Kind::Name
            && !word.starts_with("expected")
            && ASSERTING.iter().any(|part| word.contains(part))
    }
}

impl Line {
    fn pairs(&self) -> impl Iterator<Item = (&Token, &Token)> {
        self.tokens.iter().zip(&self.tokens[1..])
    }

    fn imports(&self) -> bool {
        let loads = self.pairs().any(|(word, next)| {
            word.text == "require" && next.text == "(" || word.text == "from" && next.kind == Kind::Value
        });
        loads || self.tokens[0].kind == Kind::Name && self.tokens[0].is_any(IMPORTING)
    }

    /// A plan has to grow with each new assertion.
    fn says_nothing(&self) -> bool {
        let is_plan =
            self.tokens.iter().take(3).any(|token| token.text == "plan" || token.text.starts_with("1.."));
        is_plan
            || matches!(&self.tokens[..], [only] if only.kind == Kind::Value && only.is_any(&["true", ":", "use strict"]))
    }

    /// If it starts a test or a function: how many tokens lead up to its name, and through it.
    fn header(&self) -> Option<usize> {
        let starts = |(word, next): (&Token, &Token)| word.is_any(STARTING_A_TEST) && next.text == "(";
        let by_word = self.tokens.iter().take(3).position(|token| token.is_any(DEFINING)).map(|at| at + 2);
        let length = by_word.or_else(|| Some(self.pairs().take(3).position(starts)? + 3))?;
        Some(if self.tokens[0].text == "@test" { self.tokens.len() } else { length.min(self.tokens.len()) })
    }

    /// The names that it brings into being, which are its own to change.
    fn own_names(&self) -> impl Iterator<Item = &str> {
        let all =
            self.tokens.iter().take(if self.imports() { usize::MAX } else { self.header().unwrap_or(0) });
        let assigned =
            self.pairs().filter(|(_, next)| next.is_any(&["=", ":=", "in", "of"])).map(|(name, _)| name);
        all.chain(assigned)
            .filter(|token| token.kind == Kind::Name && !token.is_any(&["assert", "expect"]))
            .map(|token| &*token.text)
    }
}

fn hunks(edit: &Edit) -> Vec<Hunk<'_>> {
    let [old, new] = [&edit.old, &edit.new].map(|text| tokens::lines(text, edit.style));
    let [before, after] = [&old, &new].map(|lines| Vec::from_iter(lines.iter().map(|line| &line.tokens)));
    let (steps, mut old, mut new) = (steps::between(&before, &after), old.into_iter(), new.into_iter());
    let hunk = |step: &similar::DiffOp| {
        let hunk = Hunk {
            edit,
            old: old.by_ref().take(step.old_range().len()).collect(),
            new: new.by_ref().take(step.new_range().len()).collect(),
        };
        (step.tag() != DiffTag::Equal).then_some(hunk)
    };
    steps.iter().filter_map(hunk).collect()
}

fn counts<'l>(lines: impl Iterator<Item = &'l Line>) -> HashMap<&'l str, usize> {
    let mut counts = HashMap::new();
    lines.flat_map(|line| &line.tokens).for_each(|token| *counts.entry(&*token.text).or_default() += 1);
    counts
}

/// Uses up one of `word`, and says whether there was one.
fn take(counts: &mut HashMap<&str, usize>, word: &str) -> bool {
    counts.get_mut(word).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
}

/// `is_title` picks the strings that only name a test.
pub(super) fn harms<'a>(edits: &'a [Edit], is_title: impl Fn(&str) -> bool) -> Vec<Spot<'a>> {
    let hunks = Vec::from_iter(edits.iter().flat_map(hunks));
    let (old, new) = (|| hunks.iter().flat_map(|hunk| &hunk.old), || hunks.iter().flat_map(|hunk| &hunk.new));
    let (mut went, mut came, mut spots) = (counts(old()), counts(new()), Vec::new());
    let own: HashSet<_> = old().flat_map(Line::own_names).collect();
    for Hunk { edit, old, new } in &hunks {
        for line in old.iter().filter(|line| !line.imports() && !line.says_nothing()) {
            let body = &line.tokens[line.header().unwrap_or(0)..];
            let judges = body.iter().any(Token::asserts) && line.header().is_none();
            let mut lost = |token: &Token| match token.kind {
                Kind::Value => {
                    (!take(&mut came, &token.text) && !is_title(&token.text)).then_some(Harm::ValueLost)
                }
                _ if own.contains(&*token.text) => None,
                _ if token.asserts() || token.is_any(RELATIONS) => {
                    (!take(&mut came, &token.text)).then_some(Harm::AssertionLost)
                }
                Kind::Name => (judges && !came.contains_key(&*token.text)).then_some(Harm::ValueLost),
                Kind::Sign => None,
            };
            spots.extend(body.iter().filter_map(&mut lost).min().map(|harm| Spot {
                harm,
                edit,
                line: line.number,
            }));
        }
        // What follows a new definition belongs to that, and so do the marks before it.
        let is_in_old_test = !edit.old.is_empty()
            && (edit.is_setting
                || new.iter().filter_map(Line::header).count()
                    <= old.iter().filter_map(Line::header).count());
        let is_code = matches!(edit.style, Style::Slashes | Style::Hashes);
        for line in new.iter().filter(|line| edit.style != Style::Data && !line.imports()) {
            let is_way_out = |token: &&Token| {
                let word = token.text.to_ascii_lowercase();
                (token.kind != Kind::Value || !is_code)
                    && (SWEEPING.contains(&&*word) || is_in_old_test && WAYS_OUT.contains(&&*word))
            };
            let replaces = matches!(&line.tokens[..], [_, dot, name, sign, ..] if dot.text == "." && name.asserts() && sign.text == "=");
            if line.tokens.iter().filter(is_way_out).any(|token| !take(&mut went, &token.text))
                || replaces && is_in_old_test
            {
                spots.push(Spot { harm: Harm::WayOut, edit, line: line.number });
            }
        }
    }
    spots
}
