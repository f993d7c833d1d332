//! Reads the lines that git adds to a diff: modes, renames, ids and binary data. Pure.

use super::edit::{Binary, GitMode, Origin, Patch, PatchKind};
use super::markers::is_fence;
use super::refusals::malformed;
use crate::support::error::Result;
use crate::tree::unquote;

/// Reads one extended header line, and says whether it was one.
pub(super) fn read_line<'a>(
    lines: &[&'a [u8]],
    at: usize,
    patch: &mut Patch<'a>,
    path: &mut Option<Vec<u8>>,
) -> Result<bool> {
    let Some(&line) = lines.get(at) else { return Ok(false) };
    let after = |label: &str| line.strip_prefix(label.as_bytes());
    let name = |text: &[u8]| unquote(text).map_or(text.to_vec(), |(name, _)| name);
    let mode = |text: &[u8]| match text.trim_ascii() {
        b"120000" => Ok(Some(GitMode::Link)),
        b"160000" => Err(malformed(at, "a submodule's commit is no file; leave it out of the diff")),
        [b'1', b'0', b'0', owner @ b'0'..=b'7', _, _] => {
            Ok(Some(if owner & 1 == 1 { GitMode::Executable } else { GitMode::Plain }))
        }
        _ => Err(malformed(at, "the file mode is unknown")),
    };
    if let Some(text) = after("old mode ") {
        patch.old_mode = mode(text)?;
    } else if let Some(text) = after("new mode ") {
        patch.new_mode = mode(text)?;
    } else if let Some(text) = after("new file mode ") {
        (patch.kind, patch.new_mode) = (PatchKind::Create, mode(text)?);
    } else if let Some(text) = after("deleted file mode ") {
        (patch.kind, patch.old_mode) = (PatchKind::Delete, mode(text)?);
    } else if let Some(text) = after("rename from ").or_else(|| after("copy from ")) {
        patch.origin = Some(Origin { path: name(text), stays: line.starts_with(b"copy") });
    } else if let Some(text) = after("rename to ").or_else(|| after("copy to ")) {
        *path = Some(name(text));
    } else if let Some(text) = after("index ") {
        let mut words = text.split(|&byte| byte == b' ').filter(|word| !word.is_empty());
        let ids = words.next().unwrap_or_default();
        patch.ids = memchr::memmem::find(ids, b"..").map(|at| (&ids[..at], &ids[at + 2..]));
        patch.old_mode = words.next().map_or(Ok(patch.old_mode), mode)?;
    } else {
        return Ok(after("similarity index ").or_else(|| after("dissimilarity index ")).is_some());
    }
    Ok(true)
}

/// Takes the forward half of a binary patch; the reverse half is passed over as prose.
pub(super) fn binary<'a>(lines: &[&'a [u8]], at: usize) -> Result<Option<Binary<'a>>> {
    if lines.get(at).is_none_or(|line| line.trim_ascii() != b"GIT binary patch") {
        return Ok(None);
    }
    let header = lines.get(at + 1).and_then(|line| str::from_utf8(line).ok()?.trim().split_once(' '));
    let Some((kind @ ("literal" | "delta"), Ok(size))) = header.map(|(kind, size)| (kind, size.parse()))
    else {
        return Err(malformed(at, "the binary patch has no `literal` or `delta` line"));
    };
    let lines: Vec<_> = lines[at + 2..]
        .iter()
        .map(|line| line.trim_ascii_end())
        .take_while(|line| !line.is_empty() && !is_fence(line))
        .collect();
    Ok(Some(Binary { is_delta: kind == "delta", size, lines }))
}
