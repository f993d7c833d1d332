//! A stat manifest of the source: enough to tell later whether any of it changed, without hashing the tree.

mod by_content;
mod folder;
mod listing;
mod scan;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use folder::Folder;
use scan::Walk;
use serde::{Deserialize, Serialize};

use super::{Absent, Entry, Mode, RelPath, Root, Rules, Stamp};
use crate::support::digest::{Digest, Hasher};

/// The content of the files that were too new for their stamps to be trusted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Recent(BTreeMap<RelPath, Option<Entry>>);

impl Recent {
    pub fn changed(&self, root: &Root) -> impl Iterator<Item = &RelPath> {
        self.0.iter().filter(|(path, entry)| root.entry(path).ok().flatten() != **entry).map(|(path, _)| path)
    }
}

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
        let mut changed: BTreeSet<_> = self.recent().changed(root).cloned().collect();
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

    /// The files that `other` has none of that name for.
    pub fn files_beyond<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = RelPath> + 'a {
        self.folders.iter().flat_map(|(path, folder)| {
            let known = other.folders.get(path).into_iter().flat_map(Folder::files);
            let known: BTreeSet<_> = known.map(|(name, _)| name).collect();
            folder.files().filter(move |(name, _)| !known.contains(name)).map(|(name, _)| path.join(name))
        })
    }

    /// Compares some paths with how they were. Gives those that differ, each with whether it was a source file.
    pub fn changes_among<'p>(
        &self,
        root: &Root,
        paths: impl Iterator<Item = &'p RelPath>,
    ) -> io::Result<BTreeMap<&'p RelPath, bool>> {
        let rewritten: BTreeSet<_> = self.recent().changed(root).cloned().collect();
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

    pub fn recent(&self) -> Recent {
        Recent(self.folders.values().flat_map(|folder| folder.recent.iter().cloned()).collect())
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

    /// Names the state of all the source but these paths, so that a tree is known again after a landing rewrote them.
    pub fn digest_without<'p>(&self, paths: impl Iterator<Item = &'p RelPath>) -> Digest {
        let mut left_out = BTreeMap::<_, BTreeSet<_>>::new();
        for path in paths {
            left_out.entry(path.parent()).or_default().insert(path.name());
        }
        let (mut hasher, mut bytes) = (Hasher::default(), Vec::new());
        for (path, folder) in &self.folders {
            let names = left_out.get(path);
            bytes.clear();
            for (name, stamp) in
                folder.files().filter(|(name, _)| names.is_none_or(|all| !all.contains(name)))
            {
                bytes.extend(name.iter().chain(&[0]));
                bytes.extend(stamp.numbers().iter().flat_map(|number| number.to_le_bytes()));
            }
            if !bytes.is_empty() {
                hasher.field(path.bytes()).field(&bytes);
            }
        }
        hasher.finish()
    }

    /// Names it by its bytes, with the help of a `cache` file. `None` if `root` has changed since the walk.
    pub fn content(&self, root: &Root, cache: &std::path::Path) -> Option<Digest> {
        by_content::digest(&self.folders, root, cache)
            .filter(|_| self.recent().changed(root).next().is_none())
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
