//! The loop's work on disk. A change is saved as pending before the journal names it, and moves to the scratch
//! after, so whatever digest the journal ends with can be found.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::ops::{Outcome, Slot};
use crate::project::stored;
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::files;
use crate::tree::{Change, StoredChange};

const PENDING: &str = "pending.json";

pub(super) struct Work<'a> {
    pub change: Change,
    pub name: &'a str,
    pub slot: Slot<'a>,
    folder: PathBuf,
    pending: Option<Change>,
    aside: OnceLock<String>,
}

impl<'a> Work<'a> {
    pub fn open(mut slot: Slot<'a>, name: &'a str, folder: PathBuf) -> Result<Self> {
        fs::create_dir_all(&folder).context("make the loop's folder")?;
        // From here on the loop's policy holds for what the scratch has already, however the loop ends.
        if !slot.change().is_empty() {
            slot.keep(&slot.change(), Outcome::Unverified, None)?;
        }
        let pending = stored::load::<StoredChange>(&folder.join(PENDING))?
            .map(|stored| stored.open(&folder))
            .transpose()?;
        Ok(Self { change: slot.change(), name, slot, folder, pending, aside: OnceLock::new() })
    }

    pub fn pending(&self, digest: Option<Digest>) -> Option<Change> {
        self.pending.clone().filter(|change| Some(change.digest()) == digest)
    }

    pub fn set_pending(&mut self, change: &Change) -> Result<()> {
        if self.pending(Some(change.digest())).is_none() {
            stored::save(&self.folder.join(PENDING), &change.save(&self.folder)?)?;
            self.pending = Some(change.clone());
        }
        Ok(())
    }

    pub fn clear_pending(&mut self) {
        let _ = fs::remove_file(self.folder.join(PENDING));
        for pack in files::names(&self.folder).iter().filter(|name| name.ends_with(".pack")) {
            let _ = fs::remove_file(self.folder.join(pack));
        }
        self.pending = None;
    }

    pub fn set(&mut self, change: Change, verdict: Outcome) -> Result<()> {
        if change.is_empty() {
            self.slot.remove();
        } else {
            self.slot.keep(&change, verdict, None)?;
        }
        self.change = change;
        self.clear_pending();
        Ok(())
    }

    /// Keeps a candidate apart from the work, and gives its scratch's name.
    pub fn set_aside(&self, candidate: &Change) -> Result<String> {
        let name = self.slot.aside()?.keep(candidate, Outcome::Conflict, None)?;
        let _ = fs::remove_file(self.folder.join(PENDING));
        Ok(self.aside.get_or_init(|| name.unwrap_or_default()).clone())
    }

    /// The name of the scratch, if there is one.
    pub fn kept_as(&self) -> Option<String> {
        self.aside.get().cloned().or((!self.change.is_empty()).then(|| self.name.to_owned()))
    }
}
