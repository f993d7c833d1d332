//! Finds the tests inside a source file and its documentation, and puts those of another version in their place. Pure.

use std::ops::Range;

use super::code::{Language, Statement, TokenKind, asserts, parse};
use super::examples::{python_examples, rust_examples};
use super::roles::PLAIN_ASSERTIONS;

/// A source file, read for its tests.
pub(super) struct Mixed<'a> {
    text: &'a str,
    pub language: Language,
    pub regions: Vec<Region>,
    /// Whether it defines a function or a class outside its tests.
    pub offers_code: bool,
    owners: Vec<Owner>,
}

pub(super) struct Region {
    /// The names of the definitions around it, and for a doc test that of its subject too.
    owner: Vec<String>,
    span: Range<usize>,
    pub line: usize,
    pub content: RegionContent,
}

pub(super) enum RegionContent {
    Code(Vec<Statement>),
    /// A docstring or a doc comment with examples.
    Examples(String),
}

/// Where a region goes that a definition has lost.
struct Owner {
    path: Vec<String>,
    /// Its documentation, or the empty span where that would stand.
    documentation: Range<usize>,
    end: usize,
}

impl Region {
    pub fn name(&self) -> &str {
        match &self.content {
            RegionContent::Code(statements) => {
                statements.first().and_then(Statement::defines).unwrap_or_default()
            }
            RegionContent::Examples(_) => self.owner.last().map_or("", String::as_str),
        }
    }

    pub fn is_code(&self) -> bool {
        matches!(self.content, RegionContent::Code(_))
    }
}

/// Whether a statement can fail a test, by its words or by what it prints.
pub(super) fn judges(statement: &Statement) -> bool {
    let complains = |inner: &Statement| {
        inner.tokens.iter().any(|token| ["FAIL", "not ok"].iter().any(|word| token.text.contains(word)))
            || inner.starts_with(&["raise", "throw"]) && inner.has(&["AssertionError"])
    };
    statement.holds_assertion() || statement.any(&complains)
}

/// Whether it can fail a check that runs its file, as source that is merely loaded by one often can too.
pub(super) fn gives_verdict(statement: &Statement) -> bool {
    // A shell test looks at what a command prints for a fixed input.
    let is_probe =
        |word: &str| word.strip_prefix("$(").is_some_and(|rest| rest.contains(' ') && !rest.contains('$'));
    let decides = |inner: &Statement| {
        inner.has(&["exit", "Exit", "exitCode", "SystemExit", "raise", "throw"])
            || inner.starts_with(&PLAIN_ASSERTIONS)
            || inner.tokens.iter().any(|token| token.kind == TokenKind::Word && is_probe(&token.text))
    };
    judges(statement) || statement.any(&decides)
}

/// Whether a function is there to judge, in the sense of `verdict`. One that asserts and then goes on has a precondition.
pub(super) fn ends_in(function: &Statement, verdict: fn(&Statement) -> bool) -> bool {
    let gives_value = |inner: &Statement| {
        inner.starts_with(&["return"])
            && inner.tokens.iter().skip(1).any(|token| token.kind != TokenKind::Number)
    };
    let last = function.body.iter().rfind(|inner| !inner.starts_with(&["return", "print", "puts", "echo"]));
    verdict(last.unwrap_or(function)) && !function.any(&gives_value)
}

impl<'a> Mixed<'a> {
    /// `is_run` says that a check runs the file itself, so that its main part may be a test.
    pub fn read(text: &'a str, language: Language, is_run: bool) -> Self {
        let mut mixed = Self { text, language, regions: Vec::new(), offers_code: false, owners: Vec::new() };
        let may_hold_tests = ["test", "Test", "TEST", ">>>", "```", "assert", "expect", "describe", "it("]
            .iter()
            .any(|word| text.contains(word));
        let statements = if may_hold_tests || is_run { parse(text, language) } else { Vec::new() };
        mixed.scan(&statements, &[], 0..0, text.len(), is_run);
        mixed.regions.sort_by_key(|region| region.span.start);
        mixed
    }

    fn scan(
        &mut self,
        statements: &[Statement],
        path: &[String],
        mut documentation: Range<usize>,
        end: usize,
        is_run: bool,
    ) {
        let own_tests: Vec<_> = statements.iter().filter(|inner| self.is_test(inner, is_run)).collect();
        let mut rest = statements;
        while let Some((statement, later)) = rest.split_first() {
            let is_first = rest.len() == statements.len();
            let length = self
                .conditional_section(rest)
                .or_else(|| self.serves_tests(statement, statements, &own_tests, is_run).then_some(1));
            if let Some((section, later)) = length.map(|length| rest.split_at(length)) {
                let span =
                    statement.span.start..section.last().map_or(statement.span.end, |last| last.span.end);
                self.regions.push(Region {
                    owner: path.to_vec(),
                    span,
                    line: statement.line(),
                    content: RegionContent::Code(section.to_vec()),
                });
                rest = later;
                continue;
            }
            match &statement.tokens[..] {
                [text] if text.kind == TokenKind::Note || text.kind == TokenKind::Text && is_first => {
                    documentation = text.span.clone();
                    self.add_examples(path, &text.text, text.span.clone(), text.line);
                }
                _ => self.scan_definition(statement, path, is_run),
            }
            rest = later;
        }
        self.owners.push(Owner { path: path.to_vec(), documentation, end });
    }

    fn scan_definition(&mut self, statement: &Statement, path: &[String], is_run: bool) {
        let mut notes = statement
            .marks
            .iter()
            .flat_map(|mark| &mark.tokens)
            .filter(|token| token.kind == TokenKind::Note)
            .peekable();
        // Of a constant or a macro, the first words stand for the name.
        let unnamed =
            || statement.tokens.iter().take(3).map(|token| &*token.text).collect::<Vec<_>>().join(" ");
        let Some(name) = statement.defines().map(String::from).or(notes.peek().map(|_| unnamed())) else {
            return;
        };
        let holds_items = statement.holds_items();
        self.offers_code |=
            statement.has_block && (!holds_items || Statement::functions(&statement.body).is_empty());
        let path = [path, &[name]].concat();
        let start = match (self.language, statement.body.first()) {
            (Language::Python, Some(first)) => first.span.start,
            _ => statement.span.start,
        };
        let documentation = notes.peek().map_or(start..start, |note| note.span.clone());
        notes.for_each(|note| self.add_examples(&path, &note.text, note.span.clone(), note.line));
        let body =
            if holds_items { &statement.body[..] } else { &statement.body[..statement.body.len().min(1)] };
        let end = statement.span.end
            - usize::from(
                self.text[..statement.span.end].ends_with('}') && self.language != Language::Python,
            );
        let is_documentation =
            |first: &Statement| matches!(&first.tokens[..], [text] if text.kind == TokenKind::Text);
        let body = if holds_items || body.first().is_some_and(is_documentation) { body } else { &[] };
        // In Java, a program's main part lies in a class.
        self.scan(body, &path, documentation, end, is_run && self.language == Language::C);
    }

    fn add_examples(&mut self, owner: &[String], text: &str, span: Range<usize>, line: usize) {
        if !self.examples(text).is_empty() {
            self.regions.push(Region {
                owner: owner.to_vec(),
                span,
                line,
                content: RegionContent::Examples(text.into()),
            });
        }
    }

    fn examples(&self, text: &str) -> String {
        match self.language {
            Language::Rust => rust_examples(text),
            Language::Python => python_examples(text).concat(),
            _ => String::new(),
        }
    }

    fn is_test(&self, statement: &Statement, is_run: bool) -> bool {
        if matches!(self.language, Language::Rust | Language::Go) {
            return statement.marks.iter().any(Statement::marks_test);
        }
        let is_main = statement.defines().is_none_or(|name| name == "main")
            && (is_run || statement.has(&["__name__", "vitest"]));
        let name = statement.defines().unwrap_or_default().trim_start_matches('_');
        let is_helper = is_run && (asserts(name) || name.starts_with("check") || name.starts_with("verify"));
        let is_self_test = is_run
            && self.language == Language::Shell
            && statement.any(&|line| {
                line.starts_with(&["[", "[[", "test"]) && gives_verdict(line) && !line.has(&["exit"])
            });
        statement.is_declared_test()
            || statement.is_test() && (is_run || judges(statement))
            || is_main && if is_run { gives_verdict(statement) } else { judges(statement) }
            || statement.defines().is_none() && statement.any(&Statement::is_declared_test)
            || is_helper && judges(statement)
            || is_run && !statement.holds_items() && ends_in(statement, Statement::holds_assertion)
            || is_self_test
    }

    /// Whether it is a test, a fixture, a table that only tests read, or what starts the tests.
    fn serves_tests(
        &self,
        statement: &Statement,
        all: &[Statement],
        tests: &[&Statement],
        is_run: bool,
    ) -> bool {
        if self.is_test(statement, is_run)
            || statement.starts_with(&["if"]) && statement.any(&|inner| inner.has(&["testmod"]))
        {
            return true;
        }
        if tests.is_empty() || all.len() > 300 || matches!(self.language, Language::Rust | Language::Go) {
            return false;
        }
        let is_fixture = statement.marks.iter().any(|mark| mark.has(&["fixture"]));
        let names_test = |inner: &Statement| {
            inner.has(&["unittest"])
                || tests.iter().filter_map(|test| test.defines()).any(|name| inner.has(&[name]))
        };
        let starts_tests =
            statement.starts_with(&["if"]) && statement.has_block && statement.any(&names_test);
        let table = statement
            .tokens
            .iter()
            .take_while(|token| !token.is_any(&["=", "["]))
            .last()
            .filter(|_| statement.has(&["="]));
        let is_table = table.is_some_and(|name| {
            let reads = |inner: &Statement| inner.has(&[&name.text]);
            let goes_through = |inner: &Statement| {
                inner.marks.iter().any(reads) || reads(inner) && inner.has(&["for", "forEach", "each"])
            };
            let is_source = |other: &&Statement| {
                !tests.iter().any(|test| test.span == other.span) && other.span != statement.span
            };
            let is_named = ["case", "test", "example", "expected"]
                .iter()
                .any(|word| name.text.to_lowercase().contains(word));
            statement.tokens.iter().any(|token| token.in_list)
                && (is_named || tests.iter().any(|test| test.any(&goes_through)))
                && !all
                    .iter()
                    .filter(|other| other.defines().is_some())
                    .filter(is_source)
                    .any(|other| other.any(&reads))
        });
        is_fixture || starts_tests || is_table
    }

    /// How many statements C's `#ifdef` spans, if they start with one that is there for tests.
    fn conditional_section(&self, statements: &[Statement]) -> Option<usize> {
        let is_directive = |statement: &Statement, words: &[&str]| {
            statement.starts_with(&["#"]) && statement.tokens.get(1).is_some_and(|word| word.is_any(words))
        };
        let first = statements
            .first()
            .filter(|first| self.language == Language::C && is_directive(first, &["if", "ifdef"]))?;
        let is_named =
            first.tokens.iter().any(|token| token.text.contains("TEST") || token.text.contains("SELF_CHECK"));
        let mut depth = 0;
        let closes = |statement: &Statement| {
            depth += i32::from(is_directive(statement, &["if", "ifdef", "ifndef"]))
                - i32::from(is_directive(statement, &["endif"]));
            depth == 0 || depth == 1 && is_directive(statement, &["else"])
        };
        let section = &statements[..=statements.iter().take(2000).position(closes)?];
        let is_program =
            || section.iter().any(|inner| inner.defines() == Some("main")) && section.iter().any(judges);
        (is_named || is_program()).then_some(section.len())
    }

    /// Whether any of its tests holds an assertion.
    pub fn asserts(&self) -> bool {
        self.regions.iter().any(|region| match &region.content {
            RegionContent::Code(statements) => statements.iter().any(Statement::holds_assertion),
            RegionContent::Examples(_) => true,
        })
    }

    pub fn without_tests(&self) -> String {
        let (mut text, mut done) = (String::new(), 0);
        for region in &self.regions {
            text += self.text.get(done..region.span.start).unwrap_or_default();
            done = done.max(region.span.end);
        }
        text + &self.text[done..]
    }

    /// The names of its tests, and of the subjects of its examples.
    pub fn test_names(&self) -> Vec<String> {
        fn collect(statements: &[Statement], names: &mut Vec<String>) {
            for statement in statements {
                let is_single = statement.is_test() && !statement.body.iter().any(Statement::is_test);
                names.extend(statement.defines().filter(|_| is_single).map(String::from));
                collect(&statement.body, names);
            }
        }
        let mut names = Vec::new();
        for region in &self.regions {
            match &region.content {
                RegionContent::Code(statements) => collect(statements, &mut names),
                RegionContent::Examples(_) => names.extend(region.owner.last().cloned()),
            }
        }
        names
    }

    /// This file with the tests of `old` in place of its own. `None` if they are the same.
    pub fn with_tests_of(&self, old: &Mixed<'_>) -> Option<String> {
        let same_place = |one: &Region, other: &Region| {
            one.owner == other.owner && one.is_code() == other.is_code() && one.name() == other.name()
        };
        let mut unpaired: Vec<_> = self.regions.iter().collect();
        let mut edits: Vec<(Range<usize>, String)> = Vec::new();
        for region in &old.regions {
            let text = &old.text[region.span.clone()];
            let indent = old.text[..region.span.start]
                .rsplit('\n')
                .next()
                .filter(|start| start.trim().is_empty())
                .unwrap_or_default();
            if let Some(at) = unpaired.iter().position(|other| same_place(region, other)) {
                let other = unpaired.remove(at);
                let is_same = match (&region.content, &other.content) {
                    (RegionContent::Examples(before), RegionContent::Examples(after)) => {
                        self.examples(before) == self.examples(after)
                    }
                    _ => *text == self.text[other.span.clone()],
                };
                edits.extend((!is_same).then(|| (other.span.clone(), text.into())));
            } else if let Some(owner) = self.owners.iter().find(|owner| owner.path == region.owner) {
                // A renamed test gives its place to the old one, which may have to stand before what starts it.
                let stand_in = unpaired.iter().find(|other| other.owner == region.owner && other.is_code());
                edits.push(match stand_in {
                    _ if !region.is_code() && !owner.documentation.is_empty() => {
                        (owner.documentation.clone(), text.into())
                    }
                    _ if !region.is_code() => (owner.documentation.clone(), format!("{text}\n{indent}")),
                    Some(other) => (other.span.start..other.span.start, format!("{text}\n{indent}")),
                    None => (owner.end..owner.end, format!("\n{indent}{text}\n")),
                });
            }
        }
        // New examples can alter no other test, and their docstring may be all that a function holds.
        edits.extend(
            unpaired
                .iter()
                .filter(|region| region.is_code())
                .map(|region| (region.span.clone(), String::new())),
        );
        edits.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut text, mut done) = (String::new(), 0);
        for (span, replacement) in &edits {
            text += self.text.get(done..span.start).unwrap_or_default();
            text += replacement;
            done = done.max(span.end);
        }
        (!edits.is_empty()).then(|| text + &self.text[done..])
    }
}
