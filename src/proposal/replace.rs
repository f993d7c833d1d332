//! Applies one search and replacement to a text. Pure.

use std::ops::Range;

use memchr::memmem::Finder;

use super::anchor::{LADDER, Level, MOST_TWINS, Match, Needle, Text, ambiguous, line_end_near};
use super::edit::{Failure, Replace};
use super::encoding::BOM;
use super::nearest::not_found;

/// Where an edit applied: the level of the ladder, and the line's index.
pub(super) type Placed = (Level, usize);

type Splice = (Range<usize>, Vec<u8>);

pub(super) fn apply(text: &[u8], edit: &Replace) -> Result<(Vec<u8>, Placed), Failure> {
    let search = edit.search.strip_prefix(BOM).unwrap_or(&edit.search);
    if search.is_empty() {
        return Err(Failure::Error("`search` is empty; use write_file to write a whole file".into()));
    }
    let exact = if edit.by_lines { None } else { exactly(text, search, edit)? };
    let (splices, placed) = exact.map_or_else(|| by_ladder(&Text::new(text), search, edit), Ok)?;
    let (mut new, mut done) = (Vec::with_capacity(text.len() + edit.replace.len()), 0);
    for (range, bytes) in splices {
        if new.len() > 1 << 30 {
            return Err(Failure::Error("the result is over the limit of 1 GiB for an edited file".into()));
        }
        new.extend_from_slice(&text[done..range.start.max(done)]);
        new.extend_from_slice(&bytes);
        done = range.end.max(done);
    }
    new.extend_from_slice(&text[done..]);
    Ok((new, placed))
}

fn with_line_end(text: &[u8], line_end: Option<&[u8]>) -> Vec<u8> {
    let Some(line_end) = line_end else { return text.to_vec() };
    let pieces =
        text.split_inclusive(|&byte| byte == b'\n').flat_map(|line| match line.strip_suffix(b"\n") {
            Some(line) => [line.strip_suffix(b"\r").unwrap_or(line), line_end],
            None => [line, b""],
        });
    pieces.collect::<Vec<_>>().concat()
}

/// The bytes as they stand, anywhere in a line.
fn exactly(text: &[u8], search: &[u8], edit: &Replace) -> Result<Option<(Vec<Splice>, Placed)>, Failure> {
    let finder = Finder::new(search);
    let line_of = |at: usize| memchr::memchr_iter(b'\n', &text[..at]).count();
    let step = if edit.all { search.len() } else { 1 };
    let starts = std::iter::successors(finder.find(text), |at| {
        finder.find(&text[at + step..]).map(|more| at + step + more)
    });
    let starts: Vec<_> = starts.take(if edit.all { usize::MAX } else { MOST_TWINS }).collect();
    let Some(&first) = starts.first() else { return Ok(None) };
    if starts.len() > 1 && !edit.all {
        return Err(ambiguous(starts.into_iter().map(line_of)));
    }
    if starts.len().saturating_mul(edit.replace.len()) > 1 << 30 {
        return Err(Failure::Error("the result is over the limit of 1 GiB for an edited file".into()));
    }
    // A search that spans a line end has shown that it knows the file's; any other takes the one at hand.
    let adapts = !search[1..].contains(&b'\n') && edit.replace.contains(&b'\n');
    let mut known: (Option<usize>, Option<&[u8]>) = (None, None);
    let splice = |at: usize| {
        let split_pair = search[0] == b'\n' && text[..at].ends_with(b"\r");
        if adapts && known.0.is_none_or(|until| until < at) {
            known = (
                Some(memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |more| at + more)),
                line_end_near(text, at),
            );
        }
        (at - usize::from(split_pair)..at + search.len(), with_line_end(&edit.replace, known.1))
    };
    Ok(Some((starts.into_iter().map(splice).collect(), (Level::Exact, line_of(first)))))
}

fn by_ladder(text: &Text<'_>, search: &[u8], edit: &Replace) -> Result<(Vec<Splice>, Placed), Failure> {
    let lines: Vec<_> = super::lines(search).collect();
    let ended = search.ends_with(b"\n");
    let mut tries =
        vec![(Needle { lines: &lines, whole_start: edit.by_lines, whole_end: ended }, &edit.replace[..])];
    if edit.by_lines {
        // A block's line ends come from its markers, so it may also mean part of a line.
        tries.push((
            Needle { lines: &lines, whole_start: false, whole_end: false },
            edit.replace.strip_suffix(b"\n").unwrap_or(b""),
        ));
    }
    for (needle, replace) in &tries {
        for level in LADDER.into_iter().filter(|&level| edit.by_lines || level > Level::Exact) {
            let matches =
                text.find(needle, level, 0..text.len(), if edit.all { usize::MAX } else { MOST_TWINS })?;
            if matches.len() > 1 && !edit.all {
                return Err(ambiguous(matches.iter().map(|found| found.line)));
            }
            if let Some(first) = matches.first() {
                let splices = matches.iter().map(|found| rewrite(text, needle, replace, found, level));
                return Ok((splices.collect::<Result<_, _>>()?, (level, first.line)));
            }
        }
    }
    Err(not_found(text, &lines))
}

/// Builds the replacement in the file's own style. Lines at either end that the edit leaves alone keep the
/// file's bytes.
fn rewrite(
    text: &Text<'_>,
    needle: &Needle<'_>,
    replace: &[u8],
    found: &Match,
    level: Level,
) -> Result<Splice, Failure> {
    let Range { start, mut end } = found.bytes;
    if needle.whole_end {
        end = text.start(found.line + needle.lines.len());
    } else if text.bytes[start..end].ends_with(b"\r") && text.bytes[end..].starts_with(b"\n") {
        end -= 1;
    }
    let at_margin = start == text.start(found.line);
    let mut new: Vec<_> = replace.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    let mut old: Vec<_> = needle.lines.iter().map(|line| [*line, b"\n"].concat()).collect();
    old.last_mut().filter(|_| !needle.whole_end).map(Vec::pop);
    let own: Vec<_> = text.bytes[start..end].split_inclusive(|&byte| byte == b'\n').collect();
    let same_start = old
        .iter()
        .zip(&new)
        .zip(&own)
        .take_while(|((old, new), own)| old == new && own.ends_with(b"\n"))
        .count();
    let same_end = old[same_start..]
        .iter()
        .rev()
        .zip(new[same_start..].iter().rev())
        .take_while(|(old, new)| old == new)
        .count();
    let same_end = if own.len() == old.len() && (at_margin || same_end < old.len()) { same_end } else { 0 };

    if let Some(reindent) = text
        .reindent(needle.lines, found.line, usize::from(!at_margin))
        .filter(|_| level >= Level::Indentation)
    {
        let skip = usize::from(!at_margin).min(new.len());
        let moved = reindent.apply(&new[skip..].iter().map(Vec::as_slice).collect::<Vec<_>>(), text.bytes)?;
        new.splice(skip.., moved);
    }
    let middle = with_line_end(&new[same_start..new.len() - same_end].concat(), text.line_end(found.line));
    let mut bytes = [own[..same_start].concat(), middle, own[own.len() - same_end..].concat()].concat();
    let mut start = start;
    if needle.whole_end && !text.bytes[..end].ends_with(b"\n") {
        // The file has no final newline, and keeps it that way.
        let ending =
            |bytes: &[u8]| usize::from(bytes.ends_with(b"\n")) + usize::from(bytes.ends_with(b"\r\n"));
        start -= if bytes.is_empty() { ending(&text.bytes[..start]) } else { 0 };
        bytes.truncate(bytes.len() - ending(&bytes));
    }
    Ok((start..end, bytes))
}
