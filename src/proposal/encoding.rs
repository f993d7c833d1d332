//! Lets an edit in UTF-8 work on a file in another encoding, and leave that encoding as it was. Pure.

use std::ops::Range;

use super::edit::Failure;
use super::splice::{Splice, carry_out};
use crate::support::text;

pub(super) const BOM: &[u8] = b"\xef\xbb\xbf";

/// Calls `edit` on the file's text, without its byte order mark, and turns its splices into those of the file.
/// `added` is the text that the edit brings in.
pub(super) fn through_text<'a, T>(
    file: &[u8],
    added: impl IntoIterator<Item = &'a [u8]>,
    edit: impl FnOnce(&[u8]) -> Result<(Vec<Splice>, T), Failure>,
) -> Result<(Vec<Splice>, T), Failure> {
    let wide = match file {
        [0xff, 0xfe, rest @ ..] => text::from_utf16(rest, false).map(|text| (text, false)),
        [0xfe, 0xff, rest @ ..] => text::from_utf16(rest, true).map(|text| (text, true)),
        _ => None,
    };
    if let Some((text, big_endian)) = wide {
        let mut new = text.into_bytes();
        let (splices, extra) = edit(&new)?;
        carry_out(&mut new, &splices);
        let new = String::from_utf8(new)
            .map_err(|_| Failure::Error("the edit's encoding is not UTF-8, and the file is UTF-16".into()))?;
        let units = new.encode_utf16().flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes });
        return Ok((vec![(2..file.len(), units.collect())], extra));
    }
    if let Some(text) = file.strip_prefix(BOM) {
        let (mut splices, extra) = edit(text)?;
        for (range, new) in &mut splices {
            // New text that brings its own mark takes the place of the file's.
            let start = if range.start == 0 && new.starts_with(BOM) { 0 } else { range.start + BOM.len() };
            *range = start..range.end + BOM.len();
        }
        return Ok((splices, extra));
    }
    // Bytes that are not UTF-8 themselves come from a diff of this very file.
    let brings_unicode = added.into_iter().any(|text| !text.is_ascii() && str::from_utf8(text).is_ok());
    if brings_unicode && str::from_utf8(file).is_err() {
        return Err(Failure::Error(
            "the file's encoding is unknown, so the edit may add only ASCII text".into(),
        ));
    }
    edit(file)
}

/// Refuses a match that may split a character. In Shift JIS, Big5 or GBK, what looks like an ASCII letter after a
/// byte above 0x7f can be the second half of one.
pub(super) fn check_boundaries<'a>(
    text: &[u8],
    matches: impl Iterator<Item = &'a Range<usize>>,
) -> Result<(), Failure> {
    let utf8 = std::cell::LazyCell::new(|| str::from_utf8(text));
    let splits = |at: usize| {
        let may_split = at > 0 && text[at - 1] > 0x7f && !matches!(text.get(at), None | Some(b'\r' | b'\n'));
        may_split && !utf8.is_ok_and(|text| text.is_char_boundary(at))
    };
    let Some(at) = matches.flat_map(|range| [range.start, range.end]).find(|&at| splits(at)) else {
        return Ok(());
    };
    let line = memchr::memchr_iter(b'\n', &text[..at]).count() + 1;
    Err(Failure::Error(format!(
        "the match at line {line} may split a character of the file's encoding; anchor it on ASCII text"
    )))
}
