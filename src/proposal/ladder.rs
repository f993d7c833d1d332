//! The levels of the anchoring ladder, and how a line looks on each. Pure.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::edit::Tolerance;
use super::markers::margin;

/// What a match may overlook. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Exact = 1,
    /// Line ends and trailing space.
    Spacing,
    Indentation,
    /// Typographic punctuation, and composed or decomposed accents.
    Unicode,
}

impl Level {
    pub fn tolerance(self) -> Option<Tolerance> {
        match self {
            Self::Exact => None,
            Self::Spacing => Some(Tolerance::Spacing),
            Self::Indentation => Some(Tolerance::Indentation),
            Self::Unicode => Some(Tolerance::Unicode),
        }
    }
}

/// Where an edit applied: the level of the ladder, and the line's index.
pub(super) type Placed = (Level, usize);

pub(super) const LADDER: [Level; 4] = [Level::Exact, Level::Spacing, Level::Indentation, Level::Unicode];

fn plain(c: char) -> char {
    match c {
        '\u{2018}'..='\u{201b}' | '\u{2032}' => '\'',
        '\u{201c}'..='\u{201f}' | '\u{2033}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => ' ',
        c => c,
    }
}

pub(super) fn fold_unicode(text: &str) -> String {
    text.nfd().map(plain).collect::<String>().replace('…', "...")
}

/// A line, without its line feed, as this level compares it.
pub(super) fn fold(line: &[u8], level: Level) -> Cow<'_, [u8]> {
    let trimmed = line[margin(line).len()..].trim_ascii_end();
    match level {
        Level::Exact => Cow::Borrowed(line),
        Level::Spacing => Cow::Borrowed(line.trim_ascii_end()),
        Level::Unicode if !line.is_ascii() => str::from_utf8(trimmed)
            .map_or(Cow::Borrowed(trimmed), |text| Cow::Owned(fold_unicode(text).into_bytes())),
        _ => Cow::Borrowed(trimmed),
    }
}

/// The column of `line` that a column of its folded form stands for; `None` inside a letter.
pub(super) fn unfold(line: &[u8], level: Level, column: usize) -> Option<usize> {
    let skipped = if level >= Level::Indentation { margin(line).len() } else { 0 };
    let text =
        str::from_utf8(&line[skipped..]).ok().filter(|text| level == Level::Unicode && !text.is_ascii());
    let Some(text) = text else { return Some(skipped + column) };
    let (mut folded, mut previous) = (0, 0);
    let starts = text.char_indices().filter(|(at, c)| *at == 0 || !is_combining_mark(*c)).map(|(at, _)| at);
    starts.chain([text.len()]).find_map(|at| {
        folded += fold_unicode(&text[std::mem::replace(&mut previous, at)..at]).len();
        (folded >= column).then_some((folded == column).then_some(skipped + at))
    })?
}
