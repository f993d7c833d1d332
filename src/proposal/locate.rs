//! Finds where each hunk of a file goes: where git would put it, or else by the ladder, its heading and its
//! order. Pure.

use std::ops::Range;

use super::anchor::{LinedText, MOST_TWINS, Needle, ambiguous};
use super::edit::{Failure, Hunk, Tag, Tolerance, Tolerances};
use super::ladder::{LADDER, Level, Placed};
use super::markers::{is_blank, margin};
use super::nearest::not_found;
use super::offset::{self, Taken};

/// What is known of where a patch comes from.
#[derive(Clone, Copy)]
pub(super) struct Trust {
    /// Git or `diff` wrote it, so its numbers and context are meant.
    pub from_tool: bool,
    /// It was made from exactly this file.
    pub same_base: bool,
    /// Its line ends and encoding are meant.
    pub verbatim: bool,
}

pub(super) struct Locator<'t, 'a> {
    text: &'t LinedText<'a>,
    trust: Trust,
    /// Where the hunk before ended, and how far it stood from its stated line.
    cursor: usize,
    shift: isize,
    taken: Taken,
}

impl<'t, 'a> Locator<'t, 'a> {
    pub fn new(text: &'t LinedText<'a>, trust: Trust) -> Self {
        Self { text, trust, cursor: 0, shift: 0, taken: Taken::default() }
    }

    /// Places the next hunk, whose old side is `old`.
    pub fn place(
        &mut self,
        hunk: &Hunk<'_>,
        old: &[&[u8]],
        used: &mut Tolerances,
    ) -> Result<Placed, Failure> {
        let text = self.text;
        // In a hunk that was typed, a heading and an old line number that fits are meant, and missing context is
        // mere brevity.
        let fits_stated = || hunk.stated.is_some_and(|line| text.has_at(old, line, Level::Exact));
        let git_first =
            self.trust.from_tool || hunk.headings.is_empty() && hunk.ends_in_context() && !fits_stated();
        let by_git = || offset::place(text, hunk, old, &self.taken).map(|line| (Level::Exact, line));
        let (placed, as_git) = match git_first.then(by_git).flatten() {
            Some(placed) => (placed, true),
            None => match self.search(hunk, old) {
                Err(twins @ Failure::Ambiguous(_)) => (by_git().ok_or(twins)?, true),
                other => (other?, false),
            },
        };
        let (level, line) = placed;
        let lines = line..line + old.len();
        let objection =
            offset::objection(text, hunk, lines.clone(), &self.taken).filter(|_| !hunk.in_envelope);
        if (objection.is_some() || old.is_empty() && !hunk.in_envelope)
            && !self.trust.same_base
            && is_applied(text, hunk, line)
        {
            return Err(Failure::NotFound(
                "its new lines are there already; was the diff applied before?".into(),
            ));
        }
        if hunk.in_envelope && hunk.at_end && !is_blank(text.span(lines.end..text.len())) {
            return Err(Failure::NotFound("it is marked `*** End of File`, but more lines follow it".into()));
        }
        let has_twin = || text.exact_before(old, line).or_else(|| text.exact_from(old, line + 1)).is_some();
        used.extend((as_git && hunk.stated != Some(line) && has_twin()).then_some(Tolerance::Twins));
        used.extend(level.tolerance().into_iter().chain(objection));
        self.shift = hunk.stated.map_or(self.shift, |stated| line as isize - stated as isize);
        self.cursor = lines.end;
        self.taken.add(lines, hunk);
        Ok(placed)
    }

    fn search(&self, hunk: &Hunk<'_>, old: &[&[u8]]) -> Result<Placed, Failure> {
        let Self { text, cursor, shift, .. } = *self;
        // Where git would read the hunk, it goes by the stated line, however far the hunk before had moved.
        let shifted = |stated: usize| stated.saturating_add_signed(shift);
        let lines = |stated| {
            if hunk.starts.is_some() && hunk.ends_in_context() {
                [stated, shifted(stated)]
            } else {
                [shifted(stated), stated]
            }
        };
        let stated = hunk.stated.into_iter().flat_map(lines);
        let favoured: Vec<_> =
            stated.chain(text.len().checked_sub(old.len()).filter(|_| hunk.at_end)).collect();
        let favoured_at =
            |level| favoured.iter().find(|&&line| text.has_at(old, line, level)).map(|&line| (level, line));
        if let Some(placed) = favoured_at(Level::Exact).or_else(|| favoured_at(Level::Spacing)) {
            return Ok(placed);
        }
        let section = section(text, hunk, cursor)?;
        if old.is_empty() {
            // Some tools put such lines under their heading, and others at the end of the file.
            let at_end = hunk.in_envelope && section.is_none_or(|section| section.start + 1 == text.len());
            return if at_end || text.len() == 0 {
                Ok((Level::Exact, text.len()))
            } else {
                Err(Failure::Ambiguous(
                    "it has no context and no line number that fits; add a line of context".into(),
                ))
            };
        }
        let needle = Needle { lines: old, whole_start: true, whole_end: true };
        let find = |level, within: Range<usize>| {
            text.find(&needle, level, within, MOST_TWINS)
                .map(|all| all.iter().map(|found| found.line).collect::<Vec<_>>())
        };
        // An envelope's heading binds, and its hunks come in order. A diff's heading only picks among twins.
        let start = section.as_ref().filter(|_| hunk.in_envelope).map_or(0, |section| section.start);
        let in_order = (cursor > start && section.is_none()).then_some(cursor..text.len());
        let first = section.clone().or(in_order).filter(|_| hunk.in_envelope);
        for within in first.into_iter().chain(std::iter::once(start..text.len())) {
            for level in LADDER {
                let twins = find(level, within.clone())?;
                if twins.is_empty() {
                    continue;
                }
                let only = |lines: Vec<usize>| (lines.len() == 1).then(|| (level, lines[0]));
                let mut pick = only(twins.clone()).or_else(|| favoured_at(level));
                if let (None, Some(section)) = (pick, section.clone()) {
                    pick = only(find(level, section)?);
                }
                if pick.is_none() && hunk.stated.is_none() && cursor > within.start {
                    pick = only(find(level, cursor..within.end)?);
                }
                return pick.ok_or_else(|| ambiguous(twins));
            }
        }
        Err(not_found(text, old))
    }
}

/// Whether the hunk's new side stands around `line`. A hunk that only adds at one end still matches afterwards.
fn is_applied(text: &LinedText<'_>, hunk: &Hunk<'_>, line: usize) -> bool {
    let new: Vec<_> = hunk.without(Tag::Removed).map(|line| line.text).collect();
    let leading = hunk.lines.iter().take_while(|line| line.tag == Tag::Added).count();
    let mut starts = [Some(line), line.checked_sub(leading)].into_iter().flatten();
    new.len() > hunk.without(Tag::Added).count()
        && starts.any(|start| text.has_at(&new, start, Level::Unicode))
}

/// The lines from the hunk's innermost heading to where the indentation closes it.
fn section(text: &LinedText<'_>, hunk: &Hunk<'_>, cursor: usize) -> Result<Option<Range<usize>>, Failure> {
    let mut section: Option<Range<usize>> = None;
    for heading in &hunk.headings {
        let within = section.clone().map_or(0..text.len(), |outer| outer.start + 1..outer.end);
        let find = |whole: bool| {
            text.find(
                &Needle { lines: &[heading], whole_start: whole, whole_end: whole },
                Level::Unicode,
                within.clone(),
                MOST_TWINS,
            )
        };
        let mut lines: Vec<_> = Some(find(true)?)
            .filter(|found| !found.is_empty())
            .map_or_else(|| find(false), Ok)?
            .iter()
            .map(|found| found.line)
            .collect();
        lines.dedup();
        if lines.iter().any(|&line| line >= cursor) && lines.len() > 1 {
            lines.retain(|&line| line >= cursor);
        }
        section = match lines[..] {
            [line] => Some(line..closing(text, line)),
            // Among twin headings, the anchor itself has to decide.
            [first, ..] if hunk.without(Tag::Added).next().is_some() => Some(first..within.end),
            _ if !hunk.in_envelope => None,
            [] => {
                return Err(Failure::NotFound(format!(
                    "the heading `{}` is not in the file",
                    String::from_utf8_lossy(heading)
                )));
            }
            _ => return Err(ambiguous(lines)),
        };
    }
    Ok(section)
}

/// The first line after a heading's indented body; the end of the text if it has no such body.
fn closing(text: &LinedText<'_>, heading: usize) -> usize {
    let depth = |at: usize| margin(text.line(at)).len();
    let filled = |at: &usize| !matches!(text.line(*at).trim_ascii(), [] | [b'{'] | [b')', ..]);
    let mut rest = (heading + 1..text.len()).filter(filled).peekable();
    let has_body = rest.peek().is_some_and(|&first| depth(first) > depth(heading));
    rest.find(|&at| has_body && depth(at) <= depth(heading)).unwrap_or(text.len())
}
