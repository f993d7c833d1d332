//! Carries an edit's indentation over to the file's, from the lines on which the two matched. Pure.

use std::collections::BTreeMap;

use super::edit::Failure;
use super::margin;

/// The columns that a tab counts for, where only the order of depths matters.
const TAB: usize = 4;

fn width(margin: &[u8]) -> usize {
    margin.iter().map(|&byte| if byte == b'\t' { TAB } else { 1 }).sum()
}

/// For each depth of the edit, the file's margin.
pub(super) struct Reindent {
    margins: BTreeMap<usize, Vec<u8>>,
}

impl Reindent {
    /// From pairs of an edit's line and the file's. `None` unless deeper in one means deeper in the other, since
    /// in some languages that is the program's structure.
    pub fn between<'a>(pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Option<Self> {
        let mut margins = BTreeMap::new();
        for (edit, file) in pairs.filter(|(edit, _)| !edit.trim_ascii().is_empty()) {
            let known = margins.entry(width(margin(edit))).or_insert_with(|| margin(file).to_vec());
            if width(known) != width(margin(file)) {
                return None;
            }
        }
        margins.values().map(|margin| width(margin)).is_sorted_by(|a, b| a < b).then_some(Self { margins })
    }

    /// Gives new lines the file's indentation. `file` shows its habits where the matched lines do not.
    pub fn apply(&self, lines: &[&[u8]], file: &[u8]) -> Result<Vec<Vec<u8>>, Failure> {
        let depths =
            lines.iter().filter(|line| !line.trim_ascii().is_empty()).map(|line| width(margin(line)));
        let mut depths: Vec<_> = depths.chain(self.margins.keys().copied()).collect();
        depths.sort_unstable();
        // One column is the alignment of a comment, and no level.
        let step =
            depths.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 1).min().unwrap_or(TAB);
        let shown = self.margins.values().map(Vec::as_slice).find(|margin| !margin.is_empty());
        let tabs = shown
            .or_else(|| super::lines(file).map(margin).find(|margin| !margin.is_empty()))
            .is_some_and(|margin| margin[0] == b'\t');
        // How many of the file's columns stand for how many of the edit's.
        let scale = match (self.margins.first_key_value(), self.margins.last_key_value()) {
            (Some((low, outer)), Some((high, inner))) if low < high => {
                (width(inner) - width(outer), high - low)
            }
            _ if tabs => (TAB, step),
            _ => (1, 1),
        };
        lines.iter().map(|line| self.line(line, scale, tabs)).collect()
    }

    fn line(&self, line: &[u8], (columns, per): (usize, usize), tabs: bool) -> Result<Vec<u8>, Failure> {
        let (depth, text) = (width(margin(line)), &line[margin(line).len()..]);
        let nearest = self.margins.range(..=depth).next_back().or(self.margins.first_key_value());
        let Some((&known, margin)) = nearest.filter(|_| !text.trim_ascii().is_empty()) else {
            return Ok(line.to_vec());
        };
        let scaled = |difference: usize| if difference == 1 { 1 } else { difference * columns / per };
        let fill = |columns: usize| {
            if tabs {
                [b"\t".repeat(columns / TAB), b" ".repeat(columns % TAB)].concat()
            } else {
                b" ".repeat(columns)
            }
        };
        let margin = if depth >= known {
            [margin.clone(), fill(scaled(depth - known).min(4096))].concat()
        } else {
            let too_shallow = || {
                Failure::Error(
                    "the new text cannot be indented to fit; give the file's own indentation".into(),
                )
            };
            fill(width(margin).checked_sub(scaled(known - depth)).ok_or_else(too_shallow)?)
        };
        Ok([&margin, text].concat())
    }
}
