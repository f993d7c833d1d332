//! Places a hunk as `git apply` does: exactly, as near to its stated line as it can, clear of the hunks before
//! it, and at the file's start or end if its context says so. Pure.

use std::collections::BTreeMap;
use std::ops::Range;

use super::anchor::LinedText;
use super::edit::{Hunk, Tag, Tolerance};
use super::ladder::Level;

/// The lines that earlier hunks have taken.
#[derive(Default)]
pub(super) struct Taken {
    /// By first line: where each ends, and how many lines it adds.
    hunks: BTreeMap<usize, (usize, isize)>,
    growth: isize,
}

impl Taken {
    pub fn add(&mut self, lines: Range<usize>, hunk: &Hunk<'_>) {
        let growth = hunk.without(Tag::Removed).count() as isize - lines.len() as isize;
        self.hunks.insert(lines.start, (lines.end, growth));
        self.growth += growth;
    }

    /// An earlier hunk that shares some of these lines.
    fn overlap(&self, lines: Range<usize>) -> Option<Range<usize>> {
        let (&start, &(end, _)) = self.hunks.range(..lines.end).next_back()?;
        (end > lines.start).then_some(start..end)
    }

    /// Where a line stands once the earlier hunks are applied.
    fn patched_line(&self, line: usize) -> usize {
        let later: isize = self.hunks.range(line..).map(|(_, (_, growth))| growth).sum();
        line.saturating_add_signed(self.growth - later)
    }

    /// The reverse of `patched_line`. A line that a hunk wrote stands for that hunk's first.
    fn original_line(&self, patched: usize) -> usize {
        let mut growth = self.growth;
        for (&start, &(end, own)) in self.hunks.iter().rev() {
            if patched >= end.saturating_add_signed(growth) {
                break;
            }
            growth -= own;
            if patched >= start.saturating_add_signed(growth) {
                return start;
            }
        }
        patched.saturating_add_signed(-growth)
    }
}

/// Why git would not put a hunk at a line where it matches; `None` if it would.
pub(super) fn objection(
    text: &LinedText<'_>,
    hunk: &Hunk<'_>,
    lines: Range<usize>,
    taken: &Taken,
) -> Option<Tolerance> {
    let Some((old_start, _)) = hunk.starts else { return Some(Tolerance::Counts) };
    let reaches_end = lines.end == text.len();
    let ends_bare = reaches_end && !lines.is_empty() && !text.bytes.ends_with(b"\n");
    if old_start <= 1 && lines.start > 0 || !hunk.ends_in_context() && !reaches_end {
        Some(Tolerance::Context)
    } else if ends_bare != hunk.at_end {
        Some(Tolerance::Spacing)
    } else {
        taken.overlap(lines).map(|_| Tolerance::Overlap)
    }
}

/// Git's line for a hunk whose old side is `old`. Without any context, git's choice would be a guess.
pub(super) fn place(text: &LinedText<'_>, hunk: &Hunk<'_>, old: &[&[u8]], taken: &Taken) -> Option<usize> {
    let (old_start, new_start) = hunk.starts.filter(|_| hunk.tagged(Tag::Context).next().is_some())?;
    let accepts = |line: usize| objection(text, hunk, line..line + old.len(), taken).is_none();
    let fits = |&line: &usize| text.has_at(old, line, Level::Exact) && accepts(line);
    if old_start <= 1 {
        return Some(0).filter(fits);
    } else if !hunk.ends_in_context() || hunk.at_end {
        return text.len().checked_sub(old.len()).filter(fits);
    }
    let wanted = new_start.saturating_sub(1);
    let middle = taken.original_line(wanted).min(text.len());
    if fits(&middle) {
        return Some(middle);
    }
    let clash = |line: usize| taken.overlap(line..line + old.len());
    let mut after = text.exact_from(old, middle);
    while let Some(line) = after.filter(|&line| !accepts(line)) {
        after = text.exact_from(old, clash(line).map_or(line + 1, |hunk| hunk.end));
    }
    let mut before = text.exact_before(old, middle);
    while let Some(line) = before.filter(|&line| !accepts(line)) {
        before = text
            .exact_before(old, clash(line).map_or(line, |hunk| (hunk.start + 1).saturating_sub(old.len())));
    }
    // At equal distances git takes the later one.
    after.into_iter().chain(before).min_by_key(|&line| taken.patched_line(line).abs_diff(wanted))
}
