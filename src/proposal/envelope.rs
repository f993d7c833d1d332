//! Parses `*** Begin Patch` … `*** End Patch`. Pure.

use super::edit::{Edit, Hunk, Op, Origin, Patch};
use super::{Budget, Format, hunk, malformed, reject_other_format};
use crate::support::error::Result;

/// The envelope may start inside a shell's quotes.
pub(super) fn begins(line: &[u8]) -> bool {
    let start = line.trim_ascii_end().strip_suffix(b"*** Begin Patch");
    start.is_some_and(|start| start.is_empty() || start.starts_with(b"apply_patch"))
}

fn is_header(line: &[u8]) -> bool {
    line.starts_with(b"*** ") && line.trim_ascii_end() != b"*** End of File"
}

fn named<'a>(line: &'a [u8], label: &str) -> Option<&'a [u8]> {
    line.strip_prefix(b"*** ")?.strip_prefix(label.as_bytes()).map(<[u8]>::trim_ascii)
}

pub(super) fn parse<'a>(lines: &[&'a [u8]]) -> Result<Vec<Edit<'a>>> {
    let (mut edits, mut budget) = (Vec::new(), Budget::default());
    let (mut at, mut open) = (0, None);
    while let Some(&line) = lines.get(at) {
        let start = at;
        at += 1;
        if open.is_none() {
            if ["Add File:", "Update File:", "Delete File:"].iter().any(|label| named(line, label).is_some())
            {
                return Err(malformed(
                    start,
                    "this edit stands outside `*** Begin Patch` and `*** End Patch`",
                ));
            }
            reject_other_format(lines, start, Format::Envelope)?;
            open = begins(line.trim_ascii_start()).then_some(start);
        } else if named(line, "End Patch").is_some() {
            open = None;
        } else if !line.trim_ascii().is_empty() {
            let moved = lines
                .get(at)
                .and_then(|next| named(next, "Move to:"))
                .filter(|_| named(line, "Update File:").is_some());
            at += usize::from(moved.is_some());
            let Some(length) = lines[at..].iter().position(|line| is_header(line)) else { break };
            let body = &lines[at..at + length];
            let body = &body[..body.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1)];
            budget.spend()?;
            edits.push(edit(line, moved, body, at, &mut budget).ok_or_else(|| {
                malformed(
                    start,
                    "expected `*** Add File:`, `*** Update File:`, `*** Delete File:` or `*** End Patch`",
                )
            })??);
            at += length;
        }
    }
    match open {
        Some(start) => Err(malformed(start, "the envelope has no `*** End Patch`; is the reply cut short?")),
        None => Ok(edits),
    }
}

/// `None` if the header is unknown. `first` is the index of the body's first line.
fn edit<'a>(
    header: &[u8],
    moved: Option<&[u8]>,
    body: &[&'a [u8]],
    first: usize,
    budget: &mut Budget,
) -> Option<Result<Edit<'a>>> {
    if let Some(path) = named(header, "Delete File:") {
        let stray = body.iter().position(|line| line.starts_with(b"+"));
        return Some(stray.map_or(Ok(Edit::new(path, Op::Delete)), |at| {
            Err(malformed(first + at, "a deleted file takes no new lines"))
        }));
    }
    if let Some(path) = named(header, "Add File:") {
        let mut content = Vec::new();
        for (at, line) in body
            .iter()
            .enumerate()
            .filter(|(_, line)| !line.starts_with(b"*** ") && line.trim_ascii() != b"@@")
        {
            let Some(text) = line.strip_prefix(b"+").or(line.is_empty().then_some(line)) else {
                return Some(Err(malformed(first + at, "each line of a new file starts with `+`")));
            };
            content.extend_from_slice(text);
            content.push(b'\n');
        }
        return Some(Ok(Edit::new(path, Op::Write { content, overwrite: false })));
    }
    let path = named(header, "Update File:")?;
    Some(hunks(body, budget).and_then(|hunks| {
        if hunks.is_empty() && moved.is_none() {
            return Err(malformed(first - 1, "the update has no hunk"));
        }
        let origin = moved.filter(|to| *to != path).map(|_| Origin { path: path.to_vec(), stays: false });
        Ok(Edit::new(moved.unwrap_or(path), Op::Patch(Patch { origin, hunks, ..Patch::default() })))
    }))
}

fn hunks<'a>(body: &[&'a [u8]], budget: &mut Budget) -> Result<Vec<Hunk<'a>>> {
    let mut hunks: Vec<Hunk<'_>> = Vec::new();
    let fresh = || Hunk { in_envelope: true, ..Hunk::default() };
    let mut current = fresh();
    for (at, &line) in body.iter().enumerate() {
        if line.starts_with(b"@@") {
            // Headings in a row narrow the same hunk down.
            if !current.lines.is_empty() {
                hunks.push(std::mem::replace(&mut current, fresh()));
                budget.spend()?;
            }
            let header = hunk::header(line);
            current.stated = header.stated;
            current.headings.extend(header.heading);
        } else if line.starts_with(b"*** ") {
            current.at_end = true;
        } else if !line.is_empty() || !body.get(at + 1).is_some_and(|next| next.starts_with(b"@@")) {
            hunk::push(&mut current.lines, line);
        }
    }
    hunks.extend((!current.lines.is_empty()).then_some(current));
    Ok(hunks)
}
