//! Splits the text of any language but the shell's into tokens.

use super::language::Language;
use super::token::{Token, TokenKind, Tokens, line_length, unescaped};

const LONG_SIGNS: [&str; 15] =
    ["===", "!==", "==", "!=", "<=", ">=", "=>", "->", ":=", "::", "&&", "||", "++", "--", "+="];
/// A quote that is not closed within this many bytes of its line is an apostrophe.
const LONGEST_LINE: usize = 10_000;

pub(super) fn tokens(source: &str, language: Language) -> Vec<Token> {
    let mut tokens = Tokens::new(source);
    let mut at = if source.starts_with('\u{feff}') { 3 } else { 0 };
    while let Some(first) = source[at..].chars().next() {
        let rest = &source[at..];
        let length = if first.is_whitespace() {
            tokens.after_break |= first == '\n';
            first.len_utf8()
        } else if rest.starts_with("\\\n") || rest.starts_with("\\\r\n") {
            line_length(rest) + 1
        } else if let Some(length) = comment(rest, language) {
            if is_note(&rest[..length], language) {
                tokens.push(TokenKind::Note, &rest[..length], at..at + length);
            }
            length
        } else if let Some((text, length)) = string(rest, language, tokens.all.last()) {
            tokens.push(
                TokenKind::Text,
                text.replace("\\'", "'").replace("\\\"", "\"").replace("\r\n", "\n"),
                at..at + length,
            );
            length
        } else {
            let (kind, length) = word_or_sign(rest, first);
            // Formatters drop the `u` before a string of Python's.
            if !rest.starts_with("u\"") && !rest.starts_with("u'") {
                tokens.push(kind, &rest[..length], at..at + length);
            }
            length
        };
        at += length;
    }
    tokens.all
}

fn word_or_sign(rest: &str, first: char) -> (TokenKind, usize) {
    let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let length = rest.find(|c| !in_word(c)).unwrap_or(rest.len());
    if first.is_ascii_digit() {
        (TokenKind::Number, length)
    } else if length > 0 {
        (TokenKind::Word, length)
    } else {
        (
            TokenKind::Sign,
            LONG_SIGNS
                .iter()
                .find(|sign| rest.starts_with(**sign))
                .map_or(first.len_utf8(), |sign| sign.len()),
        )
    }
}

/// The length of the comment that `rest` starts with. The lines of a comment that may be a note count as one.
fn comment(rest: &str, language: Language) -> Option<usize> {
    if !language.has_slash_comments() {
        return (rest.starts_with('#') && language != Language::Data).then(|| line_length(rest));
    }
    if let Some(inner) = rest.strip_prefix("/*") {
        return Some(inner.find("*/").map_or(rest.len(), |end| end + 4));
    }
    let mut length = line_length(rest.strip_prefix("//")?) + 2;
    let lead = ["///", "//!"].into_iter().find(|lead| rest.starts_with(lead));
    if let Some(lead) = lead.or(is_example_output(&rest[..length]).then_some("//")) {
        while let Some(next) =
            rest.get(length + 1..).filter(|next| next.trim_start_matches([' ', '\t']).starts_with(lead))
        {
            length += 1 + line_length(next);
        }
    }
    Some(length)
}

fn is_example_output(comment: &str) -> bool {
    let words = comment.trim_start_matches(['/', ' ']).to_ascii_lowercase();
    words.starts_with("output:") || words.starts_with("unordered output:")
}

fn is_note(comment: &str, language: Language) -> bool {
    match language {
        Language::Rust => ["///", "//!", "/**", "/*!"].iter().any(|lead| comment.starts_with(lead)),
        Language::Go => {
            comment.starts_with("//go:build")
                || comment.starts_with("// +build")
                || is_example_output(comment)
        }
        _ => false,
    }
}

/// The content and the whole length of the string that `rest` starts with.
fn string<'a>(rest: &'a str, language: Language, before: Option<&Token>) -> Option<(&'a str, usize)> {
    if language == Language::Rust && rest.starts_with('r') {
        let hashes = rest[1..].bytes().take_while(|byte| *byte == b'#').count();
        let inner = rest[1 + hashes..].strip_prefix('"')?;
        let end = inner.find(&format!("\"{}", "#".repeat(hashes))).unwrap_or(inner.len());
        return Some((&inner[..end], rest.len().min(end + 3 + 2 * hashes)));
    }
    let starts_pattern = matches!(language, Language::JavaScript | Language::Perl | Language::Ruby)
        && before.is_some_and(|token| token.is_any(&["(", ",", "=", ":", "[", "!", "&&", "||", "~", "qr"]));
    let quote = ["\"\"\"", "'''", "\"", "'", "`", "/"].into_iter().find(|quote| rest.starts_with(quote))?;
    let inner = &rest[quote.len()..];
    let end = match quote {
        "/" if !starts_pattern => return None,
        // A lifetime has no closing quote.
        "'" if language == Language::Rust
            && !inner.starts_with('\\')
            && inner.chars().nth(1) != Some('\'') =>
        {
            return None;
        }
        "`" if language == Language::Go => inner.find('`').unwrap_or(inner.len()),
        "`" | "\"\"\"" | "'''" if language == Language::Data => return None,
        "`" | "\"\"\"" | "'''" => unescaped(inner, quote).unwrap_or(inner.len()),
        "\"" if language == Language::Rust => unescaped(inner, quote).unwrap_or(inner.len()),
        _ => {
            let line = inner.char_indices().find(|(at, c)| {
                *c == '\n'
                    || *at > LONGEST_LINE
                    || inner[*at..].starts_with(quote) && !is_escaped(&inner[..*at])
            });
            line.filter(|(at, _)| inner[*at..].starts_with(quote))?.0
        }
    };
    Some((&inner[..end], rest.len().min(end + 2 * quote.len())))
}

fn is_escaped(before: &str) -> bool {
    before.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}
