//! Carries an edit's indentation over to the file's, from the lines on which the two matched. Pure.

use std::collections::BTreeMap;

use super::edit::Failure;
use super::markers::{is_blank, lines, margin};

/// The columns that a tab counts for, where only the order of depths matters.
const TAB: usize = 4;

fn width(margin: &[u8]) -> usize {
    margin.iter().map(|&byte| if byte == b'\t' { TAB } else { 1 }).sum()
}

/// For each depth of the edit, the file's margin.
pub(super) struct Reindent {
    margins: BTreeMap<usize, Vec<u8>>,
}

impl Reindent {
    /// From pairs of an edit's line and the file's. `None` unless deeper in one means deeper in the other, since
    /// in some languages that is the program's structure.
    pub fn between<'a>(pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Option<Self> {
        let mut margins = BTreeMap::new();
        for (edit, file) in pairs.filter(|(edit, _)| !edit.trim_ascii().is_empty()) {
            let known = margins.entry(width(margin(edit))).or_insert_with(|| margin(file).to_vec());
            if width(known) != width(margin(file)) {
                return None;
            }
        }
        margins.values().map(|margin| width(margin)).is_sorted_by(|a, b| a < b).then_some(Self { margins })
    }

    /// Sees whether `new`, which replaces `old`, is indented like `old` or already like the file. In the second
    /// case nothing is to be moved.
    pub fn for_edit(self, old: &[&[u8]], new: &[&[u8]]) -> Result<Self, Failure> {
        let [old, new] =
            [old, new].map(|side| side.iter().copied().filter(|line| !is_blank(line)).collect::<Vec<_>>());
        let same = |(old, new): &(&&[u8], &&[u8])| old.trim_ascii_end() == new.trim_ascii_end();
        let head = old.iter().zip(&new).take_while(same).count();
        let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(same).count();
        let ([was, ..], [is, ..]) = (&old[head..old.len() - tail], &new[head..new.len() - tail]) else {
            return Ok(self);
        };
        let (was, is) = (margin(was), margin(is));
        let is_the_files = was != is && self.margins.get(&width(was)).is_some_and(|own| own == is);
        if !is_the_files || head > 0 && self.margins.contains_key(&width(is)) {
            return Ok(self);
        }
        let only_moves =
            old.iter().map(|line| line.trim_ascii()).eq(new.iter().map(|line| line.trim_ascii()));
        if head + tail > 0 || only_moves {
            let problem = "the anchor is indented unlike the file, and the new text may follow either; give the file's own indentation";
            return Err(Failure::Ambiguous(problem.into()));
        }
        Ok(Self { margins: BTreeMap::new() })
    }

    /// Whether the edit is indented like the file, but for lines that have no margin at all. That is what a first
    /// line looks like when it was copied from its first letter on.
    fn lost_only_first(&self) -> bool {
        self.margins.len() > 1
            && self.margins.contains_key(&0)
            && self.margins.iter().all(|(&depth, own)| (depth == 0) != (depth == width(own)))
    }

    /// Gives new lines the file's indentation. `file` shows its habits where the matched lines do not.
    pub fn apply(&self, lines: &[&[u8]], file: &[u8]) -> Result<Vec<Vec<u8>>, Failure> {
        let depths =
            lines.iter().filter(|line| !line.trim_ascii().is_empty()).map(|line| width(margin(line)));
        let mut depths: Vec<_> = depths.chain(self.margins.keys().copied()).collect();
        depths.sort_unstable();
        // One column is the alignment of a comment, and no level.
        let step =
            depths.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 1).min().unwrap_or(TAB);
        let shown = self.margins.values().map(Vec::as_slice).find(|margin| !margin.is_empty());
        let tabs = shown
            .or_else(|| self::lines(file).map(margin).find(|margin| !margin.is_empty()))
            .is_some_and(|margin| margin[0] == b'\t');
        // How many of the file's columns stand for how many of the edit's.
        let scale = match (self.margins.first_key_value(), self.margins.last_key_value()) {
            (Some((low, outer)), Some((high, inner))) if low < high => {
                (width(inner) - width(outer), high - low)
            }
            _ if tabs => (TAB, step),
            _ => (1, 1),
        };
        lines.iter().map(|line| self.line(line, scale, tabs)).collect()
    }

    fn line(&self, line: &[u8], (columns, per): (usize, usize), tabs: bool) -> Result<Vec<u8>, Failure> {
        let (depth, text) = (width(margin(line)), &line[margin(line).len()..]);
        let nearest = self.margins.range(..=depth).next_back().or(self.margins.first_key_value());
        let Some((&known, margin)) = nearest.filter(|_| !text.trim_ascii().is_empty()) else {
            return Ok(line.to_vec());
        };
        if self.lost_only_first() && depth != known && depth >= width(&self.margins[&0]) {
            return Ok(line.to_vec());
        }
        let scaled = |difference: usize| if difference == 1 { 1 } else { difference * columns / per };
        let fill = |columns: usize| {
            if tabs {
                [b"\t".repeat(columns / TAB), b" ".repeat(columns % TAB)].concat()
            } else {
                b" ".repeat(columns)
            }
        };
        let margin = if depth >= known {
            [margin.clone(), fill(scaled(depth - known).min(4096))].concat()
        } else {
            let too_shallow = || {
                Failure::Error(
                    "the new text cannot be indented to fit; give the file's own indentation".into(),
                )
            };
            fill(width(margin).checked_sub(scaled(known - depth)).ok_or_else(too_shallow)?)
        };
        Ok([&margin, text].concat())
    }
}

/// What an exact match means if it starts inside a line's indentation, and so left some of it out.
pub(super) enum Shortfall {
    /// The replacement's later lines have their full indentation, or there are none.
    Literal,
    /// The whole edit is indented too little, or its replacement alone is right.
    WholeLines,
    Unclear,
}

/// `missing` is the part of the line's margin before the match.
pub(super) fn shortfall(missing: &[u8], search: &[u8], replace: &[u8]) -> Shortfall {
    let (own, full) = (width(margin(search)), width(missing) + width(margin(search)));
    let mut new = lines(replace);
    let Some(first) = new.next() else {
        return if search.ends_with(b"\n") { Shortfall::WholeLines } else { Shortfall::Literal };
    };
    if search.trim_ascii() == replace.trim_ascii() {
        return Shortfall::Literal;
    } else if width(margin(first)) == full && !is_blank(first) {
        return Shortfall::WholeLines;
    }
    // A second line that matched exactly shows that the edit knows the file's indentation.
    if lines(search).skip(1).any(|line| !is_blank(line)) {
        return Shortfall::Literal;
    }
    let later: Vec<_> = new.collect();
    let is_shallow = |line: &[u8], than: usize| !is_blank(line) && width(margin(line)) < than;
    let opens_body = matches!(first.trim_ascii_end(), [.., b':' | b'{' | b'(' | b'[']);
    if opens_body
        && later.first().is_some_and(|second| is_shallow(second, full + 1) && !is_shallow(second, own + 1))
    {
        return Shortfall::WholeLines;
    }
    let Some(shallow) = later.iter().position(|line| is_shallow(line, full)) else {
        return Shortfall::Literal;
    };
    let leaves_body = shallow > 0 && is_blank(later[shallow - 1])
        || !opens_body && matches!(later[shallow].trim_ascii(), [b'}' | b')' | b']', ..]);
    if own > 0 && !is_shallow(later[shallow], own) {
        Shortfall::WholeLines
    } else if leaves_body || own == 0 && !margin(later[shallow]).is_empty() && !opens_body {
        Shortfall::Literal
    } else {
        Shortfall::Unclear
    }
}
