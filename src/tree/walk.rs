//! Whole-tree walks. They only read.

use std::io;
use std::rc::Rc;

use rustix::fs::{self, AtFlags, OFlags, Stat};
use rustix::io::Errno;

use super::path::RelPath;
use super::root::{Root, is_folder, list};

/// Visits all that lies below `top`, each folder before what it holds. `visit` says whether to enter a folder.
/// What vanishes meanwhile, or cannot be listed, is passed over. It holds one descriptor at a time, and fails at
/// the limit of depth or on the root's stop request.
pub(crate) fn walk(
    root: &Root,
    top: &RelPath,
    mut visit: impl FnMut(&RelPath, &Stat) -> io::Result<bool>,
) -> io::Result<()> {
    let mut pending = vec![top.clone()];
    while let Some(path) = pending.pop() {
        root.heed_stop()?;
        let folder = match root.folder(&path) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => continue,
            other => other?,
        };
        for (name, _) in list(&folder)? {
            let stat = match fs::statat(&folder, &name[..], AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT | Errno::ACCESS) => continue,
                other => other?,
            };
            let child = path.join(name);
            child.check_depth()?;
            if visit(&child, &stat)? && is_folder(&stat) {
                pending.push(child);
            }
        }
    }
    Ok(())
}

/// The bytes on disk of all below `root`, at least one block each. No depth hides any: a folder is opened from the
/// one above it, which stays open only while more of its folders wait.
pub(crate) fn disk_usage(root: &Root) -> io::Result<u64> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let (mut pending, mut bytes) = (vec![(Rc::new(root.at(&RelPath::ROOT)?), b".".to_vec())], 0);
    while let Some((outer, name)) = pending.pop() {
        root.heed_stop()?;
        let folder = match fs::openat(&outer, &name[..], flags, fs::Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => continue,
            other => Rc::new(other?),
        };
        for (name, holds_more) in list(&folder)? {
            if let Ok(stat) = fs::statat(&folder, &name[..], AtFlags::SYMLINK_NOFOLLOW) {
                bytes += (stat.st_blocks as u64).max(1) * 512;
            }
            if holds_more {
                pending.push((folder.clone(), name));
            }
        }
    }
    Ok(bytes)
}
