//! Writes the new files beside their places, with the owner and attributes of what they replace, and syncs.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;

use rustix::fs::{self, AtFlags, Gid, Uid, XattrFlags};
use rustix::io::Errno;

use super::intent::{FileSwap, Intent};
use crate::support::error::{Context, Result};
use crate::support::parallel;
use crate::tree::{Mode, RelPath, Root};

/// Past this many files, one `syncfs` is quicker than an `fsync` for each.
const FEW: usize = 16;

impl Intent<'_> {
    pub(super) fn stage(&self) -> Result<()> {
        let few = self.steps.len() <= FEW;
        for (folder, nested) in
            self.folders.made.keys().filter_map(|folder| Some((folder, self.nested(folder)?)))
        {
            self.make_folder(&nested, self.folders.made[folder]).context(format_args!("make {folder}"))?;
        }
        parallel::map(&self.steps, |step| {
            self.stage_one(step, few).context(format_args!("write {}", step.path))
        })?;
        if few { Ok(()) } else { self.sync().context("sync the new files") }
    }

    fn stage_one(&self, FileSwap { path, delta, staged }: &FileSwap, sync: bool) -> io::Result<()> {
        let Some(new) = &delta.new else { return Ok(()) };
        let nested = self.nested(path);
        let staged = nested.as_ref().unwrap_or(staged);
        let file = self.change.write(new, self.root, staged)?;
        let old = delta.old.filter(|old| old.mode != Mode::Link).and_then(|_| self.root.file(path).ok());
        match &old {
            Some((old, _)) => own_like(self.root, staged, &fs::fstat(old)?),
            None if delta.old.is_some() => {
                self.root.stat(path)?.map_or(Ok(()), |stat| own_like(self.root, staged, &stat))
            }
            None => own_like_folder(self.root, staged),
        }?;
        if let (Some(file), Some((old, _)), Mode::File(bits)) = (&file, &old, new.mode) {
            copy_attributes(old, file, bits)?;
        }
        file.filter(|_| sync).map_or(Ok(()), |file| file.sync_all())
    }

    /// Makes the state of every folder that the commit touches last.
    pub(super) fn sync(&self) -> io::Result<()> {
        let mut devices = BTreeSet::new();
        for path in self.touched_folders() {
            let folder = match self.root.folder(&path) {
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => continue,
                other => other?,
            };
            if self.steps.len() <= FEW {
                fs::fsync(&folder)?;
            } else if devices.insert(fs::fstat(&folder)?.st_dev) {
                fs::syncfs(&folder)?;
            }
        }
        Ok(())
    }
}

/// Only root can give a file away, so anyone else keeps as much as they may: the group.
fn own_like(root: &Root, path: &RelPath, like: &fs::Stat) -> io::Result<()> {
    static OURS: std::sync::LazyLock<(Uid, Gid)> =
        std::sync::LazyLock::new(|| (rustix::process::geteuid(), rustix::process::getegid()));
    let (user, group) = (Uid::from_raw(like.st_uid), Gid::from_raw(like.st_gid));
    if (user, group) == *OURS {
        return Ok(());
    }
    let folder = root.at(&path.parent())?;
    let give = |user| fs::chownat(&folder, path.name(), user, Some(group), AtFlags::SYMLINK_NOFOLLOW);
    match give(Some(user)).or_else(|_| give(None)) {
        Err(Errno::PERM | Errno::INVAL) => Ok(()),
        other => Ok(other?),
    }
}

/// What root adds to a user's checkout belongs to that user.
pub(super) fn own_like_folder(root: &Root, path: &RelPath) -> io::Result<()> {
    let folder = if rustix::process::geteuid().is_root() { root.stat(&path.parent())? } else { None };
    folder.map_or(Ok(()), |folder| own_like(root, path, &folder))
}

fn copy_attributes(old: &File, new: &File, bits: u32) -> io::Result<()> {
    const MOST: usize = 64 << 10;
    let mut buffer = [MaybeUninit::uninit(); MOST];
    let names = match fs::flistxattr(old, &mut buffer) {
        Ok(([], _)) | Err(Errno::NOTSUP) => return Ok(()),
        other => other?.0,
    };
    let mut value = vec![0; MOST];
    fs::fchmod(new, fs::Mode::from_raw_mode(0o600))?;
    // File capabilities are privileges like the setuid bit, and these signatures are of the old bytes.
    let stale = [&b""[..], b"security.capability", b"security.ima", b"security.evm"];
    for name in names.split(|&byte| byte == 0).filter(|name| !stale.contains(name)) {
        let size = fs::fgetxattr(old, name, &mut value)?;
        match fs::fsetxattr(new, name, &value[..size], XattrFlags::empty()) {
            Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP) => {}
            other => other?,
        }
    }
    Ok(fs::fchmod(new, fs::Mode::from_raw_mode(bits))?)
}
