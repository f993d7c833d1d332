//! Applies one search and replacement to a text. Pure.

use std::ops::Range;

use memchr::memmem::Finder;

use super::anchor::{LinedText, MOST_TWINS, Match, Needle, ambiguous, line_end_near};
use super::edit::{Failure, Replace, Tolerance, Tolerances};
use super::encoding::{BOM, check_boundaries};
use super::indent::{Shortfall, shortfall};
use super::ladder::{LADDER, Level, Placed};
use super::markers::{is_blank, lines, margin};
use super::nearest::not_found;
use super::rewrite::{rewrite, with_line_end};
use super::splice::{SIZE_LIMIT, Splice, too_large};

type Found = (Vec<Splice>, Placed);

pub(super) fn apply(text: &[u8], edit: &Replace, used: &mut Tolerances) -> Result<Found, Failure> {
    let search = edit.search.strip_prefix(BOM).unwrap_or(&edit.search);
    if search.is_empty() {
        return Err(Failure::Error("`search` is empty; use write_file to write a whole file".into()));
    }
    let exact = if edit.by_lines { None } else { exactly(text, search, edit)? };
    let (splices, placed) = exact.map_or_else(|| by_ladder(&LinedText::new(text), search, edit, used), Ok)?;
    check_boundaries(text, splices.iter().map(|(range, _)| range))?;
    used.extend(placed.0.tolerance());
    Ok((splices, placed))
}

/// The bytes as they stand, anywhere in a line.
fn exactly(text: &[u8], search: &[u8], edit: &Replace) -> Result<Option<Found>, Failure> {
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
    if starts.len().saturating_mul(edit.replace.len()) > SIZE_LIMIT {
        return Err(too_large());
    }
    // A search that spans a line end has shown that it knows the file's; any other takes the one at hand.
    let adapts = !search[1..].contains(&b'\n') && edit.replace.contains(&b'\n');
    let mut known: (Option<usize>, Option<&[u8]>) = (None, None);
    let (mut level, mut by_line) = (Level::Exact, None);
    let splice = |at: usize| {
        let missing =
            text[..at].iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t')).take(1000).count();
        if missing > 0
            && matches!(text[..at - missing], [] | [.., b'\n'])
            && !lines(search).take(1).any(is_blank)
        {
            match shortfall(&text[at - missing..at], search, &edit.replace) {
                Shortfall::Literal => {}
                Shortfall::WholeLines => {
                    level = Level::Indentation;
                    let text = by_line.get_or_insert_with(|| LinedText::new(text));
                    return with_margin(text, at - missing..at + search.len(), search, &edit.replace);
                }
                Shortfall::Unclear => return Err(unclear_margin()),
            }
        }
        let split_pair = search[0] == b'\n' && text[..at].ends_with(b"\r");
        if adapts && known.0.is_none_or(|until| until < at) {
            known = (
                Some(memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |more| at + more)),
                line_end_near(text, at),
            );
        }
        Ok((at - usize::from(split_pair)..at + search.len(), with_line_end(&edit.replace, known.1)))
    };
    let splices = starts.into_iter().map(splice).collect::<Result<_, _>>()?;
    Ok(Some((splices, (level, line_of(first)))))
}

fn unclear_margin() -> Failure {
    let problem = "the search starts inside a line's indentation, so that of the new lines is unclear; \
                   give whole lines with the file's own indentation";
    Failure::Ambiguous(problem.into())
}

/// Replaces an exact match together with the indentation that its search left out.
fn with_margin(
    text: &LinedText<'_>,
    bytes: Range<usize>,
    search: &[u8],
    replace: &[u8],
) -> Result<Splice, Failure> {
    let own = margin(&text.bytes[bytes.start..]);
    if replace.is_empty() || margin(replace) == own && lines(search).nth(1).is_some() {
        return Ok((bytes, replace.to_vec()));
    }
    let lines: Vec<_> = lines(search).collect();
    let needle = Needle { lines: &lines, whole_start: true, whole_end: search.ends_with(b"\n") };
    rewrite(text, &needle, replace, &Match { line: text.line_at(bytes.start), bytes }, Level::Indentation)
}

/// Takes the blank lines off both ends of a search, and as many of them off its replacement.
fn without_blank_ends<'a>(mut search: &'a [u8], mut replace: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    let after_first = |text: &'a [u8]| {
        let line = text.split_inclusive(|&byte| byte == b'\n').next()?;
        (is_blank(line) && line.ends_with(b"\n")).then(|| &text[line.len()..])
    };
    let before_last = |text: &'a [u8]| {
        let start = memchr::memrchr(b'\n', text.strip_suffix(b"\n")?)? + 1;
        is_blank(&text[start..]).then(|| &text[..start])
    };
    while let Some(rest) = after_first(search) {
        (search, replace) = (rest, after_first(replace).unwrap_or(replace));
    }
    while let Some(rest) = before_last(search) {
        (search, replace) = (rest, before_last(replace).unwrap_or(replace));
    }
    (search, replace)
}

fn by_ladder(
    text: &LinedText<'_>,
    search: &[u8],
    edit: &Replace,
    used: &mut Tolerances,
) -> Result<Found, Failure> {
    let (inner, inner_replace) = without_blank_ends(search, &edit.replace);
    let [all_lines, inner_lines] = [search, inner].map(|search| lines(search).collect::<Vec<_>>());
    let whole_end = search.ends_with(b"\n");
    let mut tries =
        vec![(Needle { lines: &all_lines, whole_start: edit.by_lines, whole_end }, &edit.replace[..])];
    if inner.len() < search.len() {
        tries.push((Needle { lines: &inner_lines, whole_start: true, whole_end }, inner_replace));
    }
    if edit.by_lines {
        // A block's line ends come from its markers, so it may also mean part of a line.
        let replace = inner_replace.strip_suffix(b"\n").unwrap_or(b"");
        tries.push((Needle { lines: &inner_lines, whole_start: false, whole_end: false }, replace));
    }
    for (needle, replace) in &tries {
        for level in LADDER {
            let most = if edit.all { usize::MAX } else { MOST_TWINS };
            let matches = text.find(needle, level, 0..text.len(), most)?;
            if matches.len() > 1 && !edit.all {
                return Err(ambiguous(matches.iter().map(|found| found.line)));
            }
            let Some(first) = matches.first() else { continue };
            if matches.len().saturating_mul(replace.len()) > SIZE_LIMIT {
                return Err(too_large());
            }
            used.extend((needle.lines.len() < all_lines.len()).then_some(Tolerance::BlankLines));
            let splice = |found: &Match| {
                let start = text.start(found.line);
                let missing = &text.bytes[start..found.bytes.start];
                if missing.is_empty() || margin(missing) != missing || is_blank(needle.lines[0]) {
                    return rewrite(text, needle, replace, found, level);
                }
                match shortfall(missing, inner, replace) {
                    Shortfall::Literal => rewrite(text, needle, replace, found, level),
                    Shortfall::WholeLines if needle.lines.len() == 1 => {
                        let whole = Match { line: found.line, bytes: start..found.bytes.end };
                        rewrite(text, needle, replace, &whole, level.max(Level::Indentation))
                    }
                    _ => Err(unclear_margin()),
                }
            };
            return Ok((matches.iter().map(splice).collect::<Result<_, _>>()?, (level, first.line)));
        }
    }
    Err(not_found(text, &all_lines))
}
