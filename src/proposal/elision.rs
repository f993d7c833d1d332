//! Notices where code goes and a comment such as "rest unchanged" comes. Pure.

use crate::support::text;

/// The comment that stands in for the old lines, if one does.
pub(super) fn elision<'l>(
    old: impl Iterator<Item = &'l [u8]>,
    mut new: impl Iterator<Item = &'l [u8]>,
) -> Option<String> {
    let comment = new.find(|line| is_elision(line))?.trim_ascii();
    let old: Vec<_> = old.map(<[u8]>::trim_ascii).collect();
    (!old.is_empty() && !old.contains(&comment))
        .then(|| text::visible(text::head(&String::from_utf8_lossy(comment), 80)))
}

pub(super) fn is_elision(line: &[u8]) -> bool {
    const PHRASES: [&str; 9] = [
        "unchanged",
        "rest of",
        "existing code",
        "remains the same",
        "stays the same",
        "same as before",
        "omitted",
        "previous code",
        "as before",
    ];
    let line = line.trim_ascii();
    let comment = [&b"#"[..], b"//", b"/*", b"{/*", b"<!--", b"--", b"...", b";"]
        .iter()
        .any(|start| line.starts_with(start));
    comment && line.len() < 100 && {
        let text = String::from_utf8_lossy(line).to_lowercase();
        let terse = text.contains("...") || text.contains('…') || text.split_whitespace().count() <= 8;
        terse && PHRASES.iter().any(|phrase| text.contains(phrase))
    }
}
