//! A rough reading of source code that is the same for every language: tokens without layout and comments, grouped
//! into nested statements. It never fails and its depth is bounded, since the text is a stranger's. Pure.

mod language;
mod lexer;
mod parser;
mod shell;
mod statement;
mod token;

pub(super) use language::Language;
pub(super) use parser::parse;
pub(super) use statement::{Statement, asserts};
pub(super) use token::{Token, TokenKind};
