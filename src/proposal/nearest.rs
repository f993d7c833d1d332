//! Shows the passage that a failed anchor most resembles. It only ever explains, and never places an edit. Pure.

use std::collections::HashMap;

use super::anchor::LinedText;
use super::edit::Failure;
use crate::support::text;

const MOST_LINES: usize = 12;

pub(super) fn not_found(text: &LinedText<'_>, wanted: &[&[u8]]) -> Failure {
    let Some(start) = by_equal_lines(text, wanted).or_else(|| by_letter_pairs(text, wanted)) else {
        return Failure::NotFound("the anchor is not in the file, and nothing there resembles it".into());
    };
    let end = (start + wanted.len()).min(text.len());
    let differs = (start..end).find(|&at| text.line(at).trim_ascii() != wanted[at - start].trim_ascii());
    let from = differs.map_or(start, |at| at.saturating_sub(MOST_LINES / 2).max(start));
    let show = |at: usize| {
        let line = text.line(at).trim_ascii_end();
        format!(
            "\n{:>5} | {}",
            at + 1,
            text::head(&String::from_utf8_lossy(&line[..line.len().min(1000)]), 200)
        )
    };
    let passage: String = (from..end).take(MOST_LINES).map(show).collect();
    Failure::NotFound(format!(
        "the anchor is not in the file; the nearest passage is at line {}:{passage}",
        start + 1
    ))
}

/// Each line of the text that the anchor also has votes for where the anchor would start, by its length.
fn by_equal_lines(text: &LinedText<'_>, wanted: &[&[u8]]) -> Option<usize> {
    let offsets: HashMap<_, _> =
        wanted.iter().enumerate().rev().map(|(at, line)| (line.trim_ascii(), at)).collect();
    let mut votes = vec![0; text.len()];
    for at in 0..text.len() {
        let line = text.line(at).trim_ascii();
        if let Some(offset) = offsets.get(line).filter(|_| line.len() > 2) {
            votes[at.saturating_sub(*offset)] += line.len();
        }
    }
    votes
        .iter()
        .enumerate()
        .rev()
        .max_by_key(|(_, votes)| **votes)
        .filter(|(_, votes)| **votes > 0)
        .map(|(at, _)| at)
}

fn by_letter_pairs(text: &LinedText<'_>, wanted: &[&[u8]]) -> Option<usize> {
    let (offset, longest) =
        wanted.iter().map(|line| line.trim_ascii()).enumerate().max_by_key(|(_, line)| line.len())?;
    let pair = |pair: &[u8]| usize::from(pair[0]) << 8 | usize::from(pair[1]);
    let mut known = vec![false; 1 << 16];
    longest.windows(2).for_each(|letters| known[pair(letters)] = true);
    let likeness = |at: usize| {
        let line = text.line(at).trim_ascii();
        let shared = line.windows(2).filter(|letters| known[pair(letters)]).count().min(longest.len());
        (shared * 10_000 / (line.len() + longest.len()).max(1), std::cmp::Reverse(at))
    };
    (0..text.len())
        .map(likeness)
        .max()
        .filter(|(score, _)| *score > 0)
        .map(|(_, at)| at.0.saturating_sub(offset))
}
