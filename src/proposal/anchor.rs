//! Finds where lines stand in a text, exactly or ever more loosely, and never by edit
//! distance. Each search is linear in the text. Pure.

use std::cell::OnceCell;
use std::ops::Range;

use memchr::memmem::{self, Finder};

use super::edit::Failure;
use super::indent::Reindent;
use super::ladder::{Level, fold, unfold};
use super::markers::margin;

/// How many twins are looked for and listed.
pub(super) const MOST_TWINS: usize = 20;

/// Every line folded, each between two line feeds.
struct Folded {
    text: Vec<u8>,
    starts: Vec<usize>,
}

pub(super) struct LinedText<'a> {
    pub bytes: &'a [u8],
    /// Where each line starts, and then where the text ends. The limit on a file's size keeps these within 32 bits.
    starts: Vec<u32>,
    folded: [OnceCell<Folded>; 4],
}

/// Lines to look for. The first may be the end of a line, and the last the start of one, unless marked whole.
pub(super) struct Needle<'n> {
    pub lines: &'n [&'n [u8]],
    pub whole_start: bool,
    pub whole_end: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Match {
    pub line: usize,
    /// Up to the last line's end, without that line end.
    pub bytes: Range<usize>,
}

fn between_feeds(lines: &[&[u8]]) -> Vec<u8> {
    [b"\n", &lines.join(&b'\n')[..], b"\n"].concat()
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl<'a> LinedText<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let feeds = || memchr::memchr_iter(b'\n', bytes);
        let mut starts = Vec::with_capacity(feeds().count() + 2);
        starts.extend(std::iter::once(0).chain(feeds().map(|at| at as u32 + 1)));
        starts.extend(Some(bytes.len() as u32).filter(|end| starts.last() != Some(end)));
        Self { bytes, starts, folded: Default::default() }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whole lines, with their line ends.
    pub fn span(&self, lines: Range<usize>) -> &'a [u8] {
        &self.bytes[self.start(lines.start)..self.start(lines.end)]
    }

    pub fn start(&self, line: usize) -> usize {
        self.starts[line] as usize
    }

    /// The line that holds this byte.
    pub fn line_at(&self, byte: usize) -> usize {
        self.starts.partition_point(|&start| start as usize <= byte) - 1
    }

    /// A line without its line feed.
    pub fn line(&self, index: usize) -> &'a [u8] {
        let line = self.span(index..index + 1);
        line.strip_suffix(b"\n").unwrap_or(line)
    }

    /// The line end in use at a line.
    pub fn line_end(&self, index: usize) -> Option<&'static [u8]> {
        line_end_near(self.bytes, self.start(index.min(self.len())))
    }

    fn folded(&self, level: Level) -> &Folded {
        self.folded[level as usize - 1].get_or_init(|| {
            let mut folded = Folded {
                text: Vec::with_capacity(self.bytes.len() + 2),
                starts: Vec::with_capacity(self.starts.len()),
            };
            for index in 0..=self.len() {
                folded.text.push(b'\n');
                folded.starts.push(folded.text.len());
                if index < self.len() {
                    folded.text.extend_from_slice(&fold(self.line(index), level));
                }
            }
            folded
        })
    }

    /// Whether these whole lines stand at `line`.
    pub fn has_at(&self, lines: &[&[u8]], line: usize, level: Level) -> bool {
        line + lines.len() <= self.len()
            && lines.iter().zip(line..).all(|(wanted, at)| fold(wanted, level) == fold(self.line(at), level))
            && (level < Level::Indentation || self.reindent(lines, line, 0).is_some())
    }

    /// The first line from `line` on at which exactly these whole lines stand. It needs no folded copy of the text.
    pub fn exact_from(&self, lines: &[&[u8]], line: usize) -> Option<usize> {
        let last = self.len().checked_sub(lines.len()).filter(|&last| last >= line)?;
        let stands = |&line: &usize| self.has_at(lines, line, Level::Exact);
        // The first line has no line feed before it, and the last may have none after it.
        let between = || {
            let from = self.start(line);
            memmem::find(&self.bytes[from..], &between_feeds(lines)).map(|at| self.line_at(from + at + 1))
        };
        Some(line).filter(stands).or_else(between).or_else(|| Some(last).filter(stands))
    }

    /// The last such line before `line`.
    pub fn exact_before(&self, lines: &[&[u8]], line: usize) -> Option<usize> {
        let last = self.len().checked_sub(lines.len())?.min(line.checked_sub(1)?);
        let stands = |&line: &usize| self.has_at(lines, line, Level::Exact);
        let between = || {
            memmem::rfind(self.span(0..last + lines.len()), &between_feeds(lines))
                .map(|at| self.line_at(at + 1))
        };
        Some(last).filter(stands).or_else(between).or_else(|| Some(0).filter(stands))
    }

    /// How the indentation of `lines` maps to the text's at `line`; `None` if their structure differs.
    pub fn reindent(&self, lines: &[&[u8]], line: usize, skip: usize) -> Option<Reindent> {
        Reindent::between(lines.iter().zip(line..).skip(skip).map(|(wanted, at)| (*wanted, self.line(at))))
    }

    /// The first `most` matches that start in these lines. With more than `MOST_TWINS` wanted, none overlap.
    pub fn find(
        &self,
        needle: &Needle<'_>,
        level: Level,
        within: Range<usize>,
        most: usize,
    ) -> Result<Vec<Match>, Failure> {
        let (Some(first), Some(last)) = (needle.lines.first(), needle.lines.last()) else {
            return Ok(Vec::new());
        };
        if level == Level::Exact && needle.whole_start && needle.whole_end {
            let step = if most > MOST_TWINS { needle.lines.len() } else { 1 };
            let next = |line: &usize| self.exact_from(needle.lines, line + step);
            let lines = std::iter::successors(self.exact_from(needle.lines, within.start), next);
            let found = |line: usize| {
                let last = line + needle.lines.len() - 1;
                Match { line, bytes: self.start(line)..self.start(last) + self.line(last).len() }
            };
            return Ok(lines.take_while(|line| within.contains(line)).take(most).map(found).collect());
        }
        // Space that folding takes off an end was a boundary, so nothing else may follow there.
        let whole_start = needle.whole_start || level >= Level::Indentation && !margin(first).is_empty();
        let whole_end =
            needle.whole_end || level >= Level::Spacing && last.trim_ascii_end().len() < last.len();
        let body = needle.lines.iter().map(|line| fold(line, level)).collect::<Vec<_>>().join(&b'\n');
        if level > Level::Exact && body.trim_ascii().is_empty() && !(whole_start && whole_end) {
            return Ok(Vec::new());
        }
        let edge = |whole: bool| if whole { &b"\n"[..] } else { b"" };
        let pattern = [edge(whole_start), &body, edge(whole_end)].concat();
        let (finder, Folded { text, starts }) = (Finder::new(&pattern), self.folded(level));
        let mut from = starts[within.start.min(self.len())] - usize::from(whole_start);
        // Near misses each cost the needle's length, which a text made of them could multiply without end.
        let mut patience = 8 * text.len() + (1 << 20);
        let mut matches = Vec::new();
        while matches.len() < most
            && let Some(found) = text.get(from..).and_then(|rest| finder.find(rest))
        {
            let start = from + found + usize::from(whole_start);
            let (end, line) = (start + body.len(), starts.partition_point(|&at| at <= start) - 1);
            if line >= within.end || line + needle.lines.len() > self.len() {
                break;
            }
            let splits_word = |at: usize| is_word(text[at - 1]) && is_word(text[at]);
            let (last_line, at_margin) = (line + needle.lines.len() - 1, start == starts[line]);
            let bytes = || {
                let first = if at_margin { 0 } else { unfold(self.line(line), level, start - starts[line])? };
                let last = if whole_end {
                    self.line(last_line).len()
                } else {
                    unfold(self.line(last_line), level, end - starts[last_line])?
                };
                Some(self.start(line) + first..self.start(last_line) + last)
            };
            let sound = !splits_word(start)
                && !splits_word(end)
                && (level < Level::Indentation
                    || self.reindent(needle.lines, line, usize::from(!at_margin)).is_some());
            let hit = sound.then(bytes).flatten().filter(|bytes| bytes.start <= bytes.end);
            from =
                if hit.is_some() && most > MOST_TWINS { end.max(from + found + 1) } else { from + found + 1 };
            let cost = pattern.len()
                + if level == Level::Unicode { self.span(line..last_line + 1).len() } else { 0 };
            patience = patience
                .checked_sub(cost)
                .ok_or_else(|| Failure::Ambiguous("the anchor nearly matches in too many places".into()))?;
            matches.extend(hit.map(|bytes| Match { line, bytes }));
        }
        Ok(matches)
    }
}

/// The line end that follows `at`, or else the one before it.
pub(super) fn line_end_near(text: &[u8], at: usize) -> Option<&'static [u8]> {
    let feed = memchr::memchr(b'\n', &text[at..])
        .map(|found| at + found)
        .or_else(|| memchr::memrchr(b'\n', &text[..at]))?;
    Some(if text[..feed].ends_with(b"\r") { b"\r\n" } else { b"\n" })
}

/// Lists twins by their indexes.
pub(super) fn ambiguous(lines: impl IntoIterator<Item = usize>) -> Failure {
    let numbers = crate::support::text::some(lines.into_iter().map(|line| line + 1));
    Failure::Ambiguous(format!(
        "the anchor matches at lines {numbers}; add lines around it until it matches once"
    ))
}
