//! The walk that takes a manifest: a queue of folders, which all cores work off.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Condvar, Mutex, PoisonError};

use rustix::fs::{self, AtFlags};
use rustix::io::Errno;

use super::{Folder, Manifest};
use crate::support::parallel::{self, locked};
use crate::tree::{Class, Mode, Place, RelPath, Root, Rules, Stamp, is_folder, list};

#[derive(Default)]
struct Queue {
    pending: Vec<(RelPath, Place, Class)>,
    busy: usize,
    waiting: usize,
    done: Vec<(RelPath, Folder)>,
    failure: Option<io::Error>,
}

pub(super) struct Walk<'a> {
    root: &'a Root,
    rules: &'a Rules,
    earlier: Option<&'a Manifest>,
    start: std::time::Duration,
    owner: (u32, u32),
    queue: Mutex<Queue>,
    wake: Condvar,
}

impl<'a> Walk<'a> {
    pub fn new(root: &'a Root, rules: &'a Rules, earlier: Option<&'a Manifest>) -> io::Result<Self> {
        // The walk passes over folders that cannot be read, but without the root there is nothing to judge.
        root.folder(&RelPath::ROOT)?;
        let pending = vec![(RelPath::ROOT, rules.outside().clone(), Class::Source)];
        let owner = crate::support::host::owner();
        let queue = Mutex::new(Queue { pending, ..Queue::default() });
        Ok(Self {
            root,
            rules,
            earlier,
            start: crate::support::units::now(),
            owner,
            queue,
            wake: Condvar::new(),
        })
    }

    pub fn run(self) -> io::Result<Manifest> {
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
        let start = crate::support::units::now();
        std::fs::write(dir.path().join("f"), "a").unwrap();
        let manifest = Walk { start, ..Walk::new(rules.root(), &rules, None).unwrap() }.run().unwrap();
        assert!(manifest.changes(&manifest, rules.root()).is_empty());
        std::fs::write(dir.path().join("f"), "b").unwrap();
        // Comparing the manifest with itself is what a clock that has not ticked would show.
        assert_eq!(manifest.changes(&manifest, rules.root()), [RelPath::new("f").unwrap()].into());
    }
}
