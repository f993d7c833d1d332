//! Finds out whether a scratch has done git work of its own. Its `.git` is untrusted, so this only compares files,
//! and no git on the host ever reads them.

use std::collections::BTreeSet;
use std::io;

use super::files::ViewFiles;
use super::git_layer::ALTERNATES;
use crate::fence::Backend;
use crate::scratch::overlay::is_opaque;
use crate::tree::{RelPath, Root, is_folder, walk};

/// Git rewrites these without being asked for anything.
const INCIDENTAL: [&[u8]; 6] = [b"index", b"FETCH_HEAD", b"ORIG_HEAD", b"AUTO_MERGE", b"gc.log", b"gc.pid"];

pub(super) struct GitWork {
    pub any: bool,
    /// Refs apart from the current branch, such as a stash.
    pub aside: bool,
}

pub(super) fn find(files: &ViewFiles, layer: Option<&Root>) -> io::Result<GitWork> {
    let (top, own) = (RelPath::ROOT.join(".git"), &files.own);
    let mut changed = BTreeSet::new();
    let is_replaced = match own.stat(&top)? {
        Some(stat) if is_folder(&stat) => is_opaque(&own.force_folder(&top)?),
        Some(_) => true,
        None => files.backend == Backend::Copy && layer.is_some(),
    };
    walk(own, &top, |path, stat| {
        let original = layer.map(|layer| layer.stat(path)).transpose()?.flatten();
        // Ours keep their times when they are copied, and git only ever replaces a file or adds to it.
        let is_same = original.is_some_and(|original| {
            (original.st_size, original.st_mtime, original.st_mtime_nsec)
                == (stat.st_size, stat.st_mtime, stat.st_mtime_nsec)
        });
        changed.extend((!is_folder(stat) && !is_same).then(|| path.clone()));
        Ok(true)
    })?;
    if let Some(layer) = layer.filter(|_| files.backend == Backend::Copy) {
        walk(layer, &top, |path, stat| {
            changed.extend((!is_folder(stat) && own.stat(path)?.is_none()).then(|| path.clone()));
            Ok(true)
        })?;
    }
    let is_incidental = |path: &RelPath| {
        let name = path.name();
        INCIDENTAL.contains(&name)
            || name == ALTERNATES.as_bytes()
            || name.ends_with(b".lock")
            || name.starts_with(b"sharedindex.")
    };
    changed.retain(|path| !is_incidental(path));

    let head = |git: &Root| git.read(&top.join("HEAD")).ok().flatten();
    let head = head(own).or_else(|| head(layer?)).map(|file| file.bytes).unwrap_or_default();
    let branch = [b".git/", head.trim_ascii().strip_prefix(b"ref: ").unwrap_or_default()].concat();
    let is_other_ref = |path: &RelPath| {
        let is_ref = [&b".git/refs/"[..], b".git/packed-refs", b".git/reftable/"]
            .iter()
            .any(|start| path.bytes().starts_with(start));
        is_ref && path.bytes() != branch && own.mode(path).is_ok_and(|mode| mode.is_some())
    };
    Ok(GitWork { any: is_replaced || !changed.is_empty(), aside: changed.iter().any(is_other_ref) })
}
