//! Makes a `Change`: copies bytes into a new pack, and seals them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::pack::Pack;
use super::{Blob, Change, Content, Delta, Mode, RelPath, Root};
use crate::support::error::{Context, Result};

/// Threads can add bytes side by side.
pub(crate) struct ChangeBuilder {
    folder: PathBuf,
    files: BTreeMap<RelPath, Delta>,
    pack: OnceLock<Pack>,
}

impl ChangeBuilder {
    /// The pack is made in `folder`, once there is something to put in it.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), files: BTreeMap::new(), pack: OnceLock::new() }
    }

    fn pack(&self) -> io::Result<&Pack> {
        self.pack.get().map_or_else(|| Pack::new(&self.folder).map(|new| self.pack.get_or_init(|| new)), Ok)
    }

    pub fn content(&self, content: Option<&Content>) -> io::Result<Option<Blob>> {
        content.map(|content| self.pack()?.add(content)).transpose()
    }

    pub fn path(&self, root: &Root, path: &RelPath) -> io::Result<Option<Blob>> {
        root.mode(path)?.map(|mode| self.path_with_mode(root, path, mode)).transpose()
    }

    pub fn path_with_mode(&self, root: &Root, path: &RelPath, mode: Mode) -> io::Result<Blob> {
        self.pack()?.add_path(root, path, mode)
    }

    pub fn blob(&self, from: &Change, blob: Option<Blob>) -> io::Result<Option<Blob>> {
        blob.map(|blob| self.pack()?.add_blob(from.pack()?, &blob)).transpose()
    }

    /// The old side of a path for a change that builds on `earlier`.
    pub fn original(&self, earlier: &Change, base: &Root, path: &RelPath) -> io::Result<Option<Blob>> {
        match earlier.files.get(path) {
            Some(delta) => self.blob(earlier, delta.old),
            None => self.path(base, path),
        }
    }

    /// Records a path, unless its two sides are the same.
    pub fn set(&mut self, path: RelPath, delta: Delta) {
        if delta.before() != delta.after() {
            self.files.insert(path, delta);
        }
    }

    /// Says that a path held something else than was read for its old side.
    pub fn replace_old(&mut self, path: &RelPath, content: Option<&Content>) -> io::Result<()> {
        if let Some(delta) = self.files.remove(path) {
            let old = self.content(content)?;
            self.set(path.clone(), Delta { old, ..delta });
        }
        Ok(())
    }

    /// Takes over the paths of `earlier` that `wanted` picks.
    pub fn carry(&mut self, earlier: &Change, wanted: impl Fn(&RelPath) -> bool) -> io::Result<()> {
        for (path, delta) in earlier.files.iter().filter(|(path, _)| wanted(path)) {
            let delta = Delta { old: self.blob(earlier, delta.old)?, new: self.blob(earlier, delta.new)? };
            self.set(path.clone(), delta);
        }
        Ok(())
    }

    pub fn seal(self) -> Change {
        Change { files: Arc::new(self.files), pack: self.pack.into_inner().map(Arc::new) }
    }
}

/// What these changes come to, if each starts from those before it.
pub(crate) fn chain<'c>(changes: impl IntoIterator<Item = &'c Change>, packs: &Path) -> Result<Change> {
    let changes = Vec::from_iter(changes.into_iter().filter(|change| !change.is_empty()));
    if let [only] = changes[..] {
        return Ok(only.clone());
    }
    let mut ends = BTreeMap::new();
    for (change, path) in changes.iter().flat_map(|&change| change.paths().map(move |path| (change, path))) {
        ends.entry(path).or_insert((change, change)).1 = change;
    }
    let mut builder = ChangeBuilder::new(packs);
    for (path, (first, last)) in ends {
        let (start, end) = (first.files[path], last.files[path]);
        if start.before() != end.after() {
            let copy = || {
                Ok::<_, io::Error>(Delta {
                    old: builder.blob(first, start.old)?,
                    new: builder.blob(last, end.new)?,
                })
            };
            let delta = copy().context("join two changes")?;
            builder.set(path.clone(), delta);
        }
    }
    Ok(builder.seal())
}
