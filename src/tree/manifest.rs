//! A stat manifest of the source: enough to tell later whether any of it changed, without hashing the tree.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Condvar, Mutex, PoisonError};

use rustix::fs::{self, AtFlags, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::{Absent, Class, Entry, Mode, Place, RelPath, Root, Rules, is_folder, list};
use crate::digest::{Digest, Hasher};
use crate::parallel::{self, locked};

/// What `stat` says of a file. Any write changes the ctime, which no unprivileged call can set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    inode: u64,
    size: u64,
    mtime: i64,
    ctime: i64,
    mode: u32,
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        let nanos = |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
        Self {
            inode: stat.st_ino,
            size: stat.st_size as u64,
            mtime: nanos(stat.st_mtime, stat.st_mtime_nsec as i64),
            ctime: nanos(stat.st_ctime, stat.st_ctime_nsec as i64),
            mode: stat.st_mode,
        }
    }

    /// Whether a write from `moment` on could leave this stamp as it is, because the file system's clock has
    /// not ticked since the last one.
    pub fn is_recent(&self, moment: std::time::Duration) -> bool {
        let tick = if self.ctime % 1_000_000_000 == 0 { 2_000_000_000 } else { 12_000_000 };
        self.ctime.saturating_add(tick) >= moment.as_nanos() as i64
    }
}

/// The source files of one folder, sorted by name.
#[derive(Default)]
struct Folder {
    stamp: Stamp,
    place: Place,
    /// Whether the listing holds for as long as the folder's own stamp does.
    settled: bool,
    /// Each name ends with a NUL.
    names: Vec<u8>,
    stamps: Vec<Stamp>,
    folders: Vec<(RelPath, Class)>,
    ignored: Vec<RelPath>,
    recent: Vec<(RelPath, Option<Entry>)>,
    foreign: Option<RelPath>,
}

impl Folder {
    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.names.split_inclusive(|&byte| byte == 0)
    }

    fn files(&self) -> impl Iterator<Item = (&[u8], &Stamp)> {
        self.names().map(|name| &name[..name.len() - 1]).zip(&self.stamps)
    }
}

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
        Walk::new(root, rules, None)?.run()
    }

    /// Walks again, without listing the folders that have not changed.
    pub fn again(&self, root: &Root, rules: &Rules) -> io::Result<Self> {
        Walk::new(root, rules, Some(self))?.run()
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
                for number in
                    [stamp.inode, stamp.size, stamp.mtime as u64, stamp.ctime as u64, stamp.mode.into()]
                {
                    bytes.extend_from_slice(&number.to_le_bytes());
                }
            }
            hasher.field(path.bytes()).field(&folder.names).field(&bytes);
        }
        hasher.finish()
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

#[derive(Default)]
struct Queue {
    pending: Vec<(RelPath, Place, Class)>,
    busy: usize,
    waiting: usize,
    done: Vec<(RelPath, Folder)>,
    failure: Option<io::Error>,
}

struct Walk<'a> {
    root: &'a Root,
    rules: &'a Rules,
    earlier: Option<&'a Manifest>,
    start: std::time::Duration,
    owner: (u32, u32),
    queue: Mutex<Queue>,
    wake: Condvar,
}

impl<'a> Walk<'a> {
    fn new(root: &'a Root, rules: &'a Rules, earlier: Option<&'a Manifest>) -> io::Result<Self> {
        // The walk passes over folders that cannot be read, but without the root there is nothing to judge.
        root.folder(&RelPath::ROOT)?;
        let pending = vec![(RelPath::ROOT, rules.outside().clone(), Class::Source)];
        let owner = crate::host::owner();
        let queue = Mutex::new(Queue { pending, ..Queue::default() });
        Ok(Self { root, rules, earlier, start: crate::units::now(), owner, queue, wake: Condvar::new() })
    }

    fn run(self) -> io::Result<Manifest> {
        // A small project is done before a thread would have started.
        if !self.work(4) {
            let threads = parallel::cores().min(16);
            std::thread::scope(|scope| {
                for _ in 1..threads {
                    let _ = std::thread::Builder::new().spawn_scoped(scope, || self.work(usize::MAX));
                }
                self.work(usize::MAX);
            });
        }
        let queue = self.queue.into_inner().unwrap_or_else(PoisonError::into_inner);
        queue.failure.map_or_else(|| Ok(Manifest { folders: queue.done.into_iter().collect() }), Err)
    }

    /// Scans at most `most` folders, and says whether the walk is over.
    fn work(&self, mut most: usize) -> bool {
        let lock = || locked(&self.queue);
        let mut queue = lock();
        while most > 0 {
            let Some((path, place, class)) = queue.pending.pop() else {
                if queue.busy == 0 {
                    return true;
                }
                queue.waiting += 1;
                queue = self.wake.wait(queue).unwrap_or_else(PoisonError::into_inner);
                queue.waiting -= 1;
                continue;
            };
            queue.busy += 1;
            drop(queue);
            let scanned = self.scan(&path, &place, class);
            queue = lock();
            queue.busy -= 1;
            most -= 1;
            match scanned {
                Ok(folder) => {
                    let inner = folder
                        .folders
                        .iter()
                        .map(|(path, class)| (path.clone(), folder.place.clone(), *class));
                    queue.pending.extend(inner);
                    queue.done.push((path, folder));
                }
                Err(error) => queue.failure = Some(io::Error::new(error.kind(), format!("{path}: {error}"))),
            }
            if queue.waiting > 0 {
                self.wake.notify_all();
            }
        }
        queue.pending.is_empty()
    }

    fn scan(&self, path: &RelPath, outer: &Place, class: Class) -> io::Result<Folder> {
        let fd = match self.root.folder(path) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => return Ok(Folder::default()),
            other => other?,
        };
        let stat = fs::fstat(&fd)?;
        let stamp = Stamp::of(&stat);
        let mut folder = Folder { stamp, settled: !stamp.is_recent(self.start), ..Folder::default() };
        if (stat.st_uid, stat.st_gid) != self.owner {
            folder.foreign = Some(path.clone());
        }
        let earlier = self.earlier.and_then(|manifest| manifest.folders.get(path));
        if let Some(earlier) = earlier.filter(|earlier| earlier.settled && earlier.stamp == stamp) {
            folder.place = earlier.place.clone();
            folder.folders.clone_from(&earlier.folders);
            folder.ignored.clone_from(&earlier.ignored);
            folder.names.reserve_exact(earlier.names.len());
            folder.stamps.reserve_exact(earlier.stamps.len());
            for (name, _) in earlier.files() {
                self.stamp_file(&fd, path, name, &mut folder)?;
            }
            return Ok(folder);
        }
        let names = list(&fd)?;
        let look = !std::ptr::eq(self.root, self.rules.root())
            || names.iter().any(|(name, _)| name == b".gitignore");
        folder.place = self.rules.enter(outer, path, class, look);
        folder.names.reserve_exact(names.iter().map(|(name, _)| name.len() + 1).sum());
        folder.stamps.reserve_exact(names.len());
        for (name, holds_more) in names {
            let child = path.join(&name);
            match self.rules.classify(&folder.place, &child, holds_more)? {
                Class::Excluded => {}
                Class::Ignored => folder.ignored.push(child),
                class if holds_more => folder.folders.push((child, class)),
                _ => self.stamp_file(&fd, path, &name, &mut folder)?,
            }
        }
        Ok(folder)
    }

    fn stamp_file(&self, fd: &OwnedFd, path: &RelPath, name: &[u8], folder: &mut Folder) -> io::Result<()> {
        let stat = match fs::statat(fd, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT | Errno::ACCESS) => return Ok(()),
            other => other?,
        };
        if is_folder(&stat) || Mode::from_stat(stat.st_mode).is_none() {
            return Ok(());
        }
        let stamp = Stamp::of(&stat);
        if stamp.is_recent(self.start) {
            let file = path.join(name);
            let entry = self.root.entry(&file).ok().flatten();
            folder.recent.push((file, entry));
        }
        if (stat.st_uid, stat.st_gid) != self.owner && folder.foreign.is_none() {
            folder.foreign = Some(path.join(name));
        }
        folder.names.extend_from_slice(name);
        folder.names.push(0);
        folder.stamps.push(stamp);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::tree::Ignores;

    #[test]
    fn a_write_that_leaves_the_stamp_as_it_was_is_still_drift() {
        let dir = tempfile::tempdir().unwrap();
        let rules = Rules::new(Arc::new(Root::open(dir.path()).unwrap()), Ignores::default());
        let start = crate::units::now();
        std::fs::write(dir.path().join("f"), "a").unwrap();
        let manifest = Walk { start, ..Walk::new(rules.root(), &rules, None).unwrap() }.run().unwrap();
        assert!(manifest.changes(&manifest, rules.root()).is_empty());
        std::fs::write(dir.path().join("f"), "b").unwrap();
        // Comparing the manifest with itself is what a clock that has not ticked would show.
        assert_eq!(manifest.changes(&manifest, rules.root()), [RelPath::new("f").unwrap()].into());
    }
}
