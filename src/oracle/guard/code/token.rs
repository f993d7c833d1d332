//! The smallest part of a program.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TokenKind {
    Word,
    Number,
    /// A string, without its quotes.
    Text,
    Sign,
    /// A comment that a test runner reads: a doc test, an example's output, a build tag.
    Note,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub kind: TokenKind,
    pub text: String,
    pub span: Range<usize>,
    pub line: usize,
    pub column: usize,
    pub starts_line: bool,
    /// It stands in a list, a table or a record that is written out.
    pub in_list: bool,
}

impl Token {
    /// Whether it is this word or sign.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::Sign) && self.text == text
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }
}

/// Collects the tokens of a text, and knows where each lies.
pub(super) struct Tokens<'a> {
    source: &'a str,
    pub all: Vec<Token>,
    /// How far lines are counted, which line that is, and where it starts.
    counted: usize,
    line: usize,
    line_start: usize,
    /// A line has ended since the last token.
    pub after_break: bool,
}

impl<'a> Tokens<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, all: Vec::new(), counted: 0, line: 1, line_start: 0, after_break: true }
    }

    pub fn push(&mut self, kind: TokenKind, text: impl Into<String>, span: Range<usize>) {
        for at in memchr::memchr_iter(b'\n', &self.source.as_bytes()[self.counted..span.start]) {
            (self.line, self.line_start) = (self.line + 1, self.counted + at + 1);
        }
        self.counted = span.start;
        let (line, column) = (self.line, span.start - self.line_start);
        let starts_line = std::mem::take(&mut self.after_break);
        self.all.push(Token { kind, text: text.into(), span, line, column, starts_line, in_list: false });
    }
}

/// The length of the first line, without its line feed.
pub(super) fn line_length(text: &str) -> usize {
    text.find('\n').unwrap_or(text.len())
}

/// How far into `text` the first `close` lies that no backslash escapes.
pub(super) fn unescaped(text: &str, close: &str) -> Option<usize> {
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        if text[at..].starts_with(close) {
            return Some(at);
        } else if character == '\\' {
            characters.next();
        }
    }
    None
}
