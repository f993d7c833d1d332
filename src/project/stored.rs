//! Versioned JSON files in the state folder, replaced in one step. One of an earlier version is migrated as it is
//! read, and stays as it is on disk until it is next saved.

use std::path::Path;
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::files::{replace, sync_folder};

/// Turns a file's data into that of the next version; `None` if it does not have the shape of its own.
pub(crate) type Migration = fn(Value) -> Option<Value>;

/// A format in the state folder. Its version is one more than the number of its migrations.
pub(crate) trait Stored {
    /// The first one starts from version 1.
    const MIGRATIONS: &[Migration] = &[];
}

impl Stored for crate::tree::StoredChange {}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: usize,
    data: T,
}

pub(crate) fn encode<T: Stored + Serialize>(data: &T) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Versioned { version: T::MIGRATIONS.len() + 1, data })?)
}

/// Writes a value so that it is whole and on disk when this returns.
pub(crate) fn save<T: Stored + Serialize>(path: &Path, data: &T) -> Result<()> {
    let write = || {
        replace(path, &encode(data)?, true)?;
        sync_folder(path.parent().unwrap_or(path))
    };
    write().context(format_args!("write {}", path.display()))
}

/// Changes a small value that several processes change, and gives what `change` gives.
pub(crate) fn update<T: Stored + Serialize + DeserializeOwned + Default, R>(
    path: &Path,
    change: impl FnOnce(&mut T) -> R,
) -> Result<R> {
    let lock = fs::File::create(path.with_extension("lock")).and_then(|file| file.lock().map(|()| file));
    let _lock = lock.context(format_args!("lock {}", path.display()))?;
    let mut value = load(path)?.unwrap_or_default();
    let result = change(&mut value);
    save(path, &value).map(|()| result)
}

/// Reads a value; `None` if the file does not exist.
pub(crate) fn load<T: Stored + DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Header {
        version: usize,
    }

    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.context(format_args!("read {}", path.display()))?,
    };
    let damaged = |why: &dyn std::fmt::Display| {
        Error::new(
            ErrorCode::DamagedState,
            format_args!("{} is damaged: {why}", path.display()),
            "move its folder aside",
        )
    };
    let Header { version } = serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
    let Some(steps) = version.checked_sub(1).and_then(|done| T::MIGRATIONS.get(done..)) else {
        let newest = T::MIGRATIONS.len() + 1;
        let message =
            format!("{} has format version {version}, and this release reads up to {newest}", path.display());
        return Err(Error::new(ErrorCode::NewerFormat, message, "upgrade sandbox"));
    };
    let data = if steps.is_empty() {
        serde_json::from_slice::<Versioned<T>>(&bytes).map(|file| file.data)
    } else {
        let old: Versioned<Value> = serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
        let new = steps.iter().try_fold(old.data, |data, step| step(data));
        serde_json::from_value(new.ok_or_else(|| damaged(&format_args!("it is not of version {version}")))?)
    };
    data.map(Some).map_err(|error| damaged(&error))
}
