//! Readings of a manifest for those who compare it with build outputs. They only read.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::time::Duration;

use super::Manifest;
use crate::tree::{Class, RelPath, Rules, Stamp, list};

impl Manifest {
    /// Each source file, with a number that changes whenever its stamp does. A stamp that a write could still
    /// leave as it is has none.
    pub fn marks(&self) -> impl Iterator<Item = (RelPath, Option<u64>)> {
        let now = crate::support::units::now();
        let mark = move |stamp: &Stamp| {
            let mut hasher = DefaultHasher::new();
            stamp.numbers().hash(&mut hasher);
            (!stamp.is_recent(now)).then(|| hasher.finish())
        };
        self.folders.iter().flat_map(move |(path, folder)| {
            folder.files().map(move |(name, stamp)| (path.join(name), mark(stamp)))
        })
    }

    /// The files that came, with an earlier date, after this time. Each is given with the time at which it came.
    pub fn backdated(&self, after: Duration) -> impl Iterator<Item = (RelPath, Duration)> {
        self.folders.iter().flat_map(move |(path, folder)| {
            folder.files().filter_map(move |(name, stamp)| {
                stamp.arrival().filter(|time| *time > after).map(|time| (path.join(name), time))
            })
        })
    }

    /// Whether the stamps alone tell this state of the source from any later one.
    pub fn is_settled(&self) -> bool {
        self.folders.values().all(|folder| folder.recent.is_empty())
    }

    /// The root and the folders that hold source, each before what it holds.
    pub fn folders(&self) -> impl Iterator<Item = &RelPath> {
        self.folders.keys()
    }

    pub fn empty_folders(&self) -> impl Iterator<Item = &RelPath> {
        let empty =
            self.folders.iter().filter(|(_, folder)| folder.stamps.is_empty() && folder.folders.is_empty());
        empty.map(|(path, _)| path)
    }

    /// The outermost ignored paths as they are now. It lists only the folders that have changed, and looks at no file.
    pub fn ignored_now(&self, rules: &Rules) -> io::Result<Vec<RelPath>> {
        let mut ignored = Vec::new();
        for (path, folder) in &self.folders {
            let Ok(handle) = rules.root().folder(path) else { continue };
            if folder.settled && folder.stamp == Stamp::of(&rustix::fs::fstat(&handle)?) {
                ignored.extend_from_slice(&folder.ignored);
                continue;
            }
            for (name, holds_more) in list(&handle)? {
                let child = path.join(name);
                if rules.classify(&folder.place, &child, holds_more)? == Class::Ignored {
                    ignored.push(child);
                }
            }
        }
        Ok(ignored)
    }
}
