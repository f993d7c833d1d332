//! Lays one tree of outputs over another by renaming, and doubles a tree. It writes only in the trees
//! that it is given, and never alters a file's bytes.

use std::io;

use rustix::fs::{self, AtFlags};

use super::gather::disk_use;
use crate::scratch::copying::times;
use crate::scratch::overlay::{is_opaque, make_opaque};
use crate::tree::{RelPath, Root, is_folder, list, walk};

/// Moves all of `new` into `old`, as an overlay would show the two. A folder for which `is_whole` holds replaces the
/// old one. Gives the bytes that this frees.
pub(super) fn merge(new: &Root, old: &Root, is_whole: impl Fn(&RelPath) -> bool) -> io::Result<u64> {
    let (mut pending, mut merged, mut freed) = (vec![RelPath::ROOT], Vec::new(), 0);
    while let Some(path) = pending.pop() {
        let stat = fs::fstat(new.at(&path)?)?;
        let (from, to) = (new.force_folder(&path)?, old.force_folder(&path)?);
        freed += stat.st_blocks as u64 * 512;
        for (name, holds_more) in list(&from)? {
            let child = path.join(&name);
            if holds_more && !is_whole(&child) && old.has_folder(&child)? && !is_opaque(&new.folder(&child)?)
            {
                pending.push(child);
                continue;
            }
            freed += disk_use(&old.path().join(child.as_path()));
            old.remove_all(&child)?;
            fs::renameat(&from, &name[..], &to, &name[..])?;
        }
        merged.push((path, stat));
    }
    merged.iter().rev().try_for_each(|(path, stat)| dress(old, path, stat)).map(|()| freed)
}

/// Fills the empty `to` with hard links to what `from` holds, and with the marks that an overlay reads.
pub(super) fn link_tree(from: &Root, to: &Root) -> io::Result<()> {
    let mut folders = Vec::new();
    walk(from, &RelPath::ROOT, |path, stat| {
        if is_folder(stat) {
            to.make_folder(path, 0o700)?;
            if is_opaque(&from.folder(path)?) {
                make_opaque(to, path)?;
            }
            folders.push((path.clone(), *stat));
        } else {
            let parent = path.parent();
            fs::linkat(from.at(&parent)?, path.name(), to.at(&parent)?, path.name(), AtFlags::empty())?;
        }
        Ok(true)
    })?;
    folders.iter().rev().try_for_each(|(path, stat)| dress(to, path, stat))
}

/// A folder can be a build's target too, so its time counts.
fn dress(root: &Root, path: &RelPath, like: &fs::Stat) -> io::Result<()> {
    let folder = root.folder(path)?;
    fs::futimens(&folder, &times(like))?;
    Ok(fs::fchmod(&folder, fs::Mode::from_raw_mode(like.st_mode & 0o1777))?)
}
