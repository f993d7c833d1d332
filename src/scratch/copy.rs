//! The copy back end, for where an overlay cannot serve: a whole copy with the base's times, so that builds
//! stay warm, and a manifest of it to find what a command changed.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;

use rustix::fs::{self, AtFlags, Stat, Timespec, Timestamps};

use super::written::{Pinned, Written};
use super::{Base, LayerSpec};
use crate::fence::View;
use crate::support::parallel;
use crate::tree::{Manifest, Mode, RelPath, Root, copy_sparse, is_folder, walk};

pub(super) struct Copy {
    manifest: Manifest,
    /// The newest change time of any file when the copy was ready.
    ready: (i64, i64),
}

fn changed_at(stat: &Stat) -> (i64, i64) {
    (stat.st_ctime, stat.st_ctime_nsec as i64)
}

impl Copy {
    pub fn build(files: &Root, spec: &LayerSpec<'_>, absent: &[RelPath]) -> io::Result<Self> {
        let (base, change) = (spec.base.root(), spec.change);
        let mut left_out: BTreeSet<_> = change.emptied(base)?;
        left_out.extend(change.paths().chain(absent).cloned());
        let mut folders = copy_tree(base, files, &left_out)?;
        if let Some(setup) = &spec.setup {
            folders.extend(copy_tree(
                &Root::open(&setup.join(View::FILES))?,
                files,
                &change.paths().cloned().collect(),
            )?);
        }
        for (path, blob) in change.files().iter().filter_map(|(path, delta)| Some((path, delta.new?))) {
            for folder in path.folders() {
                if !files.has_folder(&folder)? {
                    files.make_folder(&folder, 0o777)?;
                }
            }
            files.remove_all(path)?;
            change.write(&blob, files, path)?;
        }
        // Last, since a mode may forbid writing and each new file moves its folder's time.
        for (path, stat) in folders.iter().rev().filter(|(path, _)| files.has_folder(path).unwrap_or(false)) {
            let folder = files.folder(path)?;
            if crate::tree::beneath(change.files(), path).next().is_none() {
                fs::futimens(&folder, &times(stat))?;
            }
            fs::fchmod(&folder, fs::Mode::from_raw_mode(stat.st_mode & 0o1777))?;
        }
        let ready = files.stat(&RelPath::ROOT)?.as_ref().map_or((0, 0), changed_at);
        Ok(Self { manifest: Manifest::take(files, &spec.base.rules)?, ready })
    }

    pub fn written(&self, files: &Root, base: &Base, pinned: &Pinned<'_>) -> io::Result<Written> {
        // The manifest would take a folder that a command closed for an empty one.
        files.force_folder(&RelPath::ROOT)?;
        let mut newer = Vec::new();
        walk(files, &RelPath::ROOT, |path, stat| {
            if is_folder(stat) && stat.st_mode & 0o500 != 0o500 {
                files.force_folder(path)?;
            }
            let special = !is_folder(stat) && Mode::from_stat(stat.st_mode).is_none();
            if special || !is_folder(stat) && changed_at(stat) > self.ready {
                newer.push((path.clone(), special));
            }
            Ok(true)
        })?;
        let later = self.manifest.again(files, &base.rules)?;
        let mut written = Written::default();
        let named =
            pinned.globs.patterns().iter().filter_map(RelPath::new).filter(|path| !base.rules.excludes(path));
        for path in self
            .manifest
            .changes(&later, files)
            .into_iter()
            .chain(pinned.change.paths().cloned())
            .chain(named)
        {
            let present = files.mode(&path)?.is_some();
            written.touched.insert(path, present);
        }
        let (before, after): (BTreeSet<_>, BTreeSet<_>) =
            (self.manifest.ignored().collect(), later.ignored().collect());
        let mut ignored: BTreeSet<_> = after.difference(&before).map(|&path| path.clone()).collect();
        let mut excluded = BTreeSet::new();
        for (path, special) in newer.into_iter().filter(|(path, _)| !pinned.has(path)) {
            let top =
                path.folders().chain([path.clone()]).find(|top| after.contains(top) || top.name() == b".git");
            match top {
                Some(top) if after.contains(&top) => ignored.insert(top),
                Some(top) => excluded.insert(top),
                None => special && excluded.insert(path),
            };
        }
        written.ignored = ignored.into_iter().filter(|path| !pinned.has(path)).collect();
        written.excluded = excluded.into_iter().collect();
        Ok(written)
    }
}

fn times(stat: &Stat) -> Timestamps {
    let modified = Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ };
    Timestamps { last_access: modified, last_modification: modified }
}

/// Copies `from` over `to`, and gives the folders, whose modes and times are still to be set.
fn copy_tree(from: &Root, to: &Root, left_out: &BTreeSet<RelPath>) -> io::Result<Vec<(RelPath, Stat)>> {
    let over = !crate::tree::list(&to.folder(&RelPath::ROOT)?)?.is_empty();
    let (mut folders, mut files) =
        (Vec::from_iter(from.stat(&RelPath::ROOT)?.map(|stat| (RelPath::ROOT, stat))), Vec::new());
    walk(from, &RelPath::ROOT, |path, stat| {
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
    parallel::map(&files, |(path, stat)| match copy_file(from, to, path, stat) {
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
    })?;
    Ok(folders)
}

fn copy_file(from: &Root, to: &Root, path: &RelPath, stat: &Stat) -> io::Result<()> {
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
