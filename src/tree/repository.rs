//! Finds the git folders of a work tree. It only reads.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The git folders of a work tree.
#[derive(Clone, Debug)]
pub(crate) struct Repository {
    pub top: PathBuf,
    /// Holds the index; outside the work tree for a linked worktree or a submodule.
    pub git: PathBuf,
    /// Holds the objects and the config.
    pub common: PathBuf,
}

impl Repository {
    /// The repository whose work tree starts at `top`.
    pub fn at(top: &Path) -> Option<Self> {
        let pointer = |file: PathBuf, prefix: &[u8]| {
            let text = fs::read(&file).ok()?;
            let target = OsStr::from_bytes(text.strip_prefix(prefix)?.trim_ascii());
            file.parent()?.join(target).canonicalize().ok()
        };
        let git = pointer(top.join(".git"), b"gitdir:").unwrap_or_else(|| top.join(".git"));
        let common = pointer(git.join("commondir"), b"").unwrap_or_else(|| git.clone());
        (git.join("HEAD").exists() && common.join("objects").is_dir()).then(|| Self {
            top: top.into(),
            git,
            common,
        })
    }

    /// The nearest repository at or above `folder`.
    pub fn around(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(Self::at)
    }
}
