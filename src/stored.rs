//! Versioned JSON files in the state folder, replaced in one step.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};

/// The version of every stored format.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    data: T,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

/// Writes a value so that it is whole and on disk when this returns.
pub(crate) fn save<T: Serialize>(path: &Path, data: &T) -> Result<()> {
    let write = || {
        replace(path, &serde_json::to_vec(&Versioned { version: VERSION, data })?, true)?;
        sync_folder(path.parent().unwrap_or(path))
    };
    write().context(format_args!("write {}", path.display()))
}

/// Replaces a file by a rename, so that a reader sees the old bytes or the new.
pub(crate) fn replace(path: &Path, bytes: &[u8], sync: bool) -> io::Result<()> {
    let temp = path.with_file_name(format!(".{}.tmp", crate::units::unique_name()));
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

/// Reads a value; `None` if the file does not exist.
pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.context(format_args!("read {}", path.display()))?,
    };
    let damaged = |error| {
        Error::fault(
            "damaged_state",
            format_args!("{} is damaged: {error}", path.display()),
            "move its folder aside",
        )
    };
    let Header { version } = serde_json::from_slice(&bytes).map_err(damaged)?;
    if version != VERSION {
        let message =
            format!("{} has format version {version}, and this release reads {VERSION}", path.display());
        return Err(Error::refused("newer_format", message, "upgrade sandbox"));
    }
    serde_json::from_slice::<Versioned<T>>(&bytes).map(|file| Some(file.data)).map_err(damaged)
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
