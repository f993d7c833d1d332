//! Applies a file's hunks to its text. Each is placed in the text as it was, so their order does not matter. Pure.

use std::ops::Range;

use super::anchor::{LADDER, Level, MOST_TWINS, Needle, Text, ambiguous};
use super::edit::{Failure, Hunk, Tag};
use super::margin;
use super::nearest::not_found;
use super::replace::Placed;

/// Lines to take out, and what to put there: each new line with its line end.
struct Cut {
    lines: Range<usize>,
    new: Vec<(Vec<u8>, &'static [u8])>,
    hunk: usize,
}

/// How many failed hunks of one file are explained; each explanation reads the whole file.
const MOST_FAILURES: usize = 10;

/// `verbatim` says that the diff was made from the file's own bytes, so its line ends are meant.
pub(super) fn apply(bytes: &[u8], hunks: &[Hunk<'_>], verbatim: bool) -> Result<(Vec<u8>, Placed), Failure> {
    let text = Text::new(bytes);
    let (mut cuts, mut failures, mut placed) = (Vec::new(), Vec::new(), None::<Placed>);
    let (mut cursor, mut shift) = (0, 0);
    let mut ends_bare = !bytes.is_empty() && !bytes.ends_with(b"\n");
    for (index, hunk) in hunks.iter().enumerate() {
        let old: Vec<_> = hunk.without(Tag::Added).map(|line| line.text).collect();
        let result = locate(&text, hunk, &old, cursor, shift).and_then(|(level, line)| {
            cuts.extend(cuts_of(&text, hunk, &old, (level, line), verbatim, index)?);
            Ok((level, line))
        });
        match result {
            Ok((level, line)) => {
                (cursor, shift) =
                    (line + old.len(), hunk.stated.map_or(shift, |stated| line as isize - stated as isize));
                if cursor == text.len() && hunk.lines.iter().any(|line| line.bare) {
                    ends_bare = hunk.without(Tag::Removed).next_back().is_some_and(|line| line.bare);
                }
                placed = Some(placed.map_or((level, line), |(worst, first)| (worst.max(level), first)));
            }
            Err(failure) => failures.push((index, failure)),
        }
        if failures.len() == MOST_FAILURES {
            break;
        }
    }
    if let Some(failure) = combine(failures) {
        return Err(failure);
    }
    cuts.sort_by_key(|cut| (cut.lines.start, cut.lines.end));
    Ok((assemble(&text, &cuts, ends_bare)?, placed.unwrap_or((Level::Exact, 0))))
}

fn combine(failures: Vec<(usize, Failure)>) -> Option<Failure> {
    let kind = match failures.first()?.1 {
        Failure::NotFound(_) => Failure::NotFound,
        Failure::Ambiguous(_) => Failure::Ambiguous,
        Failure::Error(_) => Failure::Error,
    };
    let describe = |(index, Failure::NotFound(why) | Failure::Ambiguous(why) | Failure::Error(why))| {
        format!("hunk {}: {why}", index + 1usize)
    };
    Some(kind(failures.into_iter().map(describe).collect::<Vec<_>>().join("\n")))
}

/// `cursor` is where the hunk before ended, and `shift` how far it stood from its stated line.
fn locate(
    text: &Text<'_>,
    hunk: &Hunk<'_>,
    old: &[&[u8]],
    cursor: usize,
    shift: isize,
) -> Result<Placed, Failure> {
    let stated = hunk.stated.into_iter().flat_map(|stated| [stated.saturating_add_signed(shift), stated]);
    let favoured: Vec<_> = stated.chain(text.len().checked_sub(old.len()).filter(|_| hunk.at_end)).collect();
    let favoured_at =
        |level| favoured.iter().find(|&&line| text.has_at(old, line, level)).map(|&line| (level, line));
    if let Some(placed) = favoured_at(Level::Exact).or_else(|| favoured_at(Level::Spacing)) {
        return Ok(placed);
    }
    let section = section(text, hunk, cursor)?;
    if old.is_empty() {
        return match section {
            Some(section) if hunk.in_envelope => Ok((Level::Exact, section.start + 1)),
            _ if hunk.in_envelope || text.len() == 0 => Ok((Level::Exact, text.len())),
            _ => Err(Failure::Ambiguous(
                "it has no context and no line number that fits, so it could go anywhere".into(),
            )),
        };
    }
    let needle = Needle { lines: old, whole_start: true, whole_end: true };
    let find = |level, within: Range<usize>| {
        text.find(&needle, level, within, MOST_TWINS)
            .map(|all| all.iter().map(|found| found.line).collect::<Vec<_>>())
    };
    let rest = section.as_ref().filter(|_| hunk.in_envelope).map_or(0, |section| section.start)..text.len();
    // An envelope's heading binds; a diff's is git's guess, and only picks among twins.
    for within in section.clone().filter(|_| hunk.in_envelope).into_iter().chain([rest]) {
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

/// The lines from the hunk's innermost heading to where the indentation closes it.
fn section(text: &Text<'_>, hunk: &Hunk<'_>, cursor: usize) -> Result<Option<Range<usize>>, Failure> {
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
fn closing(text: &Text<'_>, heading: usize) -> usize {
    let depth = |at: usize| margin(text.line(at)).len();
    let filled = |at: &usize| !matches!(text.line(*at).trim_ascii(), [] | [b'{'] | [b')', ..]);
    let mut rest = (heading + 1..text.len()).filter(filled).peekable();
    let has_body = rest.peek().is_some_and(|&first| depth(first) > depth(heading));
    rest.find(|&at| has_body && depth(at) <= depth(heading)).unwrap_or(text.len())
}

/// Context keeps the file's bytes, so only the changed runs are cut.
fn cuts_of(
    text: &Text<'_>,
    hunk: &Hunk<'_>,
    old: &[&[u8]],
    (level, start): Placed,
    verbatim: bool,
    index: usize,
) -> Result<Vec<Cut>, Failure> {
    let added: Vec<_> = hunk.tagged(Tag::Added).collect();
    let mut added = match text.reindent(old, start, 0).filter(|_| level >= Level::Indentation) {
        Some(reindent) => reindent.apply(&added, text.bytes)?,
        None => added.into_iter().map(<[u8]>::to_vec).collect(),
    }
    .into_iter();
    let knows_line_ends =
        level == Level::Exact && (verbatim || text.span(start..start + old.len()).contains(&b'\n'));
    let (mut cuts, mut at) = (Vec::new(), start);
    for run in hunk.lines.chunk_by(|a, b| (a.tag == Tag::Context) == (b.tag == Tag::Context)) {
        let taken = run.iter().filter(|line| line.tag != Tag::Added).count();
        if run[0].tag != Tag::Context {
            let line_end = text
                .line_end(if taken == 0 { at.saturating_sub(1) } else { at })
                .filter(|_| !knows_line_ends);
            let end = |mut line: Vec<u8>| {
                line.pop_if(|last| *last == b'\r' && line_end.is_some());
                (line, line_end.unwrap_or(b"\n"))
            };
            cuts.push(Cut {
                lines: at..at + taken,
                new: added.by_ref().take(run.len() - taken).map(end).collect(),
                hunk: index,
            });
        }
        at += taken;
    }
    Ok(cuts)
}

fn assemble(text: &Text<'_>, cuts: &[Cut], ends_bare: bool) -> Result<Vec<u8>, Failure> {
    let mut out = Vec::with_capacity(text.bytes.len() + 256);
    // Every line gets a line end; this is the length of the last one, to take it off again.
    let (mut done, mut last_end) = (0, 0);
    let end = Cut { lines: text.len()..text.len(), new: Vec::new(), hunk: 0 };
    for (at, cut) in cuts.iter().chain([&end]).enumerate() {
        if let Some(before) = cuts[..at]
            .last()
            .filter(|before| at < cuts.len() && (cut.lines.start < done || before.lines == cut.lines))
        {
            return Err(Failure::Error(format!(
                "hunks {} and {} change the same lines",
                before.hunk + 1,
                cut.hunk + 1
            )));
        }
        let kept = text.span(done..cut.lines.start);
        if !kept.is_empty() {
            let own = text.line_end(cut.lines.start - 1).unwrap_or(b"\n");
            out.extend_from_slice(kept);
            out.extend_from_slice(if kept.ends_with(b"\n") { b"" } else { own });
            last_end = own.len();
        }
        for (line, line_end) in &cut.new {
            out.extend_from_slice(line);
            out.extend_from_slice(line_end);
            last_end = line_end.len();
        }
        done = cut.lines.end;
    }
    out.truncate(out.len() - if ends_bare { last_end } else { 0 });
    Ok(out)
}
