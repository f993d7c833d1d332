//! Copies files and trees with their modes and times, by reflink where the file system can.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;

use rustix::fs::{self, AtFlags, Stat, Timespec, Timestamps};

use crate::support::cancel::Cancel;
use crate::support::parallel;
use crate::tree::{Mode, RelPath, Root, copy_sparse, is_folder, walk};

pub(super) fn times(stat: &Stat) -> Timestamps {
    let modified = Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ };
    Timestamps { last_access: modified, last_modification: modified }
}

/// Copies `from` over `to`, and gives the folders, whose modes and times are still to be set.
pub(super) fn copy_tree(
    from: &Root,
    to: &Root,
    left_out: &BTreeSet<RelPath>,
) -> io::Result<Vec<(RelPath, Stat)>> {
    copy_folder(from, to, &RelPath::ROOT, left_out)
}

/// The same for what one folder holds, which both have.
pub(super) fn copy_folder(
    from: &Root,
    to: &Root,
    top: &RelPath,
    left_out: &BTreeSet<RelPath>,
) -> io::Result<Vec<(RelPath, Stat)>> {
    let over = !crate::tree::list(&to.folder(top)?)?.is_empty();
    let (mut folders, mut files) =
        (Vec::from_iter(from.stat(top)?.map(|stat| (top.clone(), stat))), Vec::new());
    walk(from, top, |path, stat| {
        if left_out.contains(path) || path.name().starts_with(crate::tree::STAGING_PREFIX.as_bytes()) {
            return Ok(false);
        }
        let merges = over && is_folder(stat) && to.has_folder(path)?;
        if over && !merges {
            to.remove_all(path)?;
        }
        if !is_folder(stat) {
            files.push((path.clone(), *stat));
        } else if !merges {
            to.make_folder(path, 0o700)?;
            folders.push((path.clone(), *stat));
        }
        Ok(true)
    })?;
    parallel::map(&files, |(path, stat)| copy_live_file(from, to, path, stat))?;
    Ok(folders)
}

fn copy_live_file(from: &Root, to: &Root, path: &RelPath, stat: &Stat) -> io::Result<()> {
    match copy_file(from, to, path, stat) {
        // It went, or changed, under us: the drift check will see that. One that cannot be read stays unread.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof | io::ErrorKind::PermissionDenied
            ) =>
        {
            Ok(())
        }
        other => other.map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}"))),
    }
}

pub(super) fn copy_file(from: &Root, to: &Root, path: &RelPath, stat: &Stat) -> io::Result<()> {
    match Mode::from_stat(stat.st_mode) {
        None => Ok(()),
        Some(Mode::Link) => {
            let folder = to.at(&path.parent())?;
            fs::symlinkat(from.link_target(path)?, &folder, path.name())?;
            Ok(fs::utimensat(&folder, path.name(), &times(stat), AtFlags::SYMLINK_NOFOLLOW)?)
        }
        Some(Mode::File(bits)) => {
            let (source, size) = from.file(path)?;
            let target = to.create(path)?;
            fill(&source, &target, size, stat)?;
            fs::fchmod(&target, fs::Mode::from_raw_mode(bits))?;
            Ok(fs::futimens(&target, &times(stat))?)
        }
    }
}

fn fill(mut source: &File, mut target: &File, size: u64, stat: &Stat) -> io::Result<()> {
    if size == 0 || fs::ioctl_ficlone(target, source).is_ok() {
        Ok(())
    } else if stat.st_blocks as u64 * 512 + (1 << 20) < size {
        copy_sparse(source, 0, size, target, 0).map(drop)
    } else {
        io::copy(&mut source, &mut target).map(drop)
    }
}

/// Copies `from` over `to`, with the modes and times of its folders.
pub(super) fn copy_whole(from: &Root, to: &Root) -> io::Result<()> {
    set_folder_modes(to, &copy_tree(from, to, &BTreeSet::new())?[1..])
}

/// Last of all, since a mode may forbid writing and each new file moves its folder's time.
pub(super) fn set_folder_modes(to: &Root, folders: &[(RelPath, Stat)]) -> io::Result<()> {
    for (path, stat) in folders.iter().rev() {
        let folder = to.folder(path)?;
        fs::futimens(&folder, &times(stat))?;
        fs::fchmod(&folder, fs::Mode::from_raw_mode(stat.st_mode & 0o1777 | 0o500))?;
    }
    Ok(())
}

/// Their folders have to exist.
pub(super) fn copy_files(from: &Root, to: &Root, paths: &[&RelPath], cancel: &Cancel) -> io::Result<()> {
    let copy = |path: &&RelPath| {
        if cancel.raised() { Err(io::ErrorKind::Interrupted.into()) } else { copy_if_there(from, to, path) }
    };
    parallel::map(paths, copy).map(drop)
}

pub(super) fn copy_if_there(from: &Root, to: &Root, path: &RelPath) -> io::Result<()> {
    from.stat(path)?.map_or(Ok(()), |stat| copy_live_file(from, to, path, &stat))
}

/// For a file that nobody ever changes in place.
pub(super) fn link_or_copy(from: &Root, to: &Root, path: &RelPath) -> io::Result<()> {
    let link = || {
        fs::linkat(
            from.at(&path.parent())?,
            path.name(),
            to.at(&path.parent())?,
            path.name(),
            AtFlags::empty(),
        )
    };
    link().or_else(|_| copy_if_there(from, to, path))
}
