//! The bin, where a scratch that was discarded, pruned or landed waits for a while, whole. It writes only the state
//! folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::outputs::gather::disk_use;
use super::runs;
use crate::project::store::{Shelf, Store};
use crate::project::stored::{self, Stored};
use crate::support::error::{Context, Result};
use crate::support::{files, units};

const LABEL: &str = "binned.json";
const WEEK: Duration = Duration::from_secs(7 * 86_400);
const LIMIT: u64 = 4 << 30;

/// Why a scratch is in the bin.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Reason {
    Discarded,
    Pruned,
    /// With the landing's id.
    Landed(String),
}

impl Stored for Reason {}

pub(crate) struct Binned {
    pub name: String,
    pub folder: PathBuf,
    /// Since the Unix epoch.
    pub time: Duration,
}

impl Binned {
    pub fn reason(&self) -> Reason {
        stored::load(&self.folder.join(LABEL)).ok().flatten().unwrap_or(Reason::Discarded)
    }

    /// It is measured once.
    pub fn bytes(&self) -> u64 {
        if runs::size(&self.folder) == 0 {
            runs::note_size(&self.folder, disk_use(&self.folder)).unwrap_or_default();
        }
        runs::size(&self.folder)
    }

    pub(super) fn take_out(&self, to: &Path) -> Result<()> {
        let _ = runs::note_size(&self.folder, 0);
        fs::rename(&self.folder, to)
            .and_then(|()| files::sync_folder(to.parent().unwrap_or(to)))
            .context("restore the scratch")
    }
}

/// Newest first.
pub(crate) fn all(store: &Store) -> Vec<Binned> {
    let shelf = store.path(Shelf::Bin);
    let read = |entry: String| {
        let (stamp, name) = entry.split_once('-')?;
        let time = Duration::from_micros(u64::from_str_radix(stamp.get(..14)?, 16).ok()?);
        Some(Binned { name: name.into(), folder: shelf.join(&entry), time })
    };
    files::names(&shelf).into_iter().rev().filter_map(read).collect()
}

/// Moves a scratch's folder here, in one step that needs no free space.
pub(super) fn put(store: &Store, folder: &Path, reason: &Reason) -> Result<()> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let place = store.shelf(Shelf::Bin)?.join(format!("{}-{name}", units::unique_name()));
    let _ = stored::encode(reason).and_then(|label| fs::write(folder.join(LABEL), label));
    fs::rename(folder, place).context("move the scratch to the bin")
}

/// The oldest go, after a week or past the limit of size. The newest stays for its week whatever its size.
pub(crate) fn prune(store: &Store) {
    let mut taken = 0;
    for (index, item) in all(store).iter().enumerate() {
        taken += if index == 0 { 0 } else { item.bytes() };
        if taken > LIMIT || units::now().saturating_sub(item.time) > WEEK {
            runs::discard(store, &item.folder);
        }
    }
}
