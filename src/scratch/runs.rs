//! All that is remembered of a run: its result, its tests, its log and what it built. Each can be had again by running,
//! so a record that cannot be read or written merely costs that. It writes only the shelf of runs.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fence::View;
use crate::project::Project;
use crate::project::store::{Shelf, Store};
use crate::support::digest::Hasher;
use crate::support::error::{Error, Result};
use crate::support::units::{self, Size};
use crate::support::{files, text};

const FACTS: &str = "facts-1.json";
/// Beside the facts, so that pruning need not read those.
const SIZE: &str = "size";
const LIMIT_VARIABLE: &str = "SANDBOX_OUTPUTS_LIMIT";
const DEFAULT_LIMIT: u64 = 4 << 30;
const MOST_RECORDS: usize = 500;
/// What no key can hold, such as the date or a server's answer, counts again after this long.
const LIFETIME: Duration = Duration::from_secs(86_400);

/// What a record is of. Where room is short, the earlier kinds stay.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RunKind {
    /// What the set-up steps left.
    Setup,
    /// What the checks of landed greens built.
    Outputs,
    /// What the checks of a green built, until it lands.
    Pending,
    /// One check on one tree.
    Check,
    /// A verdict whose checks passed.
    Passed,
    /// One whose checks did not.
    Failed,
    /// Which ignored files some checks need.
    Needs,
}

/// Names a run by all that it depends on, from the general to the particular. A key with fewer parts stands for all
/// those that start with it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunKey(String);

impl RunKey {
    pub fn of(kind: RunKind) -> Self {
        Self(text::word(&kind))
    }

    pub fn with(&self, part: &impl Serialize) -> Self {
        Self(format!("{}-{}", self.0, hex::encode(&Hasher::default().value(part).finish().0[..16])))
    }

    /// For a record that is one of several on the same key.
    pub fn numbered(&self) -> Self {
        Self(format!("{}-{}", self.0, units::unique_name()))
    }

    /// The folders of the records that it stands for. Numbered ones come newest first.
    pub fn folders(&self, store: &Store) -> Vec<PathBuf> {
        let shelf = store.path(Shelf::Runs);
        let mut names = files::names(&shelf);
        names.retain(|name| self.covers(name));
        names.sort_by(|one, other| other.rsplit('-').next().cmp(&one.rsplit('-').next()));
        names.into_iter().map(|name| shelf.join(name)).collect()
    }

    pub fn covers(&self, name: &str) -> bool {
        name.starts_with(&self.0)
    }

    pub fn forget(&self, store: &Store) {
        self.folders(store).iter().for_each(|folder| _ = discard(store, folder));
    }
}

/// A folder on the shelf, which has the shape of a view's if it holds files. It stays in place for as long as this lives.
pub(crate) struct RunRecord<T> {
    pub folder: PathBuf,
    pub facts: T,
    lock: File,
}

impl<T: Serialize + DeserializeOwned> RunRecord<T> {
    /// `None` if it has gone, is going, or cannot be read.
    pub fn open(folder: PathBuf) -> Option<Self> {
        let lock = File::open(&folder).ok().filter(|lock| lock.try_lock_shared().is_ok())?;
        let facts = serde_json::from_slice(&fs::read(folder.join(FACTS)).ok()?).ok()?;
        Some(Self { folder, facts, lock })
    }

    /// The record of exactly this key, if its result is new enough to stand for a run.
    pub fn recall(store: &Store, key: &RunKey) -> Option<Self> {
        let record = Self::open(store.path(Shelf::Runs).join(&key.0))?;
        let age = record.folder.join(FACTS).metadata().ok()?.modified().ok()?.elapsed().ok()?;
        record.mark_used();
        (age < LIFETIME).then_some(record)
    }

    /// Records a run that left no files, in place of an earlier one.
    pub fn note(project: &Project, key: &RunKey, facts: T, log: Option<&Path>) {
        let note = || {
            let room = project.store.workroom().map_err(io::Error::other)?;
            let folder = room.path().join("run");
            fs::create_dir(&folder)?;
            log.map(|log| fs::hard_link(log, folder.join("log"))).transpose()?;
            Self::keep(project, key, facts, folder, 0)
        };
        let _ = note();
    }

    /// Puts a folder whose files take `bytes` on the shelf, in one step.
    pub fn keep(project: &Project, key: &RunKey, facts: T, folder: PathBuf, bytes: u64) -> io::Result<Self> {
        let place = project.store.shelf(Shelf::Runs).map_err(io::Error::other)?.join(&key.0);
        fs::write(folder.join(FACTS), serde_json::to_vec(&facts)?)?;
        note_size(&folder, bytes)?;
        // Held before it is on the shelf, where it could be pruned.
        let lock = File::open(&folder)?;
        lock.lock_shared()?;
        if place.exists() {
            discard(&project.store, &place);
        }
        fs::rename(folder, &place)?;
        Ok(Self { folder: place, facts, lock })
    }

    /// No other record has it at the same time, and no other ever has a numbered one's.
    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("log")
    }

    pub fn files(&self) -> PathBuf {
        self.folder.join(View::FILES)
    }

    /// Pruning goes by this time.
    pub fn mark_used(&self) {
        let _ = self.lock.set_modified(SystemTime::now());
    }
}

/// What the files of the record in this folder take.
pub(super) fn size(folder: &Path) -> u64 {
    fs::read_to_string(folder.join(SIZE)).ok().and_then(|text| text.parse().ok()).unwrap_or(0)
}

pub(super) fn note_size(folder: &Path, bytes: u64) -> io::Result<()> {
    fs::write(folder.join(SIZE), bytes.to_string())
}

/// The most bytes that the files of one project's records may take. Zero keeps no outputs.
pub(super) fn limit(project: &Project) -> Result<u64> {
    let Some(text) = project.host.var(LIMIT_VARIABLE) else { return Ok(DEFAULT_LIMIT) };
    let size = text.to_string_lossy().parse::<Size>();
    size.map(|size| size.0)
        .map_err(|problem| Error::usage(format_args!("{LIMIT_VARIABLE}: {problem}"), "correct or unset it"))
}

/// The one rule: what was used last stays, as far as there is room. Checks cannot run without a set-up result, so the
/// last one takes none.
pub(crate) fn prune(project: &Project) {
    let store = &project.store;
    let by_use = |mut folders: Vec<PathBuf>| {
        folders.sort_by_cached_key(|folder| {
            std::cmp::Reverse(folder.metadata().and_then(|meta| meta.modified()).ok())
        });
        folders
    };
    let (all, mut room) = (RunKey(String::new()).folders(store), limit(project).unwrap_or(DEFAULT_LIMIT));
    for kind in [RunKind::Setup, RunKind::Outputs, RunKind::Pending] {
        let key = RunKey::of(kind);
        let is_of_kind =
            |folder: &&PathBuf| key.covers(&folder.file_name().unwrap_or_default().to_string_lossy());
        for folder in by_use(all.iter().filter(is_of_kind).cloned().collect())
            .iter()
            .skip(usize::from(kind == RunKind::Setup))
        {
            match room.checked_sub(size(folder)) {
                Some(rest) => room = rest,
                None => _ = discard(store, folder),
            }
        }
    }
    if all.len() > MOST_RECORDS {
        by_use(all).iter().skip(MOST_RECORDS * 4 / 5).for_each(|folder| _ = discard(store, folder));
    }
}

/// Moves a folder to `to`, unless someone uses it.
pub(super) fn claim(folder: &Path, to: &Path) -> bool {
    File::open(folder).is_ok_and(|lock| lock.try_lock().is_ok() && fs::rename(folder, to).is_ok())
}

pub(crate) fn is_in_use(item: &Path) -> bool {
    File::open(item).is_ok_and(|lock| lock.try_lock().is_err())
}

/// Removes an item of a shelf, unless someone uses it. It leaves its place in one step, so that no half of it is found.
pub(crate) fn discard(store: &Store, item: &Path) -> bool {
    store.workroom().is_ok_and(|room| claim(item, &room.path().join("discarded")))
}
