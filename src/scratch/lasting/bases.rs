//! The shelf of layers that all of a project's scratches share. A layer appears whole, and is never changed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::project::store::{Shelf, Store};
use crate::scratch::runs;
use crate::support::control::Control;
use crate::support::error::{Context, Result};
use crate::support::{files, lock};
use crate::tree::Root;

pub(super) const SNAPSHOT: &str = "snapshot-";

/// The shelf, locked. A scratch holds this from choosing its layers until its record names them.
pub(crate) struct Bases {
    store: Store,
    pub(super) folder: PathBuf,
    _lock: File,
}

impl Bases {
    pub fn lock(store: &Store, control: &Control) -> Result<Self> {
        let folder = store.shelf(Shelf::Bases)?;
        let file = File::open(&folder).context("open the scratches' bases")?;
        lock::take(&file, "the scratches' bases", control)?;
        Ok(Self { store: store.clone(), folder, _lock: file })
    }

    pub(super) fn newest_snapshot(&self) -> Option<String> {
        files::names(&self.folder).into_iter().rfind(|name| name.starts_with(SNAPSHOT))
    }

    /// Unless the layer exists, `fill` is given its folder and its files.
    pub(super) fn make(&self, name: &str, fill: impl FnOnce(&Path, &Root) -> io::Result<()>) -> Result<()> {
        if self.folder.join(name).exists() {
            return Ok(());
        }
        let room = self.store.workroom()?;
        let make = || {
            let layer = room.path().join("layer");
            fs::create_dir_all(layer.join("files"))?;
            fill(&layer, &Root::open(&layer.join("files"))?)?;
            // A half-written layer must not be found after a power cut.
            rustix::fs::syncfs(File::open(&layer)?)?;
            fs::rename(&layer, self.folder.join(name))?;
            files::sync_folder(&self.folder)
        };
        make().context("copy the project for the scratch")
    }

    /// Removes the layers that are not `in_use`. The newest snapshot can stay for the next scratch.
    pub fn prune(&self, in_use: &BTreeSet<String>, keep_newest: bool) {
        let newest = self.newest_snapshot().filter(|_| keep_newest);
        for name in files::names(&self.folder) {
            if !in_use.contains(&name) && Some(&name) != newest.as_ref() {
                runs::discard(&self.store, &self.folder.join(name));
            }
        }
    }
}
