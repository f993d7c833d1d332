//! Moves a change onto today's tree by a three-way merge. Reads the tree, and writes only a new pack.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use diffy::{ConflictStyle, MergeOptions};
use serde::{Deserialize, Serialize};

use super::attributes::merges_by_union;
use super::overlaid::Tree;
use super::{Change, ChangeBuilder, Content, Delta, Mode, RelPath};
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::text;

/// An overlap that is left for the user to resolve.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unresolved {
    /// This file has conflict markers.
    Markers(RelPath),
    /// What cannot hold markers has one of its two versions at this path, beside the other.
    Beside(RelPath),
}

pub(crate) struct Merged {
    pub change: Change,
    pub unresolved: Vec<Unresolved>,
}

impl Unresolved {
    pub fn path(&self) -> &RelPath {
        let (Self::Markers(path) | Self::Beside(path)) = self;
        path
    }

    /// Whether `change` still has it.
    pub fn stands(&self, change: &Change) -> io::Result<bool> {
        let markers = |side| -> io::Result<usize> {
            let bytes = change.read_side(side)?.map(|content| content.bytes).unwrap_or_default();
            let is_marker = |line: &&[u8]| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> ");
            Ok(bytes.split(|&byte| byte == b'\n').filter(is_marker).count())
        };
        match self {
            Self::Beside(top) => {
                Ok(change.files().iter().any(|(path, delta)| delta.new.is_some() && path.starts_with(top)))
            }
            Self::Markers(path) => change
                .files()
                .get(path)
                .map_or(Ok(false), |delta| Ok(markers(delta.new)? > markers(delta.old)?)),
        }
    }
}

/// The paths that keep a change from applying to `base`: those that no longer hold what it started from, and new
/// files that something is in the way of.
pub(crate) fn clashes(change: &Change, base: &Tree<'_>) -> Result<BTreeSet<RelPath>> {
    let mut paths = BTreeSet::new();
    for (path, delta) in change.files() {
        let mut look = || {
            paths.extend((base.entry(path)? != delta.before()).then(|| path.clone()));
            paths.extend(delta.old.is_none().then(|| obstacle(change, base, path)).transpose()?.flatten());
            Ok::<_, io::Error>(())
        };
        look().context(format_args!("read {path}"))?;
    }
    Ok(paths)
}

/// Where `base` has a file in place of one of this path's folders, or a folder with files in its own place.
fn obstacle(change: &Change, base: &Tree<'_>, path: &RelPath) -> io::Result<Option<RelPath>> {
    let stays = |path: &RelPath| -> io::Result<bool> {
        let deletion = change.files().get(path).filter(|delta| delta.new.is_none());
        deletion.map_or(Ok(true), |delta| Ok(delta.before() != base.entry(path)?))
    };
    for folder in path.folders() {
        if base.has_file(&folder)? {
            return Ok(stays(&folder)?.then_some(folder));
        }
    }
    Ok(base.holds(path, stays)?.then(|| path.clone()))
}

/// Refuses where the two overlap.
pub(crate) fn rebase(change: &Change, base: &Tree<'_>, packs: &Path) -> Result<Change> {
    let mut merger = Merger::new(change, base, packs);
    merger.run()?;
    if merger.overlaps.is_empty() {
        return Ok(merger.builder.seal());
    }
    let message = format!(
        "conflict: {} changed in the project meanwhile, and the edits overlap",
        text::some(merger.overlaps)
    );
    let hint = "`sandbox rebase --markers` moves the scratch to today's files, and marks the overlaps for you to resolve";
    Err(Error::new(ErrorCode::MergeConflict, message, hint))
}

pub(crate) fn rebase_with_markers(change: &Change, base: &Tree<'_>, packs: &Path) -> Result<Merged> {
    let mut merger = Merger::new(change, base, packs);
    merger.run()?;
    merger.unresolved.dedup();
    Ok(Merged { change: merger.builder.seal(), unresolved: merger.unresolved })
}

/// "Ours" is the change's side, and "theirs" the project's.
struct Merger<'a> {
    change: &'a Change,
    base: &'a Tree<'a>,
    builder: ChangeBuilder,
    overlaps: Vec<RelPath>,
    unresolved: Vec<Unresolved>,
}

impl<'a> Merger<'a> {
    fn new(change: &'a Change, base: &'a Tree<'a>, packs: &Path) -> Self {
        Self {
            change,
            base,
            builder: ChangeBuilder::new(packs),
            overlaps: Vec::new(),
            unresolved: Vec::new(),
        }
    }

    fn run(&mut self) -> Result<()> {
        // Deletions come last, since one that is half of a rename rewrites the other half.
        let (deletions, writes): (Vec<_>, Vec<_>) =
            self.change.files().iter().partition(|(_, delta)| delta.new.is_none());
        writes
            .into_iter()
            .chain(deletions)
            .try_for_each(|(path, delta)| self.merge(path, delta).context(format_args!("merge {path}")))
    }

    fn put(&mut self, path: &RelPath, content: Option<&Content>) -> io::Result<()> {
        let delta = Delta { old: self.base.blob(&self.builder, path)?, new: self.builder.content(content)? };
        self.builder.set(path.clone(), delta);
        Ok(())
    }

    fn merge(&mut self, path: &RelPath, delta: &Delta) -> io::Result<()> {
        if let Some(top) = delta.new.map(|_| obstacle(self.change, self.base, path)).transpose()?.flatten() {
            let aside = self.free_name(&top, ".ours")?;
            let moved = RelPath::new([aside.bytes(), &path.bytes()[top.bytes().len()..]].concat())
                .unwrap_or(aside.clone());
            self.leave(path, Unresolved::Beside(aside));
            return self.put(&moved, self.change.read_side(delta.new)?.as_ref());
        }
        let today = self.base.entry(path)?;
        if today == delta.before() || today == delta.after() {
            let delta = Delta {
                old: self.base.blob(&self.builder, path)?,
                new: self.builder.blob(self.change, delta.new)?,
            };
            self.builder.set(path.clone(), delta);
            return Ok(());
        }
        let (old, ours, theirs) =
            (self.change.read_side(delta.old)?, self.change.read_side(delta.new)?, self.base.read(path)?);
        if let Some(to) = self.renamed_to(delta)?.filter(|_| theirs.is_some()) {
            // The project's edit follows the file to its new name.
            self.put(&to, theirs.as_ref())?;
            return self.put(path, None);
        }
        if let (Some(old), Some(ours), Some(theirs)) = (&old, &ours, &theirs)
            && let Some(merged) = cleanly(old, ours, theirs)
                .or_else(|| merges_by_union(self.base, path).then(|| by_union(old, ours, theirs))?)
        {
            return self.put(path, Some(&merged));
        }
        if let Some(marked) = with_markers(&old, &ours, &theirs) {
            self.leave(path, Unresolved::Markers(path.clone()));
            return self.put(path, Some(&marked));
        }
        let (suffix, stays, moves) =
            if theirs.is_some() { (".theirs", ours, theirs) } else { (".ours", theirs, ours) };
        let aside = self.free_name(path, suffix)?;
        self.put(path, stays.as_ref()).and_then(|()| self.put(&aside, moves.as_ref()))?;
        self.leave(path, Unresolved::Beside(aside));
        Ok(())
    }

    fn leave(&mut self, path: &RelPath, unresolved: Unresolved) {
        self.overlaps.push(path.clone());
        self.unresolved.push(unresolved);
    }

    /// The one new path to which the change moves a deleted file's very bytes.
    fn renamed_to(&self, deleted: &Delta) -> io::Result<Option<RelPath>> {
        let files = self.change.files().iter().filter(|_| deleted.new.is_none());
        let twins: Vec<_> = files
            .filter(|(_, delta)| delta.before() == deleted.before() || delta.after() == deleted.before())
            .collect();
        match twins.iter().filter(|(_, delta)| delta.old.is_none()).collect::<Vec<_>>()[..] {
            [(to, _)]
                if twins.len() == 2
                    && self.base.is_free(to)?
                    && obstacle(self.change, self.base, to)?.is_none() =>
            {
                Ok(Some((*to).clone()))
            }
            _ => Ok(None),
        }
    }

    fn free_name(&self, path: &RelPath, suffix: &str) -> io::Result<RelPath> {
        let mut name = path.parent().join([path.name(), suffix.as_bytes()].concat());
        while self.change.has(&name) || !self.base.is_free(&name)? {
            name = name.parent().join([name.name(), b"_"].concat());
        }
        Ok(name)
    }
}

/// The side that changed, if at most one did.
fn one_sided<T: PartialEq>(old: T, ours: T, theirs: T) -> Option<T> {
    if ours == old || ours == theirs { Some(theirs) } else { (theirs == old).then_some(ours) }
}

fn is_text(side: &Content) -> bool {
    side.mode != Mode::Link && !side.bytes.contains(&0)
}

fn cleanly(old: &Content, ours: &Content, theirs: &Content) -> Option<Content> {
    let sides = [old, ours, theirs];
    if sides.iter().any(|side| side.mode == Mode::Link) {
        return None;
    }
    let bytes = one_sided(&old.bytes, &ours.bytes, &theirs.bytes).cloned().or_else(|| {
        sides
            .into_iter()
            .all(is_text)
            .then(|| diffy::merge_bytes(&old.bytes, &ours.bytes, &theirs.bytes).ok())?
    })?;
    Some(Content { mode: one_sided(old.mode, ours.mode, theirs.mode)?, bytes })
}

/// Where the two overlap, the project's lines come first, as those of a commit that was there before.
fn by_union(old: &Content, ours: &Content, theirs: &Content) -> Option<Content> {
    const MARKER: usize = 61;
    let mut options = MergeOptions::new();
    let options = options.set_conflict_style(ConflictStyle::Merge).set_conflict_marker_length(MARKER);
    let marked = [old, ours, theirs]
        .into_iter()
        .all(is_text)
        .then(|| options.merge_bytes(&old.bytes, &theirs.bytes, &ours.bytes).err())??;
    let is_marker = |line: &&[u8]| {
        [b'<', b'=', b'>']
            .iter()
            .any(|sign| line.starts_with(&[*sign; MARKER]) && line.get(MARKER) != Some(sign))
    };
    let bytes = marked
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| !is_marker(line))
        .flatten()
        .copied()
        .collect();
    Some(Content { mode: one_sided(old.mode, ours.mode, theirs.mode)?, bytes })
}

/// A side that was deleted shows as an empty one. `None` where markers cannot show what differs.
fn with_markers(old: &Option<Content>, ours: &Option<Content>, theirs: &Option<Content>) -> Option<Content> {
    if ![old, ours, theirs].into_iter().flatten().all(is_text) {
        return None;
    }
    // A marker has to start a line.
    let lines = |side: &Option<Content>| {
        let mut bytes = side.as_ref().map(|content| content.bytes.clone()).unwrap_or_default();
        bytes.extend(bytes.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
        bytes
    };
    let mut options = MergeOptions::new();
    let bytes = options
        .set_conflict_style(ConflictStyle::Merge)
        .merge_bytes(&lines(old), &lines(ours), &lines(theirs))
        .err()?;
    Some(Content { mode: ours.as_ref().or(theirs.as_ref())?.mode, bytes })
}
