//! A statement, and what can be told about it in any language.

use std::ops::Range;

use super::token::{Token, TokenKind};

/// The words that start a statement which decides whether, or how often, its block runs.
pub(super) const CONTROL: [&str; 18] = [
    "if", "elif", "elsif", "else", "unless", "for", "foreach", "while", "until", "loop", "try", "except",
    "catch", "finally", "with", "switch", "match", "case",
];

const DEFINERS: [&str; 12] =
    ["def", "fn", "func", "function", "fun", "sub", "class", "mod", "module", "impl", "trait", "interface"];

/// What runners call with a test's name and its body.
const TEST_CALLS: [&str; 9] =
    ["test", "it", "describe", "suite", "context", "specify", "subtest", "@test", "TEST_CASE"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Statement {
    /// Its own tokens. Each block is the one token `{}`.
    pub tokens: Vec<Token>,
    /// The decorators, attributes and doc comments before it.
    pub marks: Vec<Statement>,
    pub body: Vec<Statement>,
    pub has_block: bool,
    /// With its marks and its body.
    pub span: Range<usize>,
}

/// Whether a word is one by which tests state what must hold, or fail.
pub(crate) fn asserts(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    !word.starts_with("expected")
        && word != "assertionerror"
        && (word.contains("assert")
            || ["expect", "should", "must_", "refute", "fail", "fatal"]
                .iter()
                .any(|start| word.starts_with(start))
            || ["errorf", "raises", "throws", "rejects", "panic", "abort"].contains(&&*word))
}

impl Statement {
    pub fn starts_with(&self, words: &[&str]) -> bool {
        self.tokens.first().is_some_and(|first| first.is_any(words))
    }

    pub fn has(&self, words: &[&str]) -> bool {
        self.tokens.iter().any(|token| token.is_any(words))
    }

    pub fn is_control(&self) -> bool {
        self.starts_with(&CONTROL)
    }

    pub fn line(&self) -> usize {
        self.tokens.first().map_or(1, |token| token.line)
    }

    pub(super) fn is_mark(&self) -> bool {
        match &self.tokens[..] {
            [note] => {
                note.kind == TokenKind::Note && (note.text.starts_with("///") || note.text.starts_with("/**"))
            }
            [first, second, ..] => first.is("@") || first.is("#") && second.is("["),
            [] => false,
        }
    }

    /// Whether this mark makes a test of what follows, or code that only tests have.
    pub fn marks_test(&self) -> bool {
        let is_test = |token: &Token| {
            token.is_any(&["test", "rstest", "test_case", "doctest"])
                || token.kind == TokenKind::Word && token.text.ends_with("Test")
        };
        let is_condition = self.has(&["not", "cfg_attr", "any"]);
        self.tokens.iter().any(is_test) && !is_condition
    }

    /// The words of the name that it starts with, as `pytest` and `skip` in `pytest.skip()`.
    pub fn callee(&self) -> impl Iterator<Item = &Token> {
        let chain = self
            .tokens
            .iter()
            .take_while(|token| token.kind == TokenKind::Word || token.is_any(&[".", "::", "@", "->"]));
        chain.filter(|token| token.kind == TokenKind::Word && !token.is_any(&["await", "raise", "return"]))
    }

    /// The name of the function, class or test that it defines.
    pub fn defines(&self) -> Option<&str> {
        if !self.has_block || self.is_control() {
            return None;
        }
        let tokens = &self.tokens;
        let parenthesis = tokens.iter().position(|token| token.is("("));
        let head = &tokens[..parenthesis.unwrap_or(tokens.len())];
        // In the shell, `=` is a word of a comparison.
        let assigns = |token: &Token| token.kind == TokenKind::Sign && token.is_any(&["=", ":="]);
        let name = if let Some(equals) = head.iter().position(assigns) {
            head[..equals].last()
        } else if let Some(at) = tokens
            .iter()
            .take(8)
            .position(|token| token.is_any(&DEFINERS))
            .filter(|at| *at < head.len() || self.starts_with(&["pub"]))
        {
            // A method of Go has its receiver first.
            let receiver = tokens
                .get(at + 1)
                .filter(|next| next.is("("))
                .and_then(|_| tokens.iter().position(|token| token.is(")")));
            tokens.get(receiver.unwrap_or(at) + 1)
        } else if self.starts_with(&["@test"]) {
            tokens.get(1)
        } else if self.calls_back() {
            let title = tokens.iter().find(|token| token.kind == TokenKind::Text && !token.in_list);
            title.filter(|_| !self.callee().any(|word| asserts(&word.text)))
        } else if head.last().is_some_and(|name| name.text.starts_with("TEST")) {
            tokens.iter().rfind(|token| token.kind != TokenKind::Sign)
        } else {
            parenthesis.and(head.last())
        };
        name.filter(|name| name.kind != TokenKind::Sign).map(|name| &*name.text)
    }

    /// Whether its block is an argument of a call.
    fn calls_back(&self) -> bool {
        let after_block = self.tokens.iter().skip_while(|token| !token.is("{}"));
        after_block.into_iter().any(|token| token.is(")"))
            || self.has(&["do"])
            || self.starts_with(&TEST_CALLS)
    }

    /// Whether it defines a test, or a group of them, by the look of its name or its marks.
    pub fn is_test(&self) -> bool {
        let Some(name) = self.defines().map(|name| name.trim_matches('_').to_ascii_lowercase()) else {
            return false;
        };
        self.is_declared_test()
            || name.starts_with("test")
            || ["_test", "_tests", "selftest", "selfcheck", "self_check"]
                .iter()
                .any(|end| name.ends_with(end))
    }

    /// Whether only a runner would make anything of it, as of `@Test` or `it('adds', …)`.
    pub fn is_declared_test(&self) -> bool {
        self.defines().is_some()
            && (self.marks.iter().any(Self::marks_test)
                || self.calls_back() && self.callee().next().is_some_and(|word| word.is_any(&TEST_CALLS))
                || self.starts_with(&["TEST", "TEST_F", "TEST_P", "START_TEST"])
                || self.has(&["TestCase"]))
    }

    pub fn holds_items(&self) -> bool {
        self.has(&["mod", "impl", "trait", "class"])
    }

    /// The functions that these statements define, with those of their classes and modules.
    pub fn functions(statements: &[Self]) -> Vec<&Self> {
        let definitions = statements.iter().filter(|statement| statement.defines().is_some());
        definitions
            .flat_map(|item| if item.holds_items() { Self::functions(&item.body) } else { vec![item] })
            .collect()
    }

    /// Whether `wanted` holds for it or for any statement within it.
    pub fn any(&self, wanted: &impl Fn(&Self) -> bool) -> bool {
        wanted(self) || self.body.iter().any(|inner| inner.any(wanted))
    }

    pub fn holds_assertion(&self) -> bool {
        self.any(&Self::holds_own_assertion)
    }

    /// Rust's `.expect("…")` only unwraps.
    pub fn holds_own_assertion(&self) -> bool {
        let unwraps = |at: usize| {
            self.tokens[at].is("expect")
                && at > 0
                && self.tokens[at - 1].is(".")
                && self.tokens.get(at + 2).is_some_and(|next| next.kind == TokenKind::Text)
        };
        self.tokens
            .iter()
            .enumerate()
            .any(|(at, token)| token.kind == TokenKind::Word && asserts(&token.text) && !unwraps(at))
    }
}
