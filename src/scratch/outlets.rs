//! Finds the files that our own output goes to, directly or through a program such as `tee`. It only reads `/proc`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::support::files;

pub(super) fn outlets() -> BTreeSet<PathBuf> {
    let mut pending = Vec::from_iter(["/proc/self/fd/1", "/proc/self/fd/2"].iter().flat_map(fs::read_link));
    let mut found = BTreeSet::new();
    while let Some(outlet) = pending.pop() {
        // The kernel names a file by its path, and a pipe as `pipe:[INODE]`.
        if found.insert(outlet.clone()) && outlet.as_os_str().as_encoded_bytes().starts_with(b"pipe:") {
            pending.extend(readers(&outlet).flat_map(|descriptors| written(&descriptors)));
        }
    }
    found
}

/// The folder of descriptors of each process whose standard input is this pipe.
fn readers(pipe: &Path) -> impl Iterator<Item = PathBuf> {
    let processes = files::names(Path::new("/proc")).into_iter().filter(|name| name.parse::<u32>().is_ok());
    let folders = processes.map(|id| PathBuf::from(format!("/proc/{id}/fd")));
    folders.filter(move |folder| fs::read_link(folder.join("0")).is_ok_and(|input| input == pipe))
}

/// A descriptor's link has the mode in which it was opened.
fn written(descriptors: &Path) -> Vec<PathBuf> {
    let links = files::names(descriptors).into_iter().map(|number| descriptors.join(number));
    let is_written = |link: &PathBuf| link.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0);
    links.filter(is_written).flat_map(fs::read_link).collect()
}
