//! Versioned JSON files in the state folder, replaced in one step.

use std::path::Path;
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::support::error::{Context, Error, Result};
use crate::support::files::{replace, sync_folder};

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
