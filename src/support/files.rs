//! Plain operations on files and folders of our own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Replaces a file by a rename, so that a reader sees the old bytes or the new.
pub(crate) fn replace(path: &Path, bytes: &[u8], sync: bool) -> io::Result<()> {
    let temp = path.with_file_name(format!(".{}.tmp", crate::support::units::unique_name()));
    let write = || {
        let mut file = File::create_new(&temp)?;
        file.write_all(bytes)?;
        if sync {
            file.sync_data()?;
        }
        fs::rename(&temp, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&temp)))
}

pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// The names in a folder, sorted, without temporary files; none if it does not exist.
pub(crate) fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.'))
        .collect();
    names.sort();
    names
}
