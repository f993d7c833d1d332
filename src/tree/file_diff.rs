//! A change as a person reads it: file by file, with a move as one file, and text in hunks. It only reads the change.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use similar::{ChangeTag, DiffOp, DiffTag};

use super::{Blob, Change, Mode, RelPath, moves};
use crate::support::steps;

/// A larger file is not compared line by line.
const LARGEST_TEXT: u64 = 32 << 20;
const CONTEXT_LINES: usize = 3;

#[derive(Clone)]
pub(crate) struct FileDiff {
    pub path: RelPath,
    /// Where it was, if it has moved.
    pub from: Option<RelPath>,
    pub old: Option<Blob>,
    pub new: Option<Blob>,
}

/// Neighbouring edits, with the lines around them.
pub(crate) struct Hunk {
    /// Its lines in each version, counted from 0.
    pub old: Range<usize>,
    pub new: Range<usize>,
    pub lines: Vec<(ChangeTag, Vec<u8>)>,
}

impl FileDiff {
    pub fn all(change: &Change) -> io::Result<Vec<Self>> {
        let (files, mut moves) = (change.files(), moves(change)?);
        let is_link = |side: Option<Blob>| side.is_some_and(|blob| blob.mode == Mode::Link);
        moves.retain(|to, from| is_link(files[*to].new) == is_link(files[*from].old));
        let gone = BTreeSet::from_iter(moves.values().copied());
        let diffs = files.iter().filter(|(path, _)| !gone.contains(path)).map(|(path, delta)| {
            let from = moves.get(path).copied();
            Self {
                path: path.clone(),
                from: from.cloned(),
                old: from.map_or(delta.old, |from| files[from].old),
                new: delta.new,
            }
        });
        Ok(diffs.collect())
    }

    /// Its two versions, if both are text.
    pub fn texts(&self, change: &Change) -> io::Result<Option<[Vec<u8>; 2]>> {
        let text = |side: Option<Blob>| match side {
            None => Ok(Some(Vec::new())),
            Some(blob) if blob.size > LARGEST_TEXT => Ok(None),
            Some(blob) => {
                change.read(&blob).map(|content| Some(content.bytes).filter(|bytes| !bytes.contains(&0)))
            }
        };
        Ok(text(self.old)?.zip(text(self.new)?).map(Into::into))
    }

    /// How many lines it gains and loses, if it is text.
    pub fn counts(&self, change: &Change) -> io::Result<Option<(usize, usize)>> {
        Ok(self.texts(change)?.map(|[old, new]| {
            let [old, new] = [&old[..], &new[..]].map(steps::lines);
            let kept = steps::between(&old, &new).into_iter().filter(|step| step.tag() == DiffTag::Equal);
            let kept: usize = kept.map(|step| step.old_range().len()).sum();
            (new.len() - kept, old.len() - kept)
        }))
    }
}

impl Hunk {
    pub fn between(before: &[u8], after: &[u8]) -> Vec<Self> {
        let ([old, new], mut shift) = ([before, after].map(steps::lines), 0isize);
        let hunk = |group: Vec<DiffOp>| {
            let lines = Vec::from_iter(group.iter().flat_map(|step| step.iter_changes(&old, &new)));
            let without = |tag| lines.iter().filter(|line| line.tag() != tag).count();
            let (old_count, new_count) = (without(ChangeTag::Insert), without(ChangeTag::Delete));
            let start = lines.iter().find_map(|line| line.old_index()).unwrap_or(0);
            let new_start = start.saturating_add_signed(shift);
            shift += new_count as isize - old_count as isize;
            let lines = lines.iter().map(|line| (line.tag(), line.value().to_vec())).collect();
            Self { old: start..start + old_count, new: new_start..new_start + new_count, lines }
        };
        similar::group_diff_ops(steps::between(&old, &new), CONTEXT_LINES).into_iter().map(hunk).collect()
    }

    /// What `before` becomes with some of its hunks, which are in order.
    pub fn apply<'a>(before: &[u8], hunks: impl IntoIterator<Item = &'a Self>) -> Vec<u8> {
        let (old, mut text, mut done) = (steps::lines(before), Vec::new(), 0);
        for hunk in hunks {
            text.extend(old[done..hunk.old.start].concat());
            text.extend(
                hunk.lines.iter().filter(|(tag, _)| *tag != ChangeTag::Delete).flat_map(|(_, line)| line),
            );
            done = hunk.old.end;
        }
        [text, old[done..].concat()].concat()
    }

    pub fn header(&self) -> String {
        let range = |lines: &Range<usize>| {
            format!("{},{}", lines.start + usize::from(!lines.is_empty()), lines.len())
        };
        format!("@@ -{} +{} @@", range(&self.old), range(&self.new))
    }
}
