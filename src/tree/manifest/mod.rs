//! A stat manifest of the source: enough to tell later whether any of it changed, without hashing the tree.

mod by_content;
mod folder;
mod listing;
mod scan;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use folder::Folder;
use scan::Walk;

use super::overlaid::Tree;
use super::{Absent, Mode, RelPath, Root, Rules, Stamp};
use crate::support::digest::{Digest, Hasher};

pub(crate) struct Manifest {
    folders: BTreeMap<RelPath, Folder>,
}

impl Manifest {
    /// Walks `root`, which is the base of `rules` or a copy of it.
    pub fn take(root: &Root, rules: &Rules) -> io::Result<Self> {
        Ok(Self { folders: Walk::new(root, rules, None)?.run()? })
    }

    /// Walks again, without listing the folders that have not changed.
    pub fn again(&self, root: &Root, rules: &Rules) -> io::Result<Self> {
        Ok(Self { folders: Walk::new(root, rules, Some(&self.folders))?.run()? })
    }

    /// The paths that differ in a later manifest of `root`.
    pub fn changes(&self, later: &Self, root: &Root) -> BTreeSet<RelPath> {
        let empty = Folder::default();
        let mut changed: BTreeSet<_> = self.rewritten(root).cloned().collect();
        let added = later.folders.keys().filter(|path| !self.folders.contains_key(*path));
        for path in self.folders.keys().chain(added) {
            let [before, after] = [self, later].map(|manifest| manifest.folders.get(path).unwrap_or(&empty));
            if before.names != after.names || before.stamps != after.stamps {
                let [before, after] =
                    [before, after].map(|folder| folder.files().collect::<BTreeMap<_, _>>());
                let names = before.keys().chain(after.keys());
                changed.extend(
                    names.filter(|name| before.get(*name) != after.get(*name)).map(|name| path.join(name)),
                );
            }
        }
        changed
    }

    /// The folders whose own stamp differs in a later manifest.
    pub fn stirred(&self, later: &Self) -> Vec<RelPath> {
        let differs = |(path, folder): &(&RelPath, &Folder)| {
            later.folders.get(*path).is_none_or(|later| later.stamp != folder.stamp)
        };
        self.folders.iter().filter(differs).map(|(path, _)| path.clone()).collect()
    }

    /// Compares some paths with how they were. Gives those that differ, each with whether it was a source file.
    pub fn changes_among<'p>(
        &self,
        root: &Root,
        paths: impl Iterator<Item = &'p RelPath>,
    ) -> io::Result<BTreeMap<&'p RelPath, bool>> {
        let rewritten: BTreeSet<_> = self.rewritten(root).cloned().collect();
        let (mut listings, mut changed, mut absent) = (BTreeMap::new(), BTreeMap::new(), Absent::default());
        for path in paths {
            let listing = |folder: &RelPath| {
                self.folders.get(folder).into_iter().flat_map(Folder::files).collect::<BTreeMap<_, _>>()
            };
            let before = listings.entry(path.parent()).or_insert_with_key(listing).get(path.name()).copied();
            let now = absent.stat(root, path)?.filter(|stat| Mode::from_stat(stat.st_mode).is_some());
            if before != now.as_ref().map(Stamp::of).as_ref() || rewritten.contains(path) {
                changed.insert(path, before.is_some());
            }
        }
        Ok(changed)
    }

    /// Of the files that were too new for their stamps to be trusted, those that now hold something else.
    fn rewritten(&self, root: &Root) -> impl Iterator<Item = &RelPath> {
        let recent = self.folders.values().flat_map(|folder| &folder.recent);
        recent.filter(|(path, entry)| root.entry(path).ok().flatten() != *entry).map(|(path, _)| path)
    }

    /// Names this state of the source on this machine.
    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        let mut bytes = Vec::new();
        for (path, folder) in self.folders.iter().filter(|(_, folder)| !folder.stamps.is_empty()) {
            bytes.clear();
            for stamp in &folder.stamps {
                for number in stamp.numbers() {
                    bytes.extend_from_slice(&number.to_le_bytes());
                }
            }
            hasher.field(path.bytes()).field(&folder.names).field(&bytes);
        }
        hasher.finish()
    }

    /// Names a tree by its bytes, with the help of a `cache` file. The tree is as the walk found the project, but for the
    /// paths in `unlike`. `None` if it reads from the project, and that has changed since.
    pub fn content(
        &self,
        project: &Root,
        tree: &Tree<'_>,
        unlike: &BTreeSet<RelPath>,
        cache: &Path,
    ) -> Option<Digest> {
        let is_live = tree.lies_on(project);
        by_content::Source { project, tree, is_live }
            .digest(&self.folders, unlike, cache)
            .filter(|_| !is_live || self.rewritten(project).next().is_none())
    }

    pub fn files(&self) -> impl Iterator<Item = RelPath> {
        self.folders.iter().flat_map(|(path, folder)| folder.files().map(|(name, _)| path.join(name)))
    }

    /// The outermost ignored paths.
    pub fn ignored(&self) -> impl Iterator<Item = &RelPath> {
        self.folders.values().flat_map(|folder| &folder.ignored)
    }

    /// A path whose owner or group is not the caller's, which an overlay in a user namespace cannot copy up.
    pub fn foreign(&self) -> Option<&RelPath> {
        self.folders.values().find_map(|folder| folder.foreign.as_ref())
    }
}
