//! Removes trees of our own making, in time that is linear in their size however deep they are.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, RenameFlags};
use rustix::io::Errno;

use super::path::RelPath;
use super::root::{Root, is_folder, list};
use crate::support::{parallel, units};

/// Each step names its folder from the root, so a folder this far down is first moved to the top.
const LIFT_DEPTH: usize = 16;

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
        // The files are listed first and removed together, so that the cores can share many.
        let (mut pending, mut folders) = (vec![(top.clone(), 0)], Vec::new());
        while let Some((mut path, mut depth)) = pending.pop() {
            let folder = self.force_folder(&path)?;
            if depth >= LIFT_DEPTH {
                let lifted = top.join(units::unique_name());
                if self.rename(&path, &lifted, RenameFlags::empty()).is_ok() {
                    (path, depth) = (lifted, 1);
                }
            }
            let (inner, files): (Vec<_>, Vec<_>) =
                list(&folder)?.into_iter().partition(|(_, holds_more)| *holds_more);
            let full = inner
                .iter()
                .filter(|(name, _)| fs::unlinkat(&folder, &name[..], AtFlags::REMOVEDIR).is_err());
            pending.extend(full.map(|(name, _)| (path.join(name), depth + 1)));
            folders.push((path, files));
        }
        let with_files: Vec<_> = folders.iter().filter(|(_, files)| !files.is_empty()).collect();
        let count = with_files.iter().map(|(_, files)| files.len()).sum();
        parallel::map_weighing(count, &with_files, |(path, files)| {
            let folder = self.at(path)?;
            files.iter().try_for_each(|(name, _)| fs::unlinkat(&folder, &name[..], AtFlags::empty()))
        })?;
        Ok(folders.iter().rev().try_for_each(|(path, _)| self.unlink(path, AtFlags::REMOVEDIR))?)
    }
}

/// Removes a folder of the state store. A failure leaves it for the next sweep.
pub(crate) fn remove_all(path: &Path) {
    if let (Some(parent), Some(name)) = (path.parent(), path.file_name()) {
        let _ =
            Root::open(parent).and_then(|root| root.remove_all(&RelPath::ROOT.join(name.as_encoded_bytes())));
    }
}
