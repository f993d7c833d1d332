//! The intent record of a commit under way. The name of its folder is its phase, so that moving on needs no
//! free space and is one step.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::project::store::{Shelf, Store};
use crate::project::stored;
use crate::support::error::{Context, Result};
use crate::support::{files, units};
use crate::tree::{Change, Delta, RelPath, Root, STAGING_PREFIX, StoredChange, remove_all};

pub(super) const RECORD: &str = "commit.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Every file of the project is as it was, and every staged file is ours to delete.
    Staging,
    /// Some files may be swapped. A staged name may hold what was swapped out.
    Swapping,
    /// Every file is new, and the staged names hold what they replaced.
    Landed,
}

impl Phase {
    fn name(self) -> &'static str {
        match self {
            Self::Staging => "staging",
            Self::Swapping => "swapping",
            Self::Landed => "landed",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Purpose {
    Commit,
    InPlace,
    /// With the name of the record that it takes back.
    Undo(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Folders {
    /// Each with its mode, where that is not the default.
    pub made: BTreeMap<RelPath, Option<u32>>,
    pub removed: BTreeMap<RelPath, u32>,
}

/// Also the undo record, once the commit has landed.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub id: String,
    pub purpose: Purpose,
    pub folders: Folders,
    pub change: StoredChange,
}

/// One path of the change, and the name beside it that holds its other version.
pub(super) struct Step {
    pub path: RelPath,
    pub delta: Delta,
    pub staged: RelPath,
}

pub(super) struct Intent<'a> {
    pub root: &'a Root,
    pub store: &'a Store,
    pub phase: Phase,
    pub id: String,
    pub purpose: Purpose,
    pub folders: Folders,
    pub change: Change,
    pub steps: Vec<Step>,
    /// Each outermost new folder, and the name beside it under which it is staged with all that it holds.
    pub nests: BTreeMap<RelPath, RelPath>,
}

impl<'a> Intent<'a> {
    pub fn write(
        root: &'a Root,
        store: &'a Store,
        change: &Change,
        purpose: Purpose,
        folders: Folders,
    ) -> Result<Self> {
        let shelf = store.shelf(Shelf::Commit)?;
        let folder = shelf.join(Phase::Staging.name());
        let save = || {
            fs::create_dir(&folder).context("start the intent record")?;
            // Undo records sort by their names, even if the clock is set back.
            let after = |last: &str| Some(format!("{:020x}", u128::from_str_radix(last, 16).ok()? + 1));
            let newest = files::names(&store.path(Shelf::Undo)).last().and_then(|last| after(last));
            let id = units::unique_name().max(newest.unwrap_or_default());
            let record = Record { id, purpose, folders, change: change.save(&folder)? };
            stored::save(&folder.join(RECORD), &record)?;
            files::sync_folder(&shelf).context("write the intent record")?;
            Ok::<_, crate::support::error::Error>(record)
        };
        let record = save().inspect_err(|_| remove_all(&folder))?;
        Ok(Self::new(root, store, Phase::Staging, record, change.clone()))
    }

    /// The intent that an earlier process left, if there is one.
    pub fn find(root: &'a Root, store: &'a Store) -> Result<Option<Self>> {
        for phase in [Phase::Staging, Phase::Swapping, Phase::Landed] {
            let folder = store.path(Shelf::Commit).join(phase.name());
            match stored::load::<Record>(&folder.join(RECORD))? {
                Some(record) => {
                    let change = record.change.clone().open(&folder)?;
                    return Ok(Some(Self::new(root, store, phase, record, change)));
                }
                // Nothing is staged before the record is whole, or after it is removed.
                None if folder.exists() => remove_all(&folder),
                None => {}
            }
        }
        Ok(None)
    }

    fn new(root: &'a Root, store: &'a Store, phase: Phase, record: Record, change: Change) -> Self {
        let Record { id, purpose, folders, .. } = record;
        let name = |index| format!("{STAGING_PREFIX}{}-{index}", crate::support::text::tail(&id, 8));
        // A staged file lies in the nearest folder that is there both before and after, so on the same mount.
        let step = |(index, (path, delta)): (usize, (&RelPath, &Delta))| {
            let stays = |folder: &RelPath| {
                !folders.made.contains_key(folder) && !folders.removed.contains_key(folder)
            };
            let holder = path.folders().rev().find(stays).unwrap_or_default();
            Step { path: path.clone(), delta: *delta, staged: holder.join(name(index)) }
        };
        let steps = change.files().iter().enumerate().map(step).collect();
        let outermost = folders.made.keys().filter(|folder| !folders.made.contains_key(&folder.parent()));
        let nest = |(folder, index): (&RelPath, usize)| (folder.clone(), folder.parent().join(name(index)));
        let nests = outermost.zip(change.files().len()..).map(nest).collect();
        Self { root, store, phase, id, purpose, folders, change, steps, nests }
    }

    /// Where a new folder, or a path in one, is staged.
    pub fn nested(&self, path: &RelPath) -> Option<RelPath> {
        let (top, nest) =
            path.folders().chain([path.clone()]).find_map(|top| self.nests.get_key_value(&top))?;
        Some(nest.join(path.bytes().get(top.bytes().len() + 1..).unwrap_or_default()))
    }

    /// Whether the step's file comes with a new folder, and needs no swap of its own.
    pub fn is_nested(&self, step: &Step) -> bool {
        self.folders.made.contains_key(&step.path.parent())
    }

    pub fn folder(&self) -> PathBuf {
        self.store.path(Shelf::Commit).join(self.phase.name())
    }

    pub fn advance(&mut self, phase: Phase) -> io::Result<()> {
        let shelf = self.store.path(Shelf::Commit);
        fs::rename(self.folder(), shelf.join(phase.name()))?;
        self.phase = phase;
        files::sync_folder(&shelf)
    }

    /// Removes the record first, so that what is left of the folder means nothing.
    pub fn forget(&self) -> io::Result<()> {
        fs::remove_file(self.folder().join(RECORD))?;
        remove_all(&self.folder());
        Ok(())
    }

    /// Every folder whose entries the commit changes.
    pub fn touched_folders(&self) -> BTreeSet<RelPath> {
        let of_steps = self.steps.iter().flat_map(|step| [&step.path, &step.staged]);
        of_steps
            .chain(self.folders.made.keys())
            .chain(self.folders.removed.keys())
            .map(RelPath::parent)
            .collect()
    }
}

impl stored::Stored for Record {}
