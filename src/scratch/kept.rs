//! Scratches that outlive a command: a sealed change and a note, under a name.

use std::fs::{self, File};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::project::store::{Shelf, Store, wait_for_lock};
use crate::project::stored;
use crate::support::cancel::Cancel;
use crate::support::error::{Context, Error, Result};
use crate::support::{files, text, units};
use crate::tree::{Change, StoredChange, remove_all};

const RECORD: &str = "scratch.json";
const UNDONE: &str = "undone-";

#[derive(Serialize, Deserialize)]
struct Record<N> {
    /// Microseconds since the Unix epoch.
    saved: u64,
    change: StoredChange,
    note: N,
}

impl<N> stored::Stored for Record<N> {
    const MIGRATIONS: &[stored::Migration] = crate::project::migrations::SCRATCH;
}

/// A kept scratch. The note is its keeper's business.
pub(crate) struct Kept<N> {
    pub name: String,
    pub named: bool,
    pub saved: std::time::Duration,
    pub change: Change,
    pub note: N,
}

/// Keeps other processes from replacing one scratch.
pub(crate) struct KeptLock {
    folder: PathBuf,
    file: File,
}

impl Drop for KeptLock {
    /// A folder in which nothing was saved goes, unless it is a newer one of the same name.
    fn drop(&mut self) {
        if rustix::fs::fstat(&self.file).is_ok_and(|stat| stat.st_nlink > 0) {
            let _ = fs::remove_dir(&self.folder);
        }
    }
}

pub(crate) struct Scratches<'a>(pub &'a Store);

impl Scratches<'_> {
    pub fn check_name(name: &str) -> Result<()> {
        let allowed = |c: char| c.is_alphanumeric() || "._-".contains(c);
        if name.starts_with(char::is_alphanumeric) && name.len() <= 100 && name.chars().all(allowed) {
            return Ok(());
        }
        let hint =
            "use up to 100 letters, digits, dots, dashes and underscores, starting with a letter or digit";
        Err(Error::refused("bad_scratch_name", format_args!("`{name}` cannot name a scratch"), hint))
    }

    fn find(&self, name: &str) -> Option<(PathBuf, bool)> {
        let places = [Shelf::Named, Shelf::Scratches]
            .map(|shelf| (self.0.path(shelf).join(name), shelf == Shelf::Named));
        places.into_iter().find(|(folder, _)| folder.is_dir())
    }

    /// Makes a folder for a scratch that the user did not name, and gives its name.
    pub fn reserve(&self) -> Result<String> {
        self.reserve_as("s-")
    }

    /// Like `reserve`, for what an undo takes back. Such a scratch is the default only where there is no other.
    pub fn reserve_undone(&self) -> Result<String> {
        self.reserve_as(UNDONE)
    }

    fn reserve_as(&self, prefix: &str) -> Result<String> {
        let shelf = self.0.shelf(Shelf::Scratches)?;
        loop {
            let name = format!("{prefix}{}", text::tail(&units::unique_name(), 6));
            if self.find(&name).is_none() {
                return fs::create_dir(shelf.join(&name))
                    .map(|()| name)
                    .context("make a folder for the scratch");
            }
        }
    }

    pub fn lock(&self, name: &str, cancel: &Cancel) -> Result<KeptLock> {
        Self::check_name(name)?;
        loop {
            let folder = self.folder(name)?;
            let file = match File::open(&folder) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                other => other.context(format_args!("open {}", folder.display()))?,
            };
            wait_for_lock(&file, cancel)?;
            // The holder before us may have removed it.
            if rustix::fs::fstat(&file).is_ok_and(|stat| stat.st_nlink > 0) {
                return Ok(KeptLock { folder, file });
            }
        }
    }

    fn folder(&self, name: &str) -> Result<PathBuf> {
        if let Some((folder, _)) = self.find(name) {
            return Ok(folder);
        }
        let folder = self.0.shelf(Shelf::Named)?.join(name);
        fs::create_dir_all(&folder).map(|()| folder).context("make a folder for the scratch")
    }

    /// Replaces the scratch in one step, and has it on disk when this returns.
    pub fn save<N: Serialize>(&self, name: &str, change: &Change, note: &N) -> Result<()> {
        let folder = self.folder(name)?;
        let record = Record { saved: units::now().as_micros() as u64, change: change.save(&folder)?, note };
        stored::save(&folder.join(RECORD), &record)?;
        files::sync_folder(folder.parent().unwrap_or(&folder)).context("save the scratch")?;
        for file in files::names(&folder)
            .into_iter()
            .filter(|file| file != RECORD && Some(file) != record.change.pack.as_ref())
        {
            let _ = fs::remove_file(folder.join(file));
        }
        Ok(())
    }

    pub fn load<N: DeserializeOwned>(&self, name: &str) -> Result<Option<Kept<N>>> {
        Self::check_name(name)?;
        let Some((folder, named)) = self.find(name) else { return Ok(None) };
        let Some(Record { saved, change, note }) = stored::load(&folder.join(RECORD))? else {
            return Ok(None);
        };
        let saved = std::time::Duration::from_micros(saved);
        Ok(Some(Kept { name: name.to_owned(), named, saved, change: change.open(&folder)?, note }))
    }

    /// The names of all scratches, newest first.
    pub fn names(&self) -> Vec<String> {
        let mut all = Vec::new();
        for shelf in [Shelf::Named, Shelf::Scratches].map(|shelf| self.0.path(shelf)) {
            let saved =
                |name: String| Some((shelf.join(&name).join(RECORD).metadata().ok()?.modified().ok()?, name));
            all.extend(files::names(&shelf).into_iter().filter_map(saved));
        }
        all.sort();
        all.into_iter().rev().map(|(_, name)| name).collect()
    }

    /// The name itself if that scratch exists, or the newest one's.
    pub fn pick(&self, name: Option<&str>) -> Result<String> {
        let mut names = self.names();
        names.sort_by_key(|name| name.starts_with(UNDONE));
        names
            .into_iter()
            .find(|known| name.is_none_or(|name| name == known))
            .ok_or_else(|| Self::missing(name))
    }

    pub fn missing(name: Option<&str>) -> Error {
        let message =
            name.map_or("this project has no scratch".into(), |name| format!("scratch `{name}` not found"));
        Error::refused(
            "scratch_not_found",
            message,
            "`sandbox list` shows the scratches, and `sandbox apply` makes one",
        )
    }

    pub fn remove(&self, name: &str) {
        if let Some((folder, _)) = self.find(name) {
            let _ = fs::remove_file(folder.join(RECORD));
            remove_all(&folder);
        }
    }
}
