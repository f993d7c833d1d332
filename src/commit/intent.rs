//! The intent record of a commit under way. The name of its folder is its phase, so that moving on needs no
//! free space and is one step.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::git::{HostGit, RefMove};
use super::record::{CommitRecord, FolderChanges, Provenance, Purpose, RECORD, lineage};
use crate::project::store::{Shelf, Store};
use crate::project::{Project, stored};
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::{files, parallel};
use crate::tree::{Change, Delta, RelPath, Root, STAGING_PREFIX, remove_all};

/// The folder in an intent that holds the undo records of a batch.
pub(super) const PARTS: &str = "parts";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Every file of the project is as it was, and every staged file is ours to delete.
    Staging,
    /// Some files may be swapped. A staged name may hold what was swapped out.
    Swapping,
    /// Every file is new, and a ref is to move. Whether it has decides between going back and going on.
    Swapped,
    /// Every file is new, and the staged names hold what they replaced.
    Landed,
}

impl Phase {
    fn name(self) -> &'static str {
        match self {
            Self::Staging => "staging",
            Self::Swapping => "swapping",
            Self::Swapped => "swapped",
            Self::Landed => "landed",
        }
    }
}

/// What goes into a record.
pub(super) struct Outline {
    pub id: String,
    pub purpose: Purpose,
    pub change: Change,
    pub folders: FolderChanges,
    pub provenance: Provenance,
    pub refs: Option<RefMove>,
}

impl Outline {
    pub fn new(id: &str, purpose: Purpose, change: &Change, folders: FolderChanges) -> Self {
        Self {
            id: id.into(),
            purpose,
            change: change.clone(),
            folders,
            provenance: Provenance::default(),
            refs: None,
        }
    }

    /// Makes `folder` with the record and its pack, and notes what has to be synced for them to last.
    fn put(self, folder: &Path, unsynced: &mut Vec<PathBuf>) -> Result<CommitRecord> {
        let Self { id, purpose, change, folders, provenance, refs } = self;
        fs::create_dir(folder).context("start the intent record")?;
        let record = CommitRecord { id, purpose, folders, change: change.put(folder)?, provenance, refs };
        let written = stored::encode(&record).and_then(|bytes| fs::write(folder.join(RECORD), bytes));
        unsynced.extend(record.change.pack.iter().map(|name| folder.join(name)));
        unsynced.extend([folder.to_owned(), folder.join(RECORD)]);
        written.map(|()| record).context("write the intent record")
    }
}

/// One path of the change, and the name beside it that holds its other version.
pub(super) struct FileSwap {
    pub path: RelPath,
    pub delta: Delta,
    pub staged: RelPath,
}

pub(super) struct Intent<'a> {
    project: &'a Project,
    lock: &'a File,
    pub root: &'a Root,
    pub store: &'a Store,
    pub phase: Phase,
    pub id: String,
    pub purpose: Purpose,
    pub folders: FolderChanges,
    pub refs: Option<RefMove>,
    pub change: Change,
    pub steps: Vec<FileSwap>,
    /// Each outermost new folder, and the name beside it under which it is staged with all that it holds.
    pub nests: BTreeMap<RelPath, RelPath>,
}

impl<'a> Intent<'a> {
    /// `parts` are the undo records of a batch.
    pub fn write(
        project: &'a Project,
        lock: &'a File,
        outline: Outline,
        parts: Vec<Outline>,
    ) -> Result<Self> {
        let shelf = project.store.shelf(Shelf::Commit)?;
        let (folder, change) = (shelf.join(Phase::Staging.name()), outline.change.clone());
        let save = || {
            let mut unsynced = Vec::new();
            let record = outline.put(&folder, &mut unsynced)?;
            if !parts.is_empty() {
                fs::create_dir(folder.join(PARTS)).context("start the intent record")?;
                unsynced.push(folder.join(PARTS));
            }
            for part in parts {
                let own = folder.join(PARTS).join(&part.id);
                part.put(&own, &mut unsynced)?;
            }
            unsynced.push(shelf.clone());
            // No order is needed among these, since nothing is staged until they are all on disk.
            let sync = |path: &PathBuf| File::open(path)?.sync_all();
            parallel::map_weighing(usize::MAX, &unsynced, sync).context("write the intent record")?;
            Ok::<_, Error>(record)
        };
        let record = save().inspect_err(|_| remove_all(&folder))?;
        Ok(Self::new(project, lock, Phase::Staging, record, change))
    }

    /// The intent that an earlier process left, if there is one.
    pub fn find(project: &'a Project, lock: &'a File) -> Result<Option<Self>> {
        let shelf = project.store.path(Shelf::Commit);
        let names = files::names(&shelf);
        let phases = [Phase::Staging, Phase::Swapping, Phase::Swapped, Phase::Landed];
        for phase in phases.into_iter().filter(|phase| names.iter().any(|name| name == phase.name())) {
            let folder = shelf.join(phase.name());
            // Nothing is staged before the record is whole, or after it is removed.
            match stored::load::<CommitRecord>(&folder.join(RECORD)) {
                Ok(None) => remove_all(&folder),
                Err(error) if phase == Phase::Staging && error.code == ErrorCode::DamagedState => {
                    remove_all(&folder)
                }
                Err(error) => return Err(error),
                Ok(Some(mut record)) => {
                    // The pack may not have reached the disk, and removing staged files does not need it.
                    record.change.pack.take_if(|_| phase == Phase::Staging);
                    let change = record.change.clone().open(&folder)?;
                    return Ok(Some(Self::new(project, lock, phase, record, change)));
                }
            }
        }
        Ok(None)
    }

    fn new(project: &'a Project, lock: &'a File, phase: Phase, record: CommitRecord, change: Change) -> Self {
        let CommitRecord { id, purpose, folders, refs, .. } = record;
        let name = |index| format!("{STAGING_PREFIX}{}-{index}", crate::support::text::tail(&id, 8));
        // A staged file lies in the nearest folder that is there both before and after, so on the same mount.
        let step = |(index, (path, delta)): (usize, (&RelPath, &Delta))| {
            let stays = |folder: &RelPath| {
                !folders.made.contains_key(folder) && !folders.removed.contains_key(folder)
            };
            let holder = path.folders().rev().find(stays).unwrap_or_default();
            FileSwap { path: path.clone(), delta: *delta, staged: holder.join(name(index)) }
        };
        let steps = change.files().iter().enumerate().map(step).collect();
        let outermost = folders.made.keys().filter(|folder| !folders.made.contains_key(&folder.parent()));
        let nest = |(folder, index): (&RelPath, usize)| (folder.clone(), folder.parent().join(name(index)));
        let nests = outermost.zip(change.files().len()..).map(nest).collect();
        let (root, store) = (&*project.root, &project.store);
        Self { project, lock, root, store, phase, id, purpose, folders, refs, change, steps, nests }
    }

    /// Does a step of the intent's git side, if it has one.
    pub fn in_git<T: Default>(
        &self,
        step: impl FnOnce(&RefMove, &HostGit<'_>, &File) -> Result<T>,
    ) -> Result<T> {
        self.refs
            .as_ref()
            .map_or_else(|| Ok(T::default()), |refs| step(refs, &HostGit::open(self.project)?, self.lock))
    }

    /// Where a new folder, or a path in one, is staged.
    pub fn nested(&self, path: &RelPath) -> Option<RelPath> {
        let (top, nest) = lineage(path).find_map(|top| self.nests.get_key_value(&top))?;
        Some(nest.join(path.bytes().get(top.bytes().len() + 1..).unwrap_or_default()))
    }

    /// Whether the step's file comes with a new folder, and needs no swap of its own.
    pub fn is_nested(&self, step: &FileSwap) -> bool {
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
