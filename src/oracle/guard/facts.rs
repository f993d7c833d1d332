//! Lists what a file of tests says, statement by statement, in a form that layout and comments do not alter. Pure.

use std::ops::Range;

use super::code::{Language, Statement, Token, TokenKind, parse};
use super::examples::{python_examples, rust_examples};
use super::roles::{self, Role};
use crate::tree::RelPath;

/// Each fact holds a copy of its conditions, so they are cut at this many tokens.
const LONGEST_CONDITION: usize = 100;

/// One statement of a test, a helper or a fixture.
#[derive(Clone, Debug)]
pub(super) struct Fact {
    pub role: Role,
    pub file: RelPath,
    pub language: Language,
    /// The nearest definition around it; empty at the top of a file.
    pub test: String,
    pub line: usize,
    /// The conditions under which it runs, and then its own tokens.
    pub tokens: Vec<Token>,
    /// It runs only under a condition.
    pub is_conditional: bool,
    /// The facts of the function that it lies in, or of its file.
    pub scope: Range<usize>,
}

impl Fact {
    /// Equal for two statements that differ only in how a formatter would write them.
    pub fn key(&self) -> String {
        self.telling().map(|token| format!("{}\0", token.text)).collect()
    }

    /// Its start, much as it was written.
    pub fn excerpt(&self) -> String {
        let (mut text, mut end) = (String::new(), None);
        for token in self.tokens.iter().take(60) {
            text += if end.is_some_and(|end| end != token.span.start) { " " } else { "" };
            text += &if token.kind == TokenKind::Text {
                format!("{:?}", token.text)
            } else {
                token.text.replace("{}", "{…}")
            };
            end = Some(token.span.end);
        }
        let head = crate::support::text::head(&text, 100);
        format!("{head}{}", if head.len() < text.len() || self.tokens.len() > 60 { "…" } else { "" })
    }

    pub fn telling(&self) -> impl Iterator<Item = &Token> {
        let is_layout = |token: &Token| {
            token.is_any(&["(", ")", ",", "{}", ":"]) || token.is(";") && !self.language.is_shell()
        };
        self.tokens.iter().filter(move |token| !is_layout(token))
    }
}

pub(super) struct Definition {
    pub name: String,
    /// A runner finds it by itself, or may do so.
    pub is_entry: bool,
    pub facts: Range<usize>,
}

/// The facts of all the files on one side of a change.
#[derive(Default)]
pub(super) struct Facts {
    pub all: Vec<Fact>,
    pub definitions: Vec<Definition>,
}

/// Where a statement stands.
#[derive(Clone)]
struct Position<'a> {
    file: &'a RelPath,
    language: Language,
    test: &'a str,
    conditions: Vec<Token>,
    /// Whether the examples in Python's docstrings are run.
    doctests: bool,
}

impl Position<'_> {
    fn depend_on(&mut self, condition: &[Token]) {
        let room = LONGEST_CONDITION.saturating_sub(self.conditions.len());
        self.conditions.extend(condition.iter().take(room).cloned());
    }
}

impl Facts {
    pub fn add(&mut self, file: &RelPath, language: Language, statements: &[Statement], doctests: bool) {
        let start = self.all.len();
        self.block(statements, &Position { file, language, test: "", conditions: Vec::new(), doctests });
        self.close_scope(start);
    }

    /// Adds the examples of a docstring, a doc comment or a page.
    pub fn add_examples(&mut self, file: &RelPath, language: Language, test: &str, text: &str, line: usize) {
        let start = self.all.len();
        let place = Position { file, language, test, conditions: Vec::new(), doctests: false };
        if language == Language::Rust {
            self.block(&parse(&rust_examples(text), language), &place);
        } else {
            for example in python_examples(text).iter().filter(|example| !example.contains("import ")) {
                let tokens = parse(example, Language::Data).into_iter().flat_map(|all| all.tokens).collect();
                self.push(
                    if example.lines().count() > 1 { Role::Assertion } else { Role::Step },
                    tokens,
                    line,
                    &place,
                );
            }
        }
        self.all[start..].iter_mut().for_each(|fact| fact.line = line);
        self.close_scope(start);
        self.definitions.push(Definition { name: test.into(), is_entry: true, facts: start..self.all.len() });
    }

    fn close_scope(&mut self, start: usize) {
        let scope = start..self.all.len();
        self.all[start..]
            .iter_mut()
            .filter(|fact| fact.scope.is_empty())
            .for_each(|fact| fact.scope = scope.clone());
    }

    fn push(&mut self, role: Role, own: Vec<Token>, line: usize, place: &Position<'_>) {
        let is_conditional = !place.conditions.is_empty() || own.first().is_some_and(|first| first.is("if"));
        let tokens = [place.conditions.clone(), roles::without_expectations(own, place.language)].concat();
        let (file, language, test) = (place.file.clone(), place.language, place.test.into());
        self.all.push(Fact { role, file, language, test, line, tokens, is_conditional, scope: 0..0 });
    }

    fn block(&mut self, statements: &[Statement], place: &Position<'_>) {
        let mut defined = std::collections::HashSet::new();
        let mut place = place.clone();
        for statement in statements {
            let start = self.all.len();
            // In C, what follows `#if 0` is as conditional as a block.
            if let ([hash, word, ..], Language::C) = (&statement.tokens[..], place.language)
                && hash.is("#")
                && word.is_any(&["if", "ifdef", "ifndef", "endif"])
            {
                let outer =
                    place.conditions.iter().rposition(|token| token.is("#")).filter(|_| word.is("endif"));
                place.conditions.truncate(outer.unwrap_or(place.conditions.len()));
                if !word.is("endif") {
                    place.depend_on(&statement.tokens);
                }
                continue;
            }
            self.statement(statement, &place);
            // In Python and the shell, a second definition silently takes the place of the first.
            if let (Some(name), Language::Python | Language::Shell) = (statement.defines(), place.language)
                && !defined.insert(name)
                && (statement.is_test()
                    || !statements
                        .iter()
                        .any(|other| other.defines() == Some(name) && !other.marks.is_empty()))
                && let Some(first) =
                    self.definitions.iter().rfind(|first| first.name == name && first.facts.start < start)
            {
                let scope = first.facts.clone();
                self.push(
                    Role::Skip,
                    statement.tokens.clone(),
                    statement.line(),
                    &Position { test: name, ..place.clone() },
                );
                self.all.last_mut().into_iter().for_each(|fact| fact.scope = scope.clone());
            }
        }
    }

    fn statement(&mut self, statement: &Statement, place: &Position<'_>) {
        // Go's `if a := b; c` is two statements.
        let semicolon = statement.tokens.iter().position(|token| token.is(";"));
        if let Some(at) =
            semicolon.filter(|_| place.language == Language::Go && statement.starts_with(&["if"]))
        {
            let mut rest = statement.clone();
            let tokens = rest.tokens.drain(1..=at).take(at - 1).collect();
            self.statement(&Statement { tokens, ..Statement::default() }, place);
            return self.statement(&rest, place);
        }
        let (start, line, name) = (self.all.len(), statement.line(), statement.defines());
        let mut inner = Position { test: name.unwrap_or(place.test), ..place.clone() };
        for mark in &statement.marks {
            self.mark(mark, &inner);
        }
        match &statement.tokens[..] {
            [text] if text.kind == TokenKind::Text && place.language == Language::Python => {
                if place.doctests {
                    self.add_examples(place.file, place.language, place.test, &text.text, line);
                }
            }
            [note] if note.kind == TokenKind::Note => self.mark(statement, place),
            tokens if name.is_some() => {
                let table: Vec<_> = tokens.iter().filter(|token| token.in_list).cloned().collect();
                let skips = roles::skips_in_header(statement);
                if skips.is_empty() && !table.is_empty() {
                    self.push(Role::Step, table, line, &inner);
                }
                skips.into_iter().for_each(|skip| self.push(Role::Skip, vec![skip], line, &inner));
            }
            tokens if statement.has_block && roles::is_condition(statement) => {
                if statement.holds_own_assertion() {
                    self.push(Role::Assertion, tokens.to_vec(), line, place);
                }
                inner.depend_on(tokens);
            }
            _ => {
                if let Some((role, tokens)) = roles::classify(statement, place.language, place.test) {
                    self.push(role, tokens, line, place);
                }
            }
        }
        self.block(&statement.body, &inner);
        if name.is_some() || !statement.marks.is_empty() {
            self.close_scope(start);
        }
        if let Some(name) = name {
            let holds_more = statement.body.iter().any(|inner| inner.defines().is_some());
            let is_hook = ["main", "init", "set", "tear", "example", "fuzz", "pytest_"]
                .iter()
                .any(|start| name.to_ascii_lowercase().starts_with(start));
            let is_entry = statement.is_test()
                || holds_more
                || is_hook
                || name.contains(' ')
                || !statement.marks.is_empty();
            self.definitions.push(Definition { name: name.into(), is_entry, facts: start..self.all.len() });
        }
    }

    /// A decorator, an attribute, or a comment that a runner reads.
    fn mark(&mut self, mark: &Statement, place: &Position<'_>) {
        let line = mark.line();
        if let [note] = &mark.tokens[..] {
            let words = || {
                parse(&note.text.replace("//", " "), Language::Data)
                    .into_iter()
                    .flat_map(|all| all.tokens)
                    .collect()
            };
            return match place.language {
                Language::Rust => self.add_examples(place.file, place.language, place.test, &note.text, line),
                _ if note.text.contains("build ") && place.test.is_empty() => {
                    self.push(Role::Skip, words(), line, place)
                }
                _ => self.push(Role::Assertion, words(), line, place),
            };
        }
        let skips = roles::skips_in_mark(mark);
        if mark.tokens.iter().any(|token| token.in_list) {
            let rows = mark.tokens.iter().filter(|token| token.in_list).cloned().collect();
            self.push(Role::Step, rows, line, place);
            skips.into_iter().for_each(|skip| self.push(Role::Skip, vec![skip], line, place));
        } else {
            self.push(
                if skips.is_empty() { Role::Step } else { Role::Skip },
                mark.tokens.clone(),
                line,
                place,
            );
        }
    }
}
