//! Lifts a folder wholly into an overlay's upper layer, since the kernel renames no folder that a lower layer has a
//! part in. It touches nothing outside the root that it is given, and follows no link.
//!
//! First everything in the folder is copied up where it lies. That is the slow part, and it changes nothing that a
//! command can see. Then a record names the folder, its entries are renamed into a new one, and that takes its
//! place. Each file has one of the two names at every moment, so `finish_lifts` can go on wherever a kill struck.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, RenameFlags, Stat, Timespec, Timestamps, UTIME_OMIT};
use rustix::io::Errno;

use crate::support::units::unique_name;
use crate::tree::{RelPath, Root, STAGING_PREFIX, is_folder, kind, list};

/// In a lift's room: the new folder, and a link whose text is the old one's path.
const NEW: &str = "new";
const RECORD: &str = "of";

/// How often the old folder is emptied again, when a process keeps writing to it.
const ROUNDS: usize = 20;

pub(super) enum LiftFailure {
    /// The folder is as it was.
    Unmoved(io::Error),
    /// It is in two parts until `finish_lifts` joins them.
    Halfway(io::Error),
}

/// Nothing of this name is ever part of a change.
fn room_prefix() -> String {
    format!("{STAGING_PREFIX}lift-")
}

/// A folder at the top of an overlay, in which a new folder is put together.
pub(super) struct Room<'a> {
    root: &'a Root,
    path: RelPath,
}

impl<'a> Room<'a> {
    pub fn named(root: &'a Root) -> Self {
        Self { root, path: RelPath::ROOT.join(room_prefix() + &unique_name()) }
    }

    pub fn make(&self) -> rustix::io::Result<()> {
        self.root.make_folder(&self.path, 0o700)?;
        self.root.make_folder(&self.new_folder(), 0o700)
    }

    pub fn new_folder(&self) -> RelPath {
        self.path.join(NEW)
    }

    /// Removes the room. While it has a record, what its new folder holds is the only copy, and stays.
    pub fn clear(&self) {
        let has_record = self.root.link_target(&self.path.join(RECORD)).is_ok();
        if !has_record || self.root.unlink(&self.new_folder(), AtFlags::REMOVEDIR) != Err(Errno::NOTEMPTY) {
            let _ = discard(self.root, &self.path);
        }
    }
}

/// `overlay` is the mounted view. Says whether the folder had to be replaced. `go_on` is asked now and then, for as
/// long as the work can still be dropped.
pub(super) fn lift(
    overlay: &Root,
    folder: &RelPath,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<bool, LiftFailure> {
    let room = Room::named(overlay);
    let mut prepare = || -> io::Result<bool> {
        let parent = overlay.at(&folder.parent())?;
        fs::accessat(&parent, ".", fs::Access::WRITE_OK, AtFlags::empty())?;
        copy_up(&parent, folder.name())?;
        // An overlay gives a merged folder one link. Btrfs does so for all, so the kernel is asked as well.
        if fs::fstat(overlay.at(folder)?)?.st_nlink > 1 {
            return Ok(false);
        }
        room.make()?;
        if overlay.rename(folder, &room.path, RenameFlags::empty()) == Err(Errno::NOTEMPTY) {
            return Ok(false);
        }
        copy_up_below(overlay, folder, go_on)?;
        fs::symlinkat(folder.bytes(), overlay.at(&room.path)?, RECORD)?;
        Ok(true)
    };
    let needed = prepare().map_err(LiftFailure::Unmoved);
    if let Ok(true) = needed {
        replace(overlay, folder, &room.new_folder()).map_err(LiftFailure::Halfway)?;
    }
    room.clear();
    needed
}

/// Completes the lifts that a kill cut short in this upper layer, which must not be mounted. Call it before the layer
/// of an earlier run is read or mounted again.
pub(crate) fn finish_lifts(upper: &Path) -> io::Result<()> {
    let (upper, prefix) = (Root::open(upper)?, room_prefix());
    for (name, is_room) in list(&upper.folder(&RelPath::ROOT)?)? {
        if !is_room || !name.starts_with(prefix.as_bytes()) {
            continue;
        }
        let room = RelPath::ROOT.join(name);
        let new = room.join(NEW);
        // A command can write such a record too, so it counts only where it makes sense.
        let named = upper.link_target(&room.join(RECORD)).ok().and_then(RelPath::new);
        if let Some(folder) = named.filter(|folder| !folder.is_root() && !folder.starts_with(&room))
            && upper.has_folder(&new)?
            && upper.has_folder(&folder)?
        {
            fs::fsetxattr(upper.folder(&new)?, "user.overlay.opaque", b"y", fs::XattrFlags::empty())?;
            replace(&upper, &folder, &new)?;
        }
        Room { root: &upper, path: room }.clear();
    }
    Ok(())
}

/// The tree's own removal starts threads and trusts its folders, and pid 1 may do neither.
fn discard(root: &Root, top: &RelPath) -> io::Result<()> {
    let (mut pending, mut folders) = (vec![top.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        open_up(root, &path)?;
        for (name, holds_more) in list(&root.folder(&path)?)? {
            if holds_more {
                pending.push(path.join(name))
            } else {
                root.unlink(&path.join(name), AtFlags::empty())?
            }
        }
        folders.push(path);
    }
    Ok(folders.iter().rev().try_for_each(|folder| root.unlink(folder, AtFlags::REMOVEDIR))?)
}

/// Any change of attributes makes the overlay copy a file up. This one sets the access time to what it is.
fn copy_up(folder: &OwnedFd, name: &[u8]) -> rustix::io::Result<Stat> {
    let stat = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let same = Timestamps { last_modification: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }, ..times(&stat) };
    fs::utimensat(folder, name, &same, AtFlags::SYMLINK_NOFOLLOW).map(|()| stat)
}

fn copy_up_below(overlay: &Root, top: &RelPath, go_on: &mut dyn FnMut() -> bool) -> io::Result<()> {
    let mut lent = Vec::new();
    let mut walk = || {
        let mut pending = vec![top.clone()];
        while let Some(path) = pending.pop() {
            let stat = open_up(overlay, &path)?;
            lent.extend(is_closed(&stat).then(|| (path.clone(), stat.st_mode)));
            let folder = overlay.folder(&path)?;
            for (name, holds_more) in list(&folder)? {
                if !go_on() {
                    return Err(io::ErrorKind::Interrupted.into());
                }
                let flags = fs::OFlags::PATH | fs::OFlags::NOFOLLOW | fs::OFlags::CLOEXEC;
                let here =
                    fs::openat2(&folder, &name[..], flags, fs::Mode::empty(), fs::ResolveFlags::NO_XDEV);
                match here.and_then(|_| copy_up(&folder, &name)) {
                    Ok(_) => pending.extend(holds_more.then(|| path.join(name))),
                    Err(Errno::NOENT) => {}
                    Err(Errno::XDEV) => {
                        return Err(io::Error::other(format!("{} is a mount", path.join(name))));
                    }
                    Err(error) => return Err(io::Error::other(format!("{}: {error}", path.join(name)))),
                }
            }
        }
        Ok(())
    };
    let walked = walk();
    lent.iter().rev().try_for_each(|(path, mode)| set_mode(overlay, path, *mode))?;
    walked
}

/// Moves what `old` holds into `new`, and `new` into its place.
fn replace(root: &Root, old: &RelPath, new: &RelPath) -> io::Result<()> {
    let top = fs::fstat(root.at(old)?)?;
    for _ in 0..ROUNDS {
        match drain(root, old, new).and_then(|()| Ok(root.rename(new, old, RenameFlags::empty())?)) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            Err(error) => return Err(error),
            Ok(()) => return dress(root, old, &top),
        }
    }
    Err(io::Error::other("a process keeps writing to it"))
}

/// Leaves `old` empty. The folders below it are made anew, with their modes and times.
fn drain(root: &Root, old: &RelPath, new: &RelPath) -> io::Result<()> {
    let (mut pending, mut emptied) = (vec![(old.clone(), new.clone())], Vec::new());
    while let Some((from, to)) = pending.pop() {
        let stat = open_up(root, &from)?;
        match root.make_folder(&to, 0o700) {
            Ok(()) | Err(Errno::EXIST) => set_mode(root, &to, stat.st_mode | 0o700)?,
            Err(error) => return Err(error.into()),
        }
        let (source, target) = (root.folder(&from)?, root.at(&to)?);
        for (name, holds_more) in list(&source)? {
            if holds_more {
                pending.push((from.join(&name), to.join(&name)));
            } else {
                move_file(&source, &target, &name).or_else(gone_is_fine)?;
            }
        }
        emptied.push((from, to, stat));
    }
    for (from, to, stat) in emptied.iter().skip(1).rev() {
        dress(root, to, stat)?;
        root.unlink(from, AtFlags::REMOVEDIR).or_else(gone_is_fine)?;
    }
    Ok(())
}

fn gone_is_fine(error: Errno) -> rustix::io::Result<()> {
    if error == Errno::NOENT { Ok(()) } else { Err(error) }
}

fn move_file(source: &OwnedFd, target: &OwnedFd, name: &[u8]) -> rustix::io::Result<()> {
    let stat = fs::statat(source, name, AtFlags::SYMLINK_NOFOLLOW)?;
    // In an upper layer that is not mounted, this marks a file that has left.
    if kind(&stat) == FileType::CharacterDevice && stat.st_rdev == 0 {
        return fs::unlinkat(source, name, AtFlags::empty());
    }
    match fs::renameat_with(source, name, target, name, RenameFlags::NOREPLACE) {
        // A process made the file again after it had left, and neither version may be lost.
        Err(Errno::EXIST) => {
            fs::renameat(source, name, target, [name, b".", unique_name().as_bytes()].concat())
        }
        other => other,
    }
}

fn is_closed(folder: &Stat) -> bool {
    folder.st_mode & 0o700 != 0o700
}

/// Gives a folder's owner every right to it. Returns how it was before.
fn open_up(root: &Root, folder: &RelPath) -> io::Result<Stat> {
    let stat = root.stat(folder)?.filter(is_folder).ok_or(Errno::NOENT)?;
    if is_closed(&stat) {
        set_mode(root, folder, stat.st_mode | 0o700)?;
    }
    Ok(stat)
}

/// By its handle, since a command could swap the name for a link.
fn set_mode(root: &Root, folder: &RelPath, mode: u32) -> io::Result<()> {
    let handle = root.at(folder)?;
    Ok(fs::chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), fs::Mode::from_raw_mode(mode & 0o7777))?)
}

pub(super) fn dress(root: &Root, folder: &RelPath, like: &Stat) -> io::Result<()> {
    fs::utimensat(root.at(&folder.parent())?, folder.name(), &times(like), AtFlags::SYMLINK_NOFOLLOW)?;
    set_mode(root, folder, like.st_mode)
}

pub(super) fn times(stat: &Stat) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: stat.st_atime, tv_nsec: stat.st_atime_nsec as _ },
        last_modification: Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ },
    }
}
