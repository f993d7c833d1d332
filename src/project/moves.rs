//! Finds a project's work again after its folder has been moved, since the state folder knows a project by its path.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

/// Names of a project that a move keeps. Within a file system that is its folder's inode. Across two it is the time
/// of a file that git writes once, where that is fine enough to tell repositories apart.
fn identities(project: &Path) -> Vec<String> {
    let folder = project.metadata().ok().map(|meta| {
        let born = meta.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        format!("folder-{}-{}", meta.ino(), born.unwrap_or_default().as_nanos())
    });
    let git = project.join(".git/description").metadata().ok().filter(|meta| meta.mtime_nsec() != 0);
    folder.into_iter().chain(git.map(|meta| format!("git-{}-{}", meta.mtime(), meta.mtime_nsec()))).collect()
}

/// Notes in `index` where the project is.
pub(super) fn remember(index: &Path, project: &Path) {
    let _ = fs::create_dir_all(index);
    for link in identities(project).into_iter().map(|name| index.join(name)) {
        let _ = fs::remove_file(&link);
        let _ = symlink(project, link);
    }
}

/// Where the project was, if it has left that place. A copy has not.
pub(super) fn earlier_place(index: &Path, project: &Path) -> Option<PathBuf> {
    identities(project).into_iter().find_map(|name| {
        fs::read_link(index.join(&name))
            .ok()
            .filter(|place| place != project && !identities(place).contains(&name))
    })
}
