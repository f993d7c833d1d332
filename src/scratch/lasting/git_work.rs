//! Finds out whether a scratch has done git work of its own. Its `.git` is untrusted, so this only compares and reads files, and
//! no git on the host ever sees them.

use std::collections::BTreeSet;
use std::io;

use crate::fence::Backend;
use crate::scratch::overlay::is_opaque;
use crate::tree::{self, RelPath, Repository, Root, is_folder, walk};

pub(super) const ALTERNATES: &str = "alternates";
/// Git rewrites these without being asked for anything, and opencode notes its project's id.
const INCIDENTAL: [&[u8]; 7] =
    [b"opencode", b"index", b"FETCH_HEAD", b"ORIG_HEAD", b"AUTO_MERGE", b"gc.log", b"gc.pid"];

/// What a scratch's commands have written to their git folder.
pub(crate) struct OwnGit {
    pub root: Root,
    /// The git folder in `root`.
    pub top: RelPath,
    /// What that started from, if it is a layer of ours.
    pub(super) layer: Option<Root>,
    pub(super) backend: Backend,
}

pub(super) struct GitWork {
    pub any: bool,
    /// Refs apart from the current branch, such as a stash, or a submodule's.
    pub aside: bool,
}

impl OwnGit {
    /// `repository` is the project's.
    pub(super) fn work(&self, repository: Option<&Repository>) -> io::Result<GitWork> {
        let (Self { root: own, top, layer, .. }, mut changed) = (self, BTreeSet::new());
        let is_replaced = match own.stat(top)? {
            Some(stat) if is_folder(&stat) => is_opaque(&own.force_folder(top)?),
            Some(_) => true,
            None => self.backend == Backend::Copy && layer.is_some(),
        };
        walk(own, top, |path, stat| {
            let original = layer.as_ref().map(|layer| layer.stat(path)).transpose()?.flatten();
            // Ours keep their times when they are copied, and git only ever replaces a file or adds to it.
            let is_same = original.is_some_and(|original| {
                (original.st_size, original.st_mtime, original.st_mtime_nsec)
                    == (stat.st_size, stat.st_mtime, stat.st_mtime_nsec)
            });
            changed.extend((!is_folder(stat) && !is_same).then(|| path.clone()));
            Ok(true)
        })?;
        if let Some(layer) = layer.as_ref().filter(|_| self.backend == Backend::Copy) {
            walk(layer, top, |path, stat| {
                changed.extend((!is_folder(stat) && own.stat(path)?.is_none()).then(|| path.clone()));
                Ok(true)
            })?;
        }
        let is_incidental = |name: &[u8]| {
            INCIDENTAL.contains(&name)
                || name == ALTERNATES.as_bytes()
                || name.ends_with(b".lock")
                || name.starts_with(b"sharedindex.")
        };
        changed.retain(|path| !is_incidental(path.name()));

        let head = |git: &Root| git.read(&top.join("HEAD")).ok().flatten().map(|file| file.bytes);
        let hosts = || std::fs::read(repository?.git.join("HEAD")).ok();
        let head = head(own).or_else(|| head(layer.as_ref()?)).or_else(hosts).unwrap_or_default();
        let branch = top.join(head.trim_ascii().strip_prefix(b"ref: ").unwrap_or_default());
        let is_other_ref = |path: &RelPath| {
            let is_ref =
                ["refs", "packed-refs", "reftable"].iter().any(|name| path.starts_with(&top.join(name)));
            let is_submodules =
                path.starts_with(&top.join("modules")) && path.names().any(|name| name == b"objects");
            (is_ref && *path != branch || is_submodules) && own.mode(path).is_ok_and(|mode| mode.is_some())
        };
        Ok(GitWork { any: is_replaced || !changed.is_empty(), aside: changed.iter().any(is_other_ref) })
    }

    /// The paths that a sparse checkout of the scratch's own leaves out of the project, which lies at `project`.
    pub(super) fn left_out(&self, repository: &Repository, project: &Root) -> BTreeSet<RelPath> {
        let index = self.root.file(&self.top.join("index")).ok();
        let paths = index.and_then(|(index, _)| tree::left_out(index, repository).ok()).unwrap_or_default();
        let prefix = RelPath::within(&repository.top, project.path()).unwrap_or_default();
        paths.iter().filter_map(|path| RelPath::within(prefix.as_path(), path.as_path())).collect()
    }
}
