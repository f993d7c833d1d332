//! The formats, and the lines that mark each. Pure.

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

pub(super) const JSON_OPS: [&str; 4] = ["search_replace", "write_file", "delete_file", "rename_file"];

/// The lines of a text without their line feeds.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let last = (!text.is_empty() && !text.ends_with(b"\n")).then_some(text.len());
    memchr::memchr_iter(b'\n', text)
        .chain(last)
        .map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

pub(super) fn margin(line: &[u8]) -> &[u8] {
    &line[..line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()]
}

pub(super) fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}

pub(super) fn contains(line: &[u8], part: &str) -> bool {
    memchr::memmem::find(line, part.as_bytes()).is_some()
}

pub(super) fn is_fence(line: &[u8]) -> bool {
    line.starts_with(b"```") || line.starts_with(b"~~~")
}

/// The first line of a mail from `git format-patch`, or of a commit in `git log`.
pub(super) fn starts_commit(line: &[u8]) -> bool {
    let id = line.strip_prefix(b"From ").or_else(|| line.strip_prefix(b"commit "));
    id.is_some_and(|id| id.len() >= 40 && id[..40].iter().all(u8::is_ascii_hexdigit))
}

/// The length of a block's marker, if the line is a run of one of `signs` followed by `word`.
pub(super) fn block_marker(line: &[u8], signs: &[u8], word: &[u8]) -> Option<usize> {
    let sign = line.first().filter(|sign| signs.contains(sign))?;
    let run = line.iter().take_while(|byte| *byte == sign).count();
    let rest = line[run..].trim_ascii();
    (run >= 3 && rest.strip_suffix(b">").unwrap_or(rest) == word).then_some(run)
}

pub(super) fn opens_block(line: &[u8]) -> Option<usize> {
    block_marker(line, b"<-", b"SEARCH")
}

pub(super) fn closes_block(line: &[u8]) -> bool {
    block_marker(line, b">+", b"REPLACE").is_some()
}

pub(super) fn calls_apply_patch(line: &[u8]) -> bool {
    contains(line, "apply_patch") || contains(line, "applypatch")
}

/// An envelope may start inside a shell's quotes.
pub(super) fn opens_envelope(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    let start = line.strip_suffix(b" ***").unwrap_or(line).strip_suffix(b"*** Begin Patch");
    start.is_some_and(|start| start.is_empty() || calls_apply_patch(start))
}

pub(super) fn closes_envelope(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"*** End Patch")
}

/// The format whose first mark this line is. JSON has no such line.
pub(super) fn opens(line: &[u8], next: Option<&[u8]>) -> Option<Format> {
    let line = line.trim_ascii();
    let names_files =
        line.starts_with(b"--- ") && next.is_some_and(|next| next.trim_ascii_start().starts_with(b"+++ "));
    if names_files || line.starts_with(b"diff --git ") {
        Some(Format::Diff)
    } else if opens_block(line).is_some() {
        Some(Format::Blocks)
    } else {
        opens_envelope(line).then_some(Format::Envelope)
    }
}
