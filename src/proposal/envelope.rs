//! Parses `*** Begin Patch` … `*** End Patch`. Pure.

use super::edit::{Edit, EditOp, Hunk, Origin, Patch};
use super::markers::{closes_envelope, is_blank, is_fence, margin, opens_envelope};
use super::prose::Prose;
use super::refusals::{EditCount, malformed};
use super::{hunk, shell};
use crate::support::error::Result;

const FILE_LABELS: [&str; 3] = ["Add File:", "Update File:", "Delete File:"];

/// What follows a marker's label, without padding, closing stars or quotes.
fn named<'a>(line: &'a [u8], label: &str) -> Option<&'a [u8]> {
    let name = line.trim_ascii().strip_prefix(b"*** ")?.strip_prefix(label.as_bytes())?;
    Some(match name.strip_suffix(b" ***").unwrap_or(name).trim_ascii() {
        [b'`', inner @ .., b'`'] | [b'"', inner @ .., b'"'] | inner => inner,
    })
}

fn names_file(line: &[u8]) -> bool {
    FILE_LABELS.iter().any(|label| named(line, label).is_some())
}

pub(super) fn parse<'a>(lines: &[&'a [u8]], prose: &mut Prose<'_, '_>) -> Result<Vec<Edit<'a>>> {
    let (mut edits, mut budget) = (Vec::new(), EditCount::default());
    let (mut at, mut prose_start, mut left_root) = (0, 0, false);
    while let Some(&line) = lines.get(at) {
        if names_file(line) {
            return Err(malformed(at, "this edit stands outside `*** Begin Patch` and `*** End Patch`"));
        }
        if !opens_envelope(line) {
            prose.pass(at)?;
            left_root &= !is_fence(line);
            at += 1;
            continue;
        }
        if left_root {
            // A shell would still be in that folder, and a new call of the tool would not.
            return Err(malformed(at, "it is unclear whether the `cd` above still holds; use one envelope"));
        }
        let folder = shell::folder(&lines[prose_start..=at]).map_err(|problem| malformed(at, problem))?;
        let end = end_of(lines, at)
            .ok_or_else(|| malformed(at, "the envelope has no `*** End Patch`; is the reply cut short?"))?;
        edits
            .extend(files(&lines[..end], at + 1, &mut budget)?.into_iter().map(|edit| inside(&folder, edit)));
        (at, prose_start, left_root) = (end + 1, end + 1, !folder.is_empty());
    }
    Ok(edits)
}

/// With a space before it, the marker may be a line of context, so it ends the envelope only if no later one does.
fn end_of(lines: &[&[u8]], start: usize) -> Option<usize> {
    let mut padded = None;
    for (at, line) in lines.iter().enumerate().skip(start + 1) {
        if line.starts_with(b"*** End Patch") {
            return Some(at);
        } else if closes_envelope(line) {
            padded = Some(at);
        } else if opens_envelope(line) && (padded.is_some() || line.starts_with(b"***")) {
            break;
        }
    }
    padded
}

fn inside<'a>(folder: &[u8], mut edit: Edit<'a>) -> Edit<'a> {
    let origin = if let EditOp::Patch(patch) = &mut edit.op { patch.origin.as_mut() } else { None };
    for path in origin.map(|origin| &mut origin.path).into_iter().chain([&mut edit.path]) {
        if !path.starts_with(b"/") {
            *path = [folder, path].concat();
        }
    }
    edit
}

/// Reads the files from line `at` to the end of `lines`.
fn files<'a>(lines: &[&'a [u8]], mut at: usize, budget: &mut EditCount) -> Result<Vec<Edit<'a>>> {
    let mut edits = Vec::new();
    while let Some(&header) = lines.get(at) {
        let start = at;
        at += 1;
        if is_blank(header) {
            continue;
        }
        let updates = named(header, "Update File:").is_some();
        let moved = lines.get(at).and_then(|next| named(next, "Move to:")).filter(|_| updates);
        at += usize::from(moved.is_some());
        // In an update a padded marker is context, unless this reply pads its markers.
        let may_pad = !updates || !margin(header).is_empty();
        let is_header = |line: &[u8]| {
            line.starts_with(b"*** ") && !ends_file(line) || names_file(line) && (may_pad || line[0] == b'\t')
        };
        let length = lines[at..].iter().take_while(|line| !is_header(line)).count();
        let body = &lines[at..at + length];
        let body = &body[..body.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1)];
        budget.spend()?;
        edits.push(edit(header, moved, body, at, budget).ok_or_else(|| {
            malformed(
                start,
                "expected `*** Add File:`, `*** Update File:`, `*** Delete File:` or `*** End Patch`",
            )
        })??);
        at += length;
    }
    Ok(edits)
}

fn ends_file(line: &[u8]) -> bool {
    named(line, "End of File").is_some_and(<[u8]>::is_empty)
}

/// `None` if the header is unknown. `first` is the index of the body's first line.
fn edit<'a>(
    header: &[u8],
    moved: Option<&[u8]>,
    body: &[&'a [u8]],
    first: usize,
    budget: &mut EditCount,
) -> Option<Result<Edit<'a>>> {
    if let Some(path) = named(header, "Delete File:") {
        let stray = body.iter().position(|line| line.starts_with(b"+"));
        return Some(stray.map_or(Ok(Edit::new(path, EditOp::Delete)), |at| {
            Err(malformed(first + at, "a deleted file takes no new lines"))
        }));
    }
    if let Some(path) = named(header, "Add File:") {
        let mut content = Vec::new();
        for (at, line) in
            body.iter().enumerate().filter(|(_, line)| !ends_file(line) && line.trim_ascii() != b"@@")
        {
            let Some(text) = line.strip_prefix(b"+").or(line.is_empty().then_some(line)) else {
                return Some(Err(malformed(first + at, "each line of a new file starts with `+`")));
            };
            content.extend_from_slice(text);
            content.push(b'\n');
        }
        return Some(Ok(Edit::new(path, EditOp::Write { content, overwrite: false })));
    }
    let path = named(header, "Update File:")?;
    Some(hunks(body, budget).and_then(|hunks| {
        if hunks.is_empty() && moved.is_none() {
            return Err(malformed(first - 1, "the update has no hunk"));
        }
        let origin = moved.filter(|to| *to != path).map(|_| Origin { path: path.to_vec(), stays: false });
        Ok(Edit::new(moved.unwrap_or(path), EditOp::Patch(Patch { origin, hunks, ..Patch::default() })))
    }))
}

fn hunks<'a>(body: &[&'a [u8]], budget: &mut EditCount) -> Result<Vec<Hunk<'a>>> {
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
        } else if ends_file(line)
            && (line[0] == b'*' || body.get(at + 1).is_none_or(|next| next.starts_with(b"@@")))
        {
            current.at_end = true;
        } else if !line.is_empty() || !body.get(at + 1).is_some_and(|next| next.starts_with(b"@@")) {
            hunk::push(&mut current.lines, line);
        }
    }
    hunks.extend((!current.lines.is_empty()).then_some(current));
    Ok(hunks)
}
