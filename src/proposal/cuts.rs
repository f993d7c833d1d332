//! Turns a file's hunks into splices of its text. Each is placed in the text as it was, so their order does not matter. Pure.

use std::ops::Range;

use super::anchor::LinedText;
use super::edit::{Failure, Hunk, HunkLine, Tag, Tolerance, Tolerances};
use super::ladder::{Level, Placed};
use super::locate::{Locator, Trust};
use super::markers::{is_blank, lines};
use super::splice::Splice;
use super::typography;

/// Lines to take out, and what to put there: each new line with its line end.
struct Cut {
    lines: Range<usize>,
    new: Vec<(Vec<u8>, &'static [u8])>,
    hunk: usize,
}

/// How many failed hunks of one file are explained; each explanation reads the whole file.
const MOST_FAILURES: usize = 10;

pub(super) fn apply(
    bytes: &[u8],
    hunks: &[Hunk<'_>],
    trust: Trust,
    used: &mut Tolerances,
) -> Result<(Vec<Splice>, Placed), Failure> {
    let text = LinedText::new(bytes);
    let (mut cuts, mut failures, mut placed) = (Vec::new(), Vec::new(), None::<Placed>);
    let mut locator = Locator::new(&text, trust);
    let mut ends_bare = !bytes.is_empty() && !bytes.ends_with(b"\n");
    for (index, hunk) in hunks.iter().enumerate() {
        let mut attempt = |hunk: &Hunk<'_>, used: &mut Tolerances| {
            let old: Vec<_> = hunk.without(Tag::Added).map(|line| line.text).collect();
            let (level, line) = locator.place(hunk, &old, used)?;
            cuts.extend(cuts_of(&text, hunk, &old, (level, line), trust.verbatim, index)?);
            if line + old.len() == text.len() && hunk.lines.iter().any(|line| line.bare) {
                ends_bare = hunk.without(Tag::Removed).next_back().is_some_and(|line| line.bare);
            }
            Ok((level, line))
        };
        let mut result = attempt(hunk, used);
        if matches!(result, Err(Failure::NotFound(_)))
            && let Some(trimmed) = without_blank_ends(hunk).filter(|_| !trust.from_tool)
            && let Ok(placed) = attempt(&trimmed, used)
        {
            used.insert(Tolerance::BlankLines);
            result = Ok(placed);
        }
        match result {
            Ok((level, line)) => {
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
    let in_order = hunks.iter().any(|hunk| hunk.in_envelope);
    Ok((assemble(&text, cuts, ends_bare, in_order)?, placed.unwrap_or((Level::Exact, 0))))
}

/// The hunk without the blank context at its ends, if it has some, and another anchor.
fn without_blank_ends<'a>(hunk: &Hunk<'a>) -> Option<Hunk<'a>> {
    let counts = |line: &HunkLine<'_>| line.tag != Tag::Context || !is_blank(line.text);
    let (first, last) = (hunk.lines.iter().position(counts)?, hunk.lines.iter().rposition(counts)?);
    let lines = hunk.lines[first..=last].to_vec();
    let is_anchored = lines.len() < hunk.lines.len() && lines.iter().any(|line| line.tag != Tag::Added);
    is_anchored.then(|| Hunk { lines, starts: None, ..hunk.clone() })
}

/// The hunk's added lines in the file's own typography and indentation.
fn added_lines(
    text: &LinedText<'_>,
    hunk: &Hunk<'_>,
    old: &[&[u8]],
    (level, start): Placed,
) -> Result<Vec<Vec<u8>>, Failure> {
    let mut added: Vec<_> = hunk.tagged(Tag::Added).collect();
    let respelled;
    if level == Level::Unicode {
        let removed = hunk.without(Tag::Added).zip(start..).filter(|(line, _)| line.tag == Tag::Removed);
        let (removed, own): (Vec<_>, Vec<_>) = removed.map(|(line, at)| (line.text, text.line(at))).unzip();
        let joined =
            |lines: &[&[u8]]| lines.iter().flat_map(|line| [*line, b"\n"]).collect::<Vec<_>>().concat();
        respelled = typography::keep(&joined(&removed), &joined(&own), &joined(&added))?;
        added = lines(&respelled).collect();
    }
    let Some(reindent) = text.reindent(old, start, 0).filter(|_| level >= Level::Indentation) else {
        return Ok(added.into_iter().map(<[u8]>::to_vec).collect());
    };
    let new: Vec<_> = hunk.without(Tag::Removed).map(|line| line.text).collect();
    reindent.for_edit(old, &new)?.apply(&added, text.bytes)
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

/// Context keeps the file's bytes, so only the changed runs are cut.
fn cuts_of(
    text: &LinedText<'_>,
    hunk: &Hunk<'_>,
    old: &[&[u8]],
    (level, start): Placed,
    verbatim: bool,
    index: usize,
) -> Result<Vec<Cut>, Failure> {
    let mut added = added_lines(text, hunk, old, (level, start))?.into_iter();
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

/// `in_order` says that lines added at one place follow each other as their hunks do.
fn assemble(
    text: &LinedText<'_>,
    cuts: Vec<Cut>,
    ends_bare: bool,
    in_order: bool,
) -> Result<Vec<Splice>, Failure> {
    for [before, cut] in cuts.windows(2).filter_map(|pair| pair.first_chunk()) {
        if cut.lines.start < before.lines.end || before.lines == cut.lines && !in_order {
            let (first, second) = (before.hunk + 1, cut.hunk + 1);
            return Err(Failure::Error(format!("hunks {first} and {second} change the same lines")));
        }
    }
    let (size, is_bare) = (text.bytes.len(), !text.bytes.is_empty() && !text.bytes.ends_with(b"\n"));
    let (mut splices, mut done) = (Vec::new(), 0);
    // Every line gets a line end. This is the last one, to take it off again.
    let mut last_end = None;
    for cut in cuts.into_iter().chain([Cut { lines: text.len()..text.len(), new: Vec::new(), hunk: 0 }]) {
        let (start, end) = (text.start(cut.lines.start), text.start(cut.lines.end));
        if done < cut.lines.start {
            let own = text.line_end(cut.lines.start - 1).unwrap_or(b"\n");
            let kept = if is_bare && start == size { 0 } else { own.len() };
            last_end = Some((splices.len(), own.len()));
            splices.push((start - kept..start, own.to_vec()));
        }
        last_end = cut.new.last().map(|(_, line_end)| (splices.len(), line_end.len())).or(last_end);
        splices.push((
            start..end,
            cut.new.iter().flat_map(|(line, line_end)| [line, *line_end]).collect::<Vec<_>>().concat(),
        ));
        done = cut.lines.end;
    }
    if let Some((index, length)) = last_end.filter(|_| ends_bare) {
        let new = &mut splices[index].1;
        new.truncate(new.len() - length);
    }
    Ok(splices)
}
