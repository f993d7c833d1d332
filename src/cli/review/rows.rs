//! A review as the rows of a page of some width. A long line is wrapped, so that none of it is out of sight. Pure.

use similar::ChangeTag;

use crate::cli::console::Tone;
use crate::cli::render;
use crate::ops::review::{Edit, Piece, Review};
use crate::support::text;
use crate::tree::{Blob, FileDiff, Mode};

/// The room for the cursor, a line's number and its sign.
const MARGIN: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Receipt,
    File,
    /// The first row of a piece.
    Piece,
    Line,
    Comment,
}

pub(super) struct Row {
    pub kind: Kind,
    pub tone: Option<Tone>,
    pub text: String,
    /// The piece that it belongs to. A file's row has its first.
    pub piece: Option<usize>,
    /// What a comment on it is about: the line's number, and the line with its sign.
    pub line: Option<(usize, String)>,
}

/// Splits text that is safe for a terminal into parts of at most `width` columns, after a space if one is near.
pub(super) fn wrap(text: &str, width: usize) -> Vec<String> {
    let (mut parts, mut used) = (vec![String::new()], 0);
    for c in text.chars() {
        let own = if c.is_ascii() { 1 } else { console::measure_text_width(c.encode_utf8(&mut [0; 4])) };
        if used + own > width.max(2) {
            let word = parts.last_mut().and_then(|part| {
                let space = part.rfind(' ').filter(|&at| at > part.len() * 3 / 4)?;
                Some(part.split_off(space + 1))
            });
            used = word.as_deref().map_or(0, console::measure_text_width);
            parts.push(word.unwrap_or_default());
        }
        used += own;
        parts.last_mut().into_iter().for_each(|part| part.push(c));
    }
    parts
}

/// Rows that belong to no piece, each with the colour of its first word.
pub(super) fn of_text(text: &str, width: usize) -> Vec<Row> {
    let rows = text.lines().flat_map(|line| {
        let tone = match line.split(':').next().unwrap_or_default() {
            "held" | "warning" => Some(Tone::Caution),
            "red" | "error" | "objection" | "conflict" | "fault" => Some(Tone::Bad),
            "green" => Some(Tone::Good),
            _ => None,
        };
        let row = move |text| Row { kind: Kind::Receipt, tone, text, piece: None, line: None };
        wrap(&line.replace('\t', "    "), width.saturating_sub(1)).into_iter().map(row)
    });
    rows.collect()
}

/// Where a comment on this row starts: with its file and line.
pub(super) fn place(review: &Review, row: &Row) -> String {
    let Some(piece) = row.piece.map(|piece| &review.pieces[piece]) else { return String::new() };
    let line = match (&row.line, &piece.edit) {
        (Some((number, _)), _) => format!(":{number}"),
        (None, Edit::Lines(hunk)) if row.kind != Kind::File => format!(":{}", hunk.new.start + 1),
        _ => String::new(),
    };
    format!("{}{line}: ", render::one_line(&review.receipt.files[piece.file].stat.path))
}

/// The rows of one piece, after that of its file if it is the first there.
pub(super) fn of_piece(review: &Review, index: usize, is_folded: bool, width: usize) -> Vec<Row> {
    let (Piece { file, edit, .. }, mut rows) = (&review.pieces[index], Vec::new());
    let row = |kind, tone, text| Row { kind, tone, text, piece: Some(index), line: None };
    let own = &review.receipt.files[*file];
    if index == 0 || review.pieces[index - 1].file != *file {
        let counts = own
            .stat
            .added
            .zip(own.stat.removed)
            .map(|(added, removed)| format!(", +{added} -{removed}"))
            .unwrap_or_default();
        let title = format!(
            "{} ({}{}{counts})",
            render::one_line(&own.stat.path),
            fate(&own.diff),
            text::word(&own.attention)
        );
        let mut parts = wrap(&title, width.saturating_sub(MARGIN)).into_iter();
        rows.extend(parts.next().map(|first| row(Kind::File, None, first)));
        rows.extend(parts.map(|more| row(Kind::Line, None, format!("    {more}"))));
    }
    let title = match edit {
        Edit::Lines(hunk) => hunk.header(),
        Edit::Move => {
            format!("moved from {}", render::one_line(own.stat.from.as_deref().unwrap_or_default()))
        }
        Edit::Mode => format!("was {}, is {}", mode(own.diff.old), mode(own.diff.new)),
        Edit::Bytes => {
            format!("not shown as text: {} bytes", own.diff.new.or(own.diff.old).map_or(0, |blob| blob.size))
        }
    };
    rows.push(row(Kind::Piece, Some(Tone::Caution), title));
    let Edit::Lines(hunk) = edit else { return rows };
    let mut next = hunk.new.start + 1;
    for &(tag, ref bytes) in hunk.lines.iter().filter(|_| !is_folded) {
        let (tone, number) = match tag {
            ChangeTag::Delete => (Some(Tone::Bad), String::new()),
            ChangeTag::Insert => (Some(Tone::Good), next.to_string()),
            ChangeTag::Equal => (None, next.to_string()),
        };
        let line = text::visible(&String::from_utf8_lossy(bytes));
        let line = line.strip_suffix('\n').map_or_else(|| format!("{line} (no line end)"), String::from);
        for (at, part) in
            wrap(&line.replace('\t', "    "), width.saturating_sub(MARGIN + 1)).into_iter().enumerate()
        {
            let text = format!("{:>6} {tag}{part}", if at == 0 { &number } else { "" });
            rows.push(Row {
                line: Some((next, format!("{tag}{}", text::head(&line, 200)))),
                ..row(Kind::Line, tone, text)
            });
        }
        next += usize::from(tag != ChangeTag::Delete);
    }
    rows
}

fn fate(file: &FileDiff) -> String {
    match (file.old, file.new) {
        (None, Some(new)) if matches!(new.mode, Mode::File(bits) if bits & 0o111 == 0) => "new, ".into(),
        (None, new) => format!("new as {}, ", mode(new)),
        (_, None) => "deleted, ".into(),
        _ => String::new(),
    }
}

fn mode(side: Option<Blob>) -> String {
    match side.map(|blob| blob.mode) {
        Some(Mode::File(bits)) => format!("mode {bits:o}"),
        _ => "a link".into(),
    }
}
