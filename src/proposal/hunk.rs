//! Reads one hunk of a unified diff, and finds where it ends even when its counts are wrong. Pure.

use super::edit::{Hunk, HunkLine, Tag};
use super::markers::{is_fence, starts_commit};
use super::refusals::malformed;
use crate::support::error::Result;

#[derive(Default)]
pub(super) struct HunkHeader<'a> {
    pub stated: Option<usize>,
    starts: Option<(usize, usize)>,
    pub counts: Option<(usize, usize)>,
    pub heading: Option<&'a [u8]>,
}

/// Reads `@@ -1,2 +3,4 @@ heading`, `@@ ... @@`, `@@ heading` and `@@`.
pub(super) fn header(line: &[u8]) -> HunkHeader<'_> {
    let rest = line[2..].trim_ascii();
    let (inside, after) = memchr::memmem::find(rest, b"@@")
        .map_or((rest, &b""[..]), |at| (rest[..at].trim_ascii(), rest[at + 2..].trim_ascii()));
    let range = |word: &str, sign| {
        let word = word.strip_prefix(sign)?;
        let (start, count) = word.split_once(',').unwrap_or((word, "1"));
        Some((start.parse::<u32>().ok()? as usize, count.parse::<u32>().ok()? as usize))
    };
    let mut words = str::from_utf8(inside).unwrap_or_default().split_whitespace();
    let (old, new) =
        (words.next().and_then(|word| range(word, '-')), words.next().and_then(|word| range(word, '+')));
    let placeholder = inside.starts_with(b"-")
        || inside.iter().all(|byte| b". ".contains(byte))
        || inside == "…".as_bytes();
    HunkHeader {
        stated: old.map(|(start, count)| if count == 0 { start } else { start.saturating_sub(1) }),
        starts: old.zip(new).map(|(old, new)| (old.0, new.0)),
        counts: old.zip(new).map(|(old, new)| (old.1, new.1)),
        heading: Some(if placeholder { after } else { inside }).filter(|heading| !heading.is_empty()),
    }
}

/// Adds a line of a hunk. One without a sign is context that lost its space.
pub(super) fn push<'a>(lines: &mut Vec<HunkLine<'a>>, line: &'a [u8]) {
    let (tag, text) = match line {
        [b'\\', b' ', ..] => return lines.last_mut().into_iter().for_each(|last| last.bare = true),
        [b'+', text @ ..] => (Tag::Added, text),
        [b'-', text @ ..] => (Tag::Removed, text),
        [b' ', text @ ..] | text => (Tag::Context, text),
    };
    lines.push(HunkLine { tag, text, bare: false });
}

fn is_signed(line: &[u8]) -> bool {
    matches!(line, [b' ' | b'+' | b'-', ..] | [b'\\', b' ', ..])
}

fn is_change(line: &[u8]) -> bool {
    matches!(line, [b'+' | b'-', ..])
}

/// Whether no hunk can go on at the first of these lines.
fn is_boundary(rest: &[&[u8]]) -> bool {
    match rest {
        [] => true,
        [old, new, after @ ..] if old.starts_with(b"--- ") && new.starts_with(b"+++ ") => {
            after.iter().take(3).find(|line| !line.is_empty()).is_some_and(|line| line.starts_with(b"@@"))
        }
        [line, ..] => {
            is_fence(line)
                || [&b"@@"[..], b"diff ", b"Index: "].iter().any(|start| line.starts_with(start))
                || starts_commit(line)
        }
    }
}

/// Where the diff lies, and how it ends.
pub(super) struct Setting {
    pub fenced: bool,
    pub from_git: bool,
    pub final_newline: bool,
}

/// Reads the hunk whose header is at `start`, and gives the index after it.
pub(super) fn read<'a>(lines: &[&'a [u8]], start: usize, setting: &Setting) -> Result<(Hunk<'a>, usize)> {
    let HunkHeader { stated, starts, counts, heading } = header(lines[start]);
    let rest = &lines[start + 1..];
    let exact = counts
        .and_then(|counts| by_counts(rest, counts))
        .filter(|&length| ends_here(&rest[length..], setting));
    let length = exact.unwrap_or_else(|| by_shape(rest, setting));
    let mut hunk = Hunk {
        stated,
        starts: starts.filter(|_| exact.is_some()),
        headings: heading.into_iter().collect(),
        lines: Vec::with_capacity(length),
        ..Hunk::default()
    };
    rest[..length].iter().for_each(|line| push(&mut hunk.lines, line));
    if hunk.lines.is_empty() {
        return Err(malformed(start, "the hunk has no lines; is the diff cut short?"));
    }
    if exact.is_none()
        && rest[length..].iter().all(|line| line.is_empty())
        && is_cut_short(&hunk, counts, setting)
    {
        return Err(malformed(start, "the diff ends in the middle of this hunk; it is cut short"));
    }
    hunk.at_end = hunk.lines.iter().any(|line| line.bare && line.tag != Tag::Added);
    if hunk.without(Tag::Added).next().is_none()
        && counts.is_some_and(|(old, _)| old > 0)
        && stated != Some(0)
    {
        // The number was meant for context lines that are not there.
        hunk.stated = None;
    }
    Ok((hunk, start + 1 + length))
}

/// Counts that are too large are common, so a diff counts as cut short only on a second sign.
fn is_cut_short(hunk: &Hunk<'_>, counts: Option<(usize, usize)>, setting: &Setting) -> bool {
    let Some((old, new)) = counts else { return setting.fenced };
    let missing = |count: usize, other| count.saturating_sub(hunk.without(other).count());
    let (old, new) = (missing(old, Tag::Added), missing(new, Tag::Removed));
    let last = hunk.lines.last().map(|line| line.tag);
    old + new > 0
        && (setting.fenced
            || setting.from_git && (old != new || last != Some(Tag::Context))
            || !setting.final_newline && last != Some(Tag::Context)
            || last == Some(Tag::Removed) && new > old)
}

/// How many lines the counts cover, if they fit.
fn by_counts(rest: &[&[u8]], (mut old, mut new): (usize, usize)) -> Option<usize> {
    for (at, line) in rest.iter().enumerate() {
        let (takes_old, takes_new) = match line {
            [b'\\', b' ', ..] => (0, 0),
            _ if old + new == 0 => return Some(at),
            // Counts that are too large may happen to cover the next file's names, but not its first hunk as well.
            [b'-', ..] if is_boundary(&rest[at..]) && (old, new) != (1, 1) => return None,
            [b'-', ..] if is_boundary(&rest[at..]) && names_a_file(rest[at + 1]) => return None,
            [b'-', ..] => (1, 0),
            [b'+', ..] => (0, 1),
            [b' ', ..] | [] => (1, 1),
            _ => return None,
        };
        (old, new) = (old.checked_sub(takes_old)?, new.checked_sub(takes_new)?);
    }
    (old + new == 0).then_some(rest.len())
}

fn names_a_file(line: &[u8]) -> bool {
    line.starts_with(b"+++ b/") || line.starts_with(b"+++ /dev/null")
}

/// Whether what follows the counted lines is plainly no part of the hunk.
fn ends_here(after: &[&[u8]], setting: &Setting) -> bool {
    let signature = matches!(after, [b"-- " | b"--", next, ..] if setting.from_git && next.first().is_some_and(|byte| !b" +-".contains(byte)));
    signature || !after[..by_shape(after, setting)].iter().any(|line| is_change(line))
}

/// How many lines look like part of a hunk.
fn by_shape(rest: &[&[u8]], setting: &Setting) -> usize {
    let (mut at, mut end) = (0, 0);
    while !is_boundary(&rest[at..]) {
        if is_signed(rest[at]) {
            at += 1;
            end = at;
            continue;
        }
        // A gap of blank lines, or of context without its space, is bridged only if the hunk goes on after it.
        let stretch = |from: usize, test: &dyn Fn(&[u8]) -> bool| {
            (from..).take_while(|&at| !is_boundary(&rest[at..]) && test(rest[at])).count()
        };
        let gap = stretch(at, &|line| !is_signed(line));
        let next = &rest[at + gap..at + gap + stretch(at + gap, &is_signed)];
        let (blank, worded) = (
            rest[at..at + gap].iter().any(|line| line.is_empty()),
            rest[at..at + gap].iter().any(|line| !line.is_empty()),
        );
        let bullet = |line: &&[u8]| {
            matches!(line, [b'-', b' ', first, ..] if !first.is_ascii_whitespace())
                || matches!(*line, b"---" | b"--" | b"-- ")
        };
        let list = next.first().is_some_and(bullet)
            && next.iter().all(|line| bullet(line) || line.starts_with(b" "));
        let prose = !setting.fenced
            && (list || worded && (blank || setting.from_git) && !next.iter().any(|line| is_change(line)));
        if next.is_empty() || prose {
            break;
        }
        at += gap;
    }
    end
}
