//! Writes the replacement of a loose match in the file's own style. Pure.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use super::anchor::{LinedText, Match, Needle};
use super::edit::Failure;
use super::ladder::Level;
use super::markers::margin;
use super::splice::Splice;
use super::typography;

pub(super) fn with_line_end(text: &[u8], line_end: Option<&[u8]>) -> Vec<u8> {
    let Some(line_end) = line_end else { return text.to_vec() };
    let pieces =
        text.split_inclusive(|&byte| byte == b'\n').flat_map(|line| match line.strip_suffix(b"\n") {
            Some(line) => [line.strip_suffix(b"\r").unwrap_or(line), line_end],
            None => [line, b""],
        });
    pieces.collect::<Vec<_>>().concat()
}

/// Lines that the edit leaves alone keep the file's bytes.
pub(super) fn rewrite(
    text: &LinedText<'_>,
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

    let typed = new.clone();
    if level == Level::Unicode {
        let respelled = typography::keep(&old.concat(), &own.concat(), replace)?;
        new = respelled.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    }
    let skip = usize::from(!at_margin);
    if let Some(reindent) =
        text.reindent(needle.lines, found.line, skip).filter(|_| level >= Level::Indentation)
    {
        let [whole_typed, whole_new] =
            [&typed, &new].map(|lines| lines.iter().skip(skip).map(Vec::as_slice).collect::<Vec<_>>());
        let moved = reindent.for_edit(&needle.lines[skip..], &whole_typed)?.apply(&whole_new, text.bytes)?;
        new.splice(skip.min(new.len()).., moved);
    }
    let mut untouched: HashMap<&[u8], VecDeque<&[u8]>> = HashMap::new();
    for (old, own) in old.iter().zip(&own).take(old.len() - same_end).skip(same_start.max(skip)) {
        if own.ends_with(b"\n") {
            untouched.entry(old).or_default().push_back(own);
        }
    }
    let mut bytes = own[..same_start].concat();
    for (typed, new) in typed.iter().zip(&new).take(new.len() - same_end).skip(same_start) {
        // Where the replacement was not moved like the anchor, an equal line is a changed one.
        let kept = untouched
            .get_mut(&typed[..])
            .and_then(VecDeque::pop_front)
            .filter(|own| margin(own) == margin(new));
        bytes.extend(kept.map_or_else(|| with_line_end(new, text.line_end(found.line)), <[u8]>::to_vec));
    }
    bytes.extend(own[own.len() - same_end..].concat());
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
