//! Small text helpers for what people read and write. Pure.

use std::borrow::Cow;
use std::fmt::{Display, Write};

/// Shows terminal escapes and other control characters as text. Tabs and line feeds stay.
pub(crate) fn visible(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let _ = match c {
            '\n' | '\t' => out.write_char(c),
            c if c.is_control() => write!(out, "\\x{:02x}", c as u32),
            c if reorders => write!(out, "{}", c.escape_unicode()),
            c => out.write_char(c),
        };
    }
    out
}

/// The first `count` characters.
pub(crate) fn head(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(at, _)| &text[..at])
}

/// The last `count` characters; `count` is at least one.
pub(crate) fn tail(text: &str, count: usize) -> &str {
    text.char_indices().rev().nth(count.saturating_sub(1)).map_or(text, |(at, _)| &text[at..])
}

/// The first ten items, and how many more there are.
pub(crate) fn some<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(10).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// "1 file", "2 files".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The known name that a mistyped one most resembles.
pub(crate) fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    known.into_iter().max_by(|a, b| strsim::jaro_winkler(typed, a).total_cmp(&strsim::jaro_winkler(typed, b)))
}

/// A word that a shell reads back unchanged.
pub(crate) fn quote(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(Cow::Borrowed("''"))
}

/// Reads UTF-16 code units; `None` if they are no valid text.
pub(crate) fn from_utf16(bytes: &[u8], big_endian: bool) -> Option<String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>().ok()?;
    rest.is_empty().then_some(text)
}

/// An input file as editors and shells save it: marked UTF-16 becomes UTF-8, and a byte order mark goes.
pub(crate) fn decode_input(bytes: &[u8]) -> Cow<'_, [u8]> {
    let utf16 = match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => return Cow::Borrowed(rest),
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, false),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, true),
        _ => None,
    };
    utf16.map_or(Cow::Borrowed(bytes), |text| Cow::Owned(text.into_bytes()))
}

/// Completes a sentence about an input that could not be understood, if its encoding is the likely cause.
pub(crate) fn wrong_encoding(bytes: &[u8]) -> Option<&'static str> {
    bytes.contains(&0).then_some("holds NUL bytes, as UTF-16 without a byte order mark does")
}

/// The name that a value has in JSON.
pub(crate) fn word(value: &impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(String::from)).unwrap_or_default()
}
