//! The loop's work on disk. A change is saved as pending before the journal names it, and moves to the scratch
//! after, so whatever digest the journal ends with can be found.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::ops::{Keep, Outcome, Recipe, Report, Slot};
use crate::project::stored;
use crate::scratch::Runner;
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::files;
use crate::tree::{Change, StoredChange};

const PENDING: &str = "pending.json";

pub(super) struct Work<'a> {
    pub change: Change,
    pub name: &'a str,
    slot: Slot<'a>,
    folder: PathBuf,
    pending: Option<Change>,
    aside: OnceLock<String>,
}

impl<'a> Work<'a> {
    /// `recipe` is what `sandbox commit` will judge the scratch by.
    pub fn open(runner: &'a Runner, name: &'a str, folder: PathBuf, recipe: Recipe) -> Result<Self> {
        fs::create_dir_all(&folder).context("make the loop's folder")?;
        let slot = Slot::open(runner, Keep::Named(name), recipe)?;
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
        let mut report = Report::new();
        report.verdict = verdict;
        if change.is_empty() {
            self.slot.remove(&mut report)
        } else {
            self.slot.keep(&change, None, &mut report)?
        }
        self.change = change;
        self.clear_pending();
        Ok(())
    }

    /// Keeps a candidate apart from the work, and gives its scratch's name.
    pub fn set_aside(&self, runner: &Runner, candidate: &Change) -> Result<String> {
        let mut report = Report::new();
        report.verdict = Outcome::Conflict;
        Slot::open(runner, Keep::Unnamed, self.slot.recipe().clone())?.keep(candidate, None, &mut report)?;
        let _ = fs::remove_file(self.folder.join(PENDING));
        Ok(self.aside.get_or_init(|| report.scratch.unwrap_or_default()).clone())
    }

    /// The name of the scratch, if there is one.
    pub fn kept_as(&self) -> Option<String> {
        self.aside.get().cloned().or((!self.change.is_empty()).then(|| self.name.to_owned()))
    }
}
