//! Whole-tree walks that hold one descriptor at a time, so that depth is no limit.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, Stat};
use rustix::io::Errno;

use super::{RelPath, Root, is_folder, list};

/// Visits all that lies below `top`, each folder before what it holds. `visit` says whether to enter a folder.
/// What vanishes meanwhile, or cannot be listed, is passed over.
pub(crate) fn walk(
    root: &Root,
    top: &RelPath,
    mut visit: impl FnMut(&RelPath, &Stat) -> io::Result<bool>,
) -> io::Result<()> {
    let mut pending = vec![top.clone()];
    while let Some(path) = pending.pop() {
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
            if visit(&child, &stat)? && is_folder(&stat) {
                pending.push(child);
            }
        }
    }
    Ok(())
}

impl Root {
    /// Opens a folder of our own making, whatever mode a command left it in.
    pub fn force_folder(&self, path: &RelPath) -> io::Result<OwnedFd> {
        let Some(stat) = self.stat(path)?.filter(is_folder) else { return Err(Errno::NOENT.into()) };
        if stat.st_mode & 0o700 != 0o700 {
            self.chmod(path, stat.st_mode & 0o7777 | 0o700)?;
        }
        Ok(self.folder(path)?)
    }

    /// Removes a path of our own making and all below it.
    pub fn remove_all(&self, top: &RelPath) -> io::Result<()> {
        match self.unlink(top, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT | Errno::NOTDIR) => return Ok(()),
            Err(_) => {}
        }
        let mut pending = vec![(top.clone(), false)];
        while let Some((path, emptied)) = pending.pop() {
            match self.unlink(&path, AtFlags::REMOVEDIR) {
                Ok(()) | Err(Errno::NOENT) => continue,
                Err(error) if emptied => return Err(error.into()),
                Err(_) => pending.push((path.clone(), true)),
            }
            let folder = self.force_folder(&path)?;
            for (name, holds_more) in list(&folder)? {
                if holds_more {
                    pending.push((path.join(name), false));
                } else {
                    fs::unlinkat(&folder, &name[..], AtFlags::empty())?;
                }
            }
        }
        Ok(())
    }
}

/// Removes a folder of the state store. A failure leaves it for the next sweep.
pub(crate) fn remove_all(path: &Path) {
    if let (Some(parent), Some(name)) = (path.parent(), path.file_name()) {
        let _ =
            Root::open(parent).and_then(|root| root.remove_all(&RelPath::ROOT.join(name.as_encoded_bytes())));
    }
}
