//! Proposals: four pure parsers that yield one `Edit` type, and the draft that applies edits to a view of the
//! project in memory. Nothing here writes a project.

mod anchor;
mod binary;
mod blocks;
mod diff;
mod draft;
mod edit;
mod elision;
mod encoding;
mod envelope;
mod files;
mod hunk;
mod indent;
mod json;
mod names;
mod nearest;
mod replace;
mod splice;

use std::borrow::Cow;

pub(crate) use draft::{EditResult, Status, apply};
use edit::Edit;

use crate::support::error::{Error, Result};
use crate::support::text;

pub(crate) const SIZE_LIMIT: usize = 64 << 20;
const EDIT_LIMIT: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    /// `{"edits": […]}`
    Json,
    /// Unified and git diffs
    Diff,
    /// SEARCH/REPLACE blocks
    Blocks,
    /// `*** Begin Patch` … `*** End Patch`
    Envelope,
}

/// A proposal's text, as UTF-8 with plain line ends and no margin, and its format.
pub(crate) struct Proposal<'a> {
    text: Cow<'a, [u8]>,
    format: Format,
}

pub(crate) fn too_large() -> Error {
    Error::refused(
        "limit",
        "the proposal is over the limit of 64 MiB",
        "split it, or make the change with `-- COMMAND`",
    )
}

fn too_many() -> Error {
    Error::refused(
        "limit",
        "the proposal is over the limit of 100,000 edits",
        "split it, or make the change with `-- COMMAND`",
    )
}

fn malformed(index: usize, problem: impl std::fmt::Display) -> Error {
    Error::refused(
        "bad_proposal",
        format_args!("the proposal, line {}: {problem}", index + 1),
        "correct it, and send it whole",
    )
}

fn no_edit() -> Error {
    let hint = "send JSON edits, a unified diff, SEARCH/REPLACE blocks or a `*** Begin Patch` envelope";
    Error::refused("bad_proposal", "the proposal holds no edit", hint)
}

/// The lines of a text without their line feeds.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let last = (!text.is_empty() && !text.ends_with(b"\n")).then_some(text.len());
    memchr::memchr_iter(b'\n', text)
        .chain(last)
        .map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

fn is_fence(line: &[u8]) -> bool {
    line.starts_with(b"```") || line.starts_with(b"~~~")
}

fn margin(line: &[u8]) -> &[u8] {
    &line[..line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()]
}

/// The format whose first mark this line is.
fn opens(line: &[u8], next: Option<&[u8]>) -> Option<Format> {
    let line = line.trim_ascii();
    let names_files =
        line.starts_with(b"--- ") && next.is_some_and(|next| next.trim_ascii_start().starts_with(b"+++ "));
    if names_files || line.starts_with(b"diff --git ") {
        Some(Format::Diff)
    } else if blocks::opening(line).is_some() {
        Some(Format::Blocks)
    } else {
        envelope::begins(line).then_some(Format::Envelope)
    }
}

/// Prose around edits is passed over, but an edit in another format there would be lost in silence.
fn reject_other_format(lines: &[&[u8]], index: usize, own: Format) -> Result<()> {
    match opens(lines[index], lines.get(index + 1).copied()) {
        Some(other) if other != own => {
            Err(malformed(index, "an edit in a second format starts here; use one format"))
        }
        _ => Ok(()),
    }
}

impl<'a> Proposal<'a> {
    pub fn read(bytes: &'a [u8], forced: Option<Format>) -> Result<Self> {
        if bytes.len() > SIZE_LIMIT {
            return Err(too_large());
        }
        let mut text = text::decode_input(bytes);
        if text.trim_ascii_end().contains(&b'\r') && !text.trim_ascii_end().contains(&b'\n') {
            text = text.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).collect();
        }
        let mark = first_mark(&text, forced);
        let json = || json::starts_before(&text, mark.map(|(_, offset, _)| offset));
        let format = forced
            .or_else(|| json().then_some(Format::Json))
            .or(mark.map(|(format, ..)| format))
            .ok_or_else(no_edit)?;
        let Some((_, _, line)) = mark.filter(|_| format != Format::Json) else {
            return Ok(Self { text, format });
        };
        // The first mark shows how the whole was saved or pasted: with other line ends, or with a margin.
        let (margin, crlf) = (margin(line), line.ends_with(b"\r"));
        if crlf || !margin.is_empty() {
            let mut plain = Vec::with_capacity(text.len());
            for line in lines(&text) {
                let line = line.strip_prefix(margin).unwrap_or(line);
                plain.extend_from_slice(line.strip_suffix(b"\r").filter(|_| crlf).unwrap_or(line));
                plain.push(b'\n');
            }
            plain.truncate(plain.len() - usize::from(!text.ends_with(b"\n")));
            text = Cow::Owned(plain);
        }
        Ok(Self { text, format })
    }

    pub fn edits(&self) -> Result<Vec<Edit<'_>>> {
        let edits = match self.format {
            Format::Json => return json::parse(&self.text),
            Format::Diff => diff::parse(&lines(&self.text).collect::<Vec<_>>(), self.text.ends_with(b"\n")),
            Format::Blocks => blocks::parse(&lines(&self.text).collect::<Vec<_>>()),
            Format::Envelope => envelope::parse(&lines(&self.text).collect::<Vec<_>>()),
        }?;
        if edits.is_empty() { Err(no_edit()) } else { Ok(edits) }
    }
}

/// The first line that opens an edit, with its format and offset.
fn first_mark(text: &[u8], forced: Option<Format>) -> Option<(Format, usize, &[u8])> {
    // A commit message may quote anything.
    let mail =
        diff::starts_commit(lines(text).next()?) && memchr::memmem::find(text, b"\ndiff --git ").is_some();
    let (mut all, mut offset) = (lines(text).peekable(), 0);
    while let Some(line) = all.next() {
        let format = if mail {
            line.starts_with(b"diff --git ").then_some(Format::Diff)
        } else {
            opens(line, all.peek().copied())
        };
        if let Some(format) = format.filter(|format| forced.is_none_or(|forced| forced == *format)) {
            return Some((format, if mail { 0 } else { offset }, line));
        }
        offset += line.len() + 1;
    }
    None
}

/// Counts edits, hunks included, as a parser makes them.
#[derive(Default)]
struct Budget(usize);

impl Budget {
    fn spend(&mut self) -> Result<()> {
        self.0 += 1;
        if self.0 > EDIT_LIMIT { Err(too_many()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod fuzz;
