//! Splits a shell script into words and operators. The words that open and close a block become braces.

use super::language::Language;
use super::token::{Token, TokenKind, Tokens, line_length, unescaped};

const OPERATORS: [&str; 14] =
    ["&&", "||", ";;", "<<<", "<<-", "<<", ">>", ">&", ";", "|", "&", "<", ">", "("];

pub(super) fn tokens(source: &str, language: Language) -> Vec<Token> {
    let (mut tokens, mut at, mut here_ends) = (Tokens::new(source), 0, None::<String>);
    while let Some(first) = source[at..].chars().next() {
        let rest = &source[at..];
        let operator = OPERATORS.into_iter().chain([")"]).find(|operator| rest.starts_with(operator));
        at += if let Some(end) = here_ends.take_if(|_| first == '\n') {
            let length: usize =
                rest.split_inclusive('\n').skip(1).take_while(|line| line.trim() != end).map(str::len).sum();
            tokens.push(TokenKind::Text, &rest[1..=length], at..at + length + 1);
            1 + length + line_length(&rest[1 + length..])
        } else if first.is_whitespace() || first == '\u{feff}' {
            tokens.after_break |= first == '\n';
            first.len_utf8()
        } else if rest.starts_with("\\\n") {
            2
        } else if first == '#' {
            line_length(rest)
        } else if let Some(operator) = operator {
            tokens.push(TokenKind::Sign, operator, at..at + operator.len());
            operator.len()
        } else {
            let (text, length) = word(rest);
            if tokens.all.last().is_some_and(|last| last.is_any(&["<<", "<<-"])) {
                here_ends = Some(text.clone());
            }
            let starts_command =
                tokens.after_break || tokens.all.last().is_none_or(|last| last.kind == TokenKind::Sign);
            let parts: &[&str] = match &rest[..length] {
                _ if language == Language::Recipe => &[],
                "{" => &["{"],
                _ if !starts_command => &[],
                "then" | "do" => &["{"],
                "fi" | "done" | "}" => &["}"],
                "else" => &["}", "else", "{"],
                "elif" => &["}", "elif"],
                _ => &[],
            };
            if parts == ["{"] && tokens.all.last().is_some_and(|last| last.is(";")) {
                tokens.all.pop();
            }
            for part in parts {
                tokens.push(
                    if part.len() == 1 { TokenKind::Sign } else { TokenKind::Word },
                    *part,
                    at..at + length,
                );
            }
            if parts.is_empty() {
                let is_brace = matches!(&*text, "{" | "}" | ";" | "(" | ")");
                tokens.push(if is_brace { TokenKind::Text } else { TokenKind::Word }, text, at..at + length);
            }
            length
        };
    }
    tokens.all
}

/// A word without its quotes, and its length with them. `$(…)` stays in one piece.
fn word(rest: &str) -> (String, usize) {
    let (mut text, mut at, mut depth, mut quoted) = (String::new(), 0, 0_usize, false);
    let mut outer = Vec::new();
    while let Some(character) = rest[at..].chars().next() {
        let after = &rest[at + character.len_utf8()..];
        at += character.len_utf8();
        match character {
            '\\' => {
                let escaped = after.chars().next();
                text.extend(escaped.filter(|escaped| *escaped != '\n'));
                at += escaped.map_or(0, char::len_utf8);
            }
            '\'' | '`' if !quoted => {
                let end = if character == '`' { unescaped(after, "`") } else { after.find('\'') };
                text += &after[..end.unwrap_or(after.len())];
                at += end.map_or(after.len(), |end| end + 1);
            }
            '"' => quoted = !quoted,
            '(' if text.ends_with(['$', '=']) && !quoted || text.ends_with('$') || depth > 0 && !quoted => {
                outer.push(std::mem::take(&mut quoted));
                depth += 1;
                text.push('(');
            }
            ')' if depth > 0 && !quoted => {
                quoted = outer.pop().unwrap_or_default();
                depth -= 1;
                text.push(')');
            }
            _ if depth == 0 && !quoted && (character.is_whitespace() || ";|&<>()".contains(character)) => {
                return (text, at - character.len_utf8());
            }
            _ => text.push(character),
        }
    }
    (text, at)
}
