//! The ignored folders of a view on a snapshot, such as `target`, are mounts, and the kernel neither removes nor renames a
//! mount. So pid 1 first absorbs it: a copy in the project's own overlay takes its place.
//!
//! For this alone pid 1 keeps the right to unmount, and only what was mounted inside the project before the command.

use std::ffi::OsStr;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, RenameFlags};
use rustix::mount::{UnmountFlags, unmount};

use super::restrict;
use crate::fence::lift::{self, LiftFailure, Room};
use crate::tree::{RelPath, Root, kind, list, walk};

/// A rename into or out of a folder absorbs it only up to this size. Most programs copy the file when that fails.
const SMALL_BYTES: u64 = 256 << 20;
const SMALL_FILES: u64 = 10_000;

/// The mounts inside the project.
pub(super) fn mounted_in(project: &Path) -> Vec<RelPath> {
    let table = std::fs::read("/proc/self/mounts").unwrap_or_default();
    let points = table.split(|&byte| byte == b'\n').filter_map(|row| row.split(|&byte| byte == b' ').nth(1));
    let inner =
        points.filter_map(|point| RelPath::within(project, Path::new(OsStr::from_bytes(&unescape(point)))));
    inner.filter(|inner| !inner.is_root()).collect()
}

/// The kernel writes a blank or a backslash as a backslash and three octal digits.
fn unescape(point: &[u8]) -> Vec<u8> {
    let mut parts = point.split(|&byte| byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    path
}

/// The mount at this path, unless this command or another one in the view has absorbed it.
pub(super) fn open(project: &Root, at: &RelPath) -> Option<Root> {
    let handle = project.at(at).ok()?;
    let is_mount = fs::fstat(&handle).ok()?.st_dev != project.stat(&RelPath::ROOT).ok()??.st_dev;
    is_mount.then(|| Root::open(Path::new(&format!("/proc/self/fd/{}", handle.as_raw_fd()))).ok())?
}

pub(super) fn is_empty(project: &Root, at: &RelPath) -> bool {
    project.folder(at).is_ok_and(|folder| list(&folder).is_ok_and(|names| names.is_empty()))
}

pub(super) fn is_small(project: &Root, at: &RelPath) -> bool {
    let (mut bytes, mut files) = (0, 0);
    let count = |_: &RelPath, stat: &fs::Stat| {
        (bytes, files) = (bytes + stat.st_size as u64, files + 1);
        if bytes > SMALL_BYTES || files > SMALL_FILES {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            Ok(true)
        }
    };
    walk(project, at, count).is_ok()
}

/// Until the last step the mount is whole, and the next command finds it again.
pub(super) fn absorb(
    project: &Root,
    at: &RelPath,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<(), LiftFailure> {
    let room = Room::named(project);
    let mut prepare = || {
        let mount = project.at(at)?;
        let top = fs::fstat(&mount)?;
        fs::accessat(project.at(&at.parent())?, ".", fs::Access::WRITE_OK, AtFlags::empty())?;
        room.make()?;
        copy_tree(project, at, &room.new_folder(), go_on)?;
        // By its handle, since a command could swap the name for a link.
        restrict::with_right_to_unmount(|| {
            unmount(format!("/proc/self/fd/{}", mount.as_raw_fd()), UnmountFlags::DETACH)
        })?;
        Ok(top)
    };
    let swap = |top| {
        project
            .rename(&room.new_folder(), at, RenameFlags::empty())
            .map_err(io::Error::from)
            .and_then(|()| lift::dress(project, at, &top))
    };
    let absorbed =
        prepare().map_err(LiftFailure::Unmoved).and_then(|top| swap(top).map_err(LiftFailure::Halfway));
    room.clear();
    absorbed
}

fn copy_tree(root: &Root, old: &RelPath, new: &RelPath, go_on: &mut dyn FnMut() -> bool) -> io::Result<()> {
    let (mut pending, mut folders) = (vec![(old.clone(), new.clone())], Vec::new());
    while let Some((from, to)) = pending.pop() {
        for (name, _) in list(&root.folder(&from)?)? {
            if !go_on() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let (source, target) = (from.join(&name), to.join(&name));
            let Some(stat) = root.stat(&source)? else { continue };
            let mode = fs::Mode::from_raw_mode(stat.st_mode);
            match kind(&stat) {
                FileType::Directory => {
                    root.make_folder(&target, 0o700)?;
                    folders.push((target.clone(), stat));
                    pending.push((source, target));
                    continue;
                }
                FileType::RegularFile => {
                    let mut copy = root.create(&target)?;
                    io::copy(&mut root.file(&source)?.0, &mut copy)?;
                    fs::fchmod(&copy, mode)?;
                }
                FileType::Symlink => fs::symlinkat(root.link_target(&source)?, root.at(&to)?, &name[..])?,
                other => fs::mknodat(root.at(&to)?, &name[..], other, mode, 0)?,
            }
            fs::utimensat(root.at(&to)?, &name[..], &lift::times(&stat), AtFlags::SYMLINK_NOFOLLOW)?;
        }
    }
    folders.iter().rev().try_for_each(|(folder, stat)| lift::dress(root, folder, stat))
}
