//! Groups tokens into statements, and nests those by their braces or their indentation.

use std::collections::VecDeque;

use super::language::Language;
use super::statement::{CONTROL, Statement};
use super::token::{Token, TokenKind};
use super::{lexer, shell};

/// Blocks that lie deeper are read as part of their statement.
const DEEPEST: usize = 64;

pub(crate) fn parse(source: &str, language: Language) -> Vec<Statement> {
    let tokens =
        if language.is_shell() { shell::tokens(source, language) } else { lexer::tokens(source, language) };
    if language == Language::Data {
        return vec![Statement { tokens, span: 0..source.len(), ..Statement::default() }];
    }
    let statements = CodeParser { tokens: tokens.into(), language, end: 0 }.block(0);
    if language.is_indented() { nest(&mut statements.into(), None, 0) } else { with_marks(statements) }
}

struct CodeParser {
    tokens: VecDeque<Token>,
    language: Language,
    /// Where the last token that was taken ends.
    end: usize,
}

impl CodeParser {
    fn take(&mut self) -> Option<Token> {
        self.tokens.pop_front().inspect(|token| self.end = token.span.end)
    }

    /// The statements up to the brace that closes this block.
    fn block(&mut self, depth: usize) -> Vec<Statement> {
        let mut statements = Vec::new();
        while let Some(next) = self.tokens.front() {
            let closes = next.is("}");
            if closes || next.is_any(&[";", ";;"]) || next.is("&&") && self.language == Language::Recipe {
                self.take();
                if closes && depth > 0 {
                    break;
                }
            } else {
                statements.push(self.statement(depth));
            }
        }
        statements
    }

    fn statement(&mut self, depth: usize) -> Statement {
        let start = self.tokens.front().map_or(0, |token| token.span.start);
        let mut statement = Statement::default();
        // For each bracket that is open, whether it is that of a list.
        let (mut open, mut lists) = (Vec::new(), 0);
        while let Some(mut token) = self.take() {
            if token.is("{")
                && lists == 0
                && depth < DEEPEST
                && self.opens_block(&statement, &token, !open.is_empty())
            {
                statement.body.extend(with_marks(self.block(depth + 1)));
                statement.has_block = true;
                token.text = "{}".into();
            } else if token.kind == TokenKind::Sign
                && !self.language.is_shell()
                && token.is_any(&["(", "[", "{"])
            {
                let indexes = |last: &Token| {
                    last.span.end == token.span.start
                        && (last.kind == TokenKind::Word || last.is_any(&[")", "]", "#"]))
                };
                let is_list = token.is("{") || token.is("[") && !statement.tokens.last().is_some_and(indexes);
                open.push(is_list);
                lists += usize::from(is_list);
            } else if token.kind == TokenKind::Sign && token.is_any(&[")", "]", "}"]) {
                lists -= usize::from(open.pop() == Some(true));
            }
            token.in_list = lists > 0;
            statement.tokens.push(token);
            if open.is_empty() && self.ends(&statement) {
                break;
            }
        }
        if self.language != Language::Recipe && self.tokens.front().is_some_and(|next| next.is(";")) {
            self.take();
        }
        statement.span = start..self.end;
        statement
    }

    /// Whether this brace holds statements, and not data.
    fn opens_block(&self, statement: &Statement, brace: &Token, in_parentheses: bool) -> bool {
        let (Some(first), Some(last)) = (statement.tokens.first(), statement.tokens.last()) else {
            return !self.language.is_indented();
        };
        match self.language {
            Language::Python | Language::Ruby => false,
            Language::Shell => true,
            Language::Go => {
                !last.is_any(&["struct", "interface", ",", "(", "="])
                    && (last.span.end < brace.span.start || last.is(")"))
            }
            _ if last.is_any(&[")", "=>", "->", "|", "||", "sub", "else"]) => true,
            _ if in_parentheses || last.is_any(&["::", "=", "const", "let", "var", "import", ","]) => false,
            _ => {
                first.is_any(&CONTROL)
                    || !statement.tokens.iter().rev().take(50).any(|token| token.is_any(&["=", "return"]))
            }
        }
    }

    fn ends(&self, statement: &Statement) -> bool {
        let (Some(first), Some(last)) = (statement.tokens.first(), statement.tokens.last()) else {
            return false;
        };
        let Some(next) = self.tokens.front() else { return true };
        let language = self.language;
        if language == Language::Recipe {
            return next.starts_line || next.is("&&");
        }
        if last.kind == TokenKind::Note || next.is_any(&["}", ";;"]) {
            return true;
        }
        if next.is(";") {
            return language != Language::Go || !first.is_any(&CONTROL) || last.is("{}");
        }
        if language == Language::Shell {
            return next.starts_line && !last.is_any(&["&&", "||", "|"]) && !next.is("{")
                || last.is("{}") && next.kind == TokenKind::Word;
        }
        if language.is_indented() {
            let opens = last.is(":") && (first.is_any(&CONTROL) || first.is_any(&["def", "class", "async"]));
            return opens || next.starts_line && !last.is(",") && !next.is(".");
        }
        if first.is("#") {
            return if language == Language::Rust { last.is("]") } else { next.starts_line };
        }
        if first.is("@") && language != Language::Perl {
            return !last.is_any(&["@", "."]) && !next.is_any(&["(", "."]);
        }
        if last.is("{}") {
            return next.kind == TokenKind::Word && !next.is_any(&["from", "as"])
                || next.starts_line && !next.is_any(&[".", "?"]);
        }
        let dangles = last.kind == TokenKind::Sign && !last.is_any(&[")", "]", "}", "++", "--"]);
        let goes_on = next.kind == TokenKind::Sign && !next.is_any(&["(", "[", "@", "*", "!"]);
        let awaits_body = first.is_any(&CONTROL) && !statement.has_block && language != Language::Go;
        next.starts_line && !language.needs_semicolons() && !dangles && !goes_on && !awaits_body
    }
}

/// Gives each statement the later ones that are indented further.
fn nest(statements: &mut VecDeque<Statement>, beyond: Option<usize>, depth: usize) -> Vec<Statement> {
    let column = |statement: &Statement| statement.tokens.first().map(|token| token.column);
    let mut nested = Vec::new();
    while statements.front().is_some_and(|next| column(next) > beyond)
        && let Some(mut statement) = statements.pop_front()
    {
        let shares_line =
            statements.front().and_then(|next| next.tokens.first()).is_some_and(|next| !next.starts_line);
        let opens = !shares_line || statement.tokens.last().is_some_and(|last| last.is(":"));
        if opens && depth < DEEPEST {
            statement.body = nest(statements, column(&statement), depth + 1);
        }
        if let Some(last) = statement.body.last() {
            (statement.has_block, statement.span.end) = (true, last.span.end);
        }
        nested.push(statement);
    }
    with_marks(nested)
}

/// Gives decorators, attributes and doc comments to the statement that they stand before.
fn with_marks(statements: Vec<Statement>) -> Vec<Statement> {
    let (mut marked, mut marks) = (Vec::new(), Vec::<Statement>::new());
    for mut statement in statements {
        if statement.is_mark() {
            marks.push(statement);
        } else {
            statement.span.start = marks.first().map_or(statement.span.start, |mark| mark.span.start);
            statement.marks = std::mem::take(&mut marks);
            marked.push(statement);
        }
    }
    marked.extend(marks);
    marked
}
