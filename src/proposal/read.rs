//! Reads a proposal as it was saved or pasted, finds its format, and hands it to that format's parser. Pure.

use std::borrow::Cow;

use super::edit::EditList;
use super::markers::{Format, closes_block, closes_envelope, is_blank, lines, margin, opens, starts_commit};
use super::prose::Prose;
use super::refusals::{SIZE_LIMIT, no_edit, too_large};
use super::{blocks, diff, envelope, json};
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::text;

/// A proposal's text, as UTF-8 with plain line ends and no margin, and its format.
pub(crate) struct ProposalText<'a> {
    text: Cow<'a, [u8]>,
    format: Format,
}

impl<'a> ProposalText<'a> {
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
            .ok_or_else(|| {
                text::wrong_encoding(&text).map_or_else(no_edit, |problem| {
                    Error::new(
                        ErrorCode::BadProposal,
                        format_args!("the proposal {problem}"),
                        "save it as UTF-8",
                    )
                })
            })?;
        let Some((_, offset, line)) = mark.filter(|_| format != Format::Json) else {
            return Ok(Self { text, format });
        };
        // The first mark shows how the whole was saved or pasted: with other line ends, or with a margin.
        let margin = Some(margin(line))
            .filter(|margin| !margin.is_empty() && is_indented(&text[offset..], margin, format));
        let (margin, crlf) = (margin.unwrap_or_default(), line.ends_with(b"\r"));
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

    pub fn edits(&self) -> Result<EditList<'_>> {
        let lines: Vec<_> = lines(&self.text).collect();
        let mut prose = Prose::new(&lines, self.format);
        let list = match self.format {
            Format::Json => {
                let list = json::parse(&self.text)?;
                // A JSON string holds no line end, so no line of the edits themselves can start a mark.
                (0..lines.len()).try_for_each(|index| prose.pass(index))?;
                list
            }
            Format::Diff => diff::parse(&lines, self.text.ends_with(b"\n"), &mut prose)?,
            Format::Blocks => blocks::parse(&lines, &mut prose)?,
            Format::Envelope => envelope::parse(&lines, &mut prose)?,
        };
        prose.finish(list)
    }
}

/// The first line that opens an edit, with its format and offset.
fn first_mark(text: &[u8], forced: Option<Format>) -> Option<(Format, usize, &[u8])> {
    // A commit message may quote anything.
    let mail = starts_commit(lines(text).next()?) && memchr::memmem::find(text, b"\ndiff --git ").is_some();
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

/// Whether the whole first edit has this margin. Otherwise only its marker is padded.
fn is_indented(text: &[u8], margin: &[u8], format: Format) -> bool {
    let closes = |line: &[u8]| closes_block(line.trim_ascii()) || closes_envelope(line);
    let mut edit = lines(text).take_while(|line| !closes(line));
    format == Format::Diff || edit.all(|line| is_blank(line) || line.starts_with(margin))
}
