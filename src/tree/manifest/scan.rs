//! The walk that takes a manifest: each folder is a job, which all cores work off. It only reads.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rustix::fs::{self, AtFlags};
use rustix::io::Errno;

use super::folder::Folder;
use crate::support::parallel::{self, locked};
use crate::tree::{Class, IgnoreStack, Mode, RelPath, Root, Rules, Stamp, is_folder, list};

/// A project with no more folders than this is done before a thread would have started.
const FEW: usize = 4;

type Scanned = BTreeMap<RelPath, Folder>;

/// A folder to scan, with the rules above it and its class.
type Unscanned = (RelPath, IgnoreStack, Class);

pub(super) struct Walk<'a> {
    root: &'a Root,
    rules: &'a Rules,
    earlier: Option<&'a Scanned>,
    start: Duration,
    owner: (u32, u32),
    done: Mutex<Vec<(RelPath, Folder)>>,
    failure: OnceLock<io::Error>,
}

impl<'a> Walk<'a> {
    pub fn new(root: &'a Root, rules: &'a Rules, earlier: Option<&'a Scanned>) -> io::Result<Self> {
        // The walk passes over folders that cannot be read, but without the root there is nothing to judge.
        root.folder(&RelPath::ROOT)?;
        let (start, owner) = (crate::support::units::now(), crate::support::host::owner());
        Ok(Self { root, rules, earlier, start, owner, done: Mutex::default(), failure: OnceLock::new() })
    }

    pub fn run(self) -> io::Result<Scanned> {
        let mut pending = vec![(RelPath::ROOT, self.rules.outside().clone(), Class::Source)];
        for _ in 0..FEW {
            let inner = pending.pop().map(|folder| self.visit(folder));
            pending.extend(inner.unwrap_or_default());
        }
        parallel::work_off(pending, |folder| self.visit(folder));
        let done = self.done.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.failure.into_inner().map_or_else(|| Ok(done.into_iter().collect()), Err)
    }

    /// Scans a folder, and gives those in it. After a failure anywhere it does nothing.
    fn visit(&self, (path, place, class): Unscanned) -> Vec<Unscanned> {
        if self.failure.get().is_some() {
            return Vec::new();
        }
        // A system error needs its path; ours say all that there is to say.
        let with_path = |error: io::Error| match error.raw_os_error() {
            Some(_) => io::Error::new(error.kind(), format!("{path}: {error}")),
            None => error,
        };
        match self.rules.root().heed_stop().and_then(|()| self.scan(&path, &place, class)) {
            Ok(folder) => {
                let inner =
                    folder.folders.iter().map(|(path, class)| (path.clone(), folder.place.clone(), *class));
                let inner = inner.collect();
                locked(&self.done).push((path, folder));
                inner
            }
            Err(error) => {
                let _ = self.failure.set(with_path(error));
                Vec::new()
            }
        }
    }

    fn scan(&self, path: &RelPath, outer: &IgnoreStack, class: Class) -> io::Result<Folder> {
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
        let earlier = self.earlier.and_then(|folders| folders.get(path));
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
    use crate::tree::{Ignores, Manifest};

    #[test]
    fn a_write_that_leaves_the_stamp_as_it_was_is_still_drift() {
        let dir = tempfile::tempdir().unwrap();
        let rules = Rules::new(Arc::new(Root::open(dir.path()).unwrap()), Ignores::default());
        let start = crate::support::units::now();
        std::fs::write(dir.path().join("f"), "a").unwrap();
        let folders = Walk { start, ..Walk::new(rules.root(), &rules, None).unwrap() }.run().unwrap();
        let manifest = Manifest { folders };
        assert!(manifest.changes(&manifest, rules.root()).is_empty());
        std::fs::write(dir.path().join("f"), "b").unwrap();
        // Comparing the manifest with itself is what a clock that has not ticked would show.
        assert_eq!(manifest.changes(&manifest, rules.root()), [RelPath::new("f").unwrap()].into());
    }
}
