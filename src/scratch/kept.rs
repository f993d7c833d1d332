//! Scratches that outlive a command: a sealed change and a note, under a name.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::bin::{Binned, Reason};
use super::checkpoints::{self, Checkpoint};
use super::lasting::{Bases, Workspace};
use super::record::{RECORD, ScratchRecord};
use crate::project::store::{Shelf, Store};
use crate::project::stored;
use crate::scratch::bin;
use crate::support::control::Control;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::{files, lock, text, units};
use crate::tree::{Change, SharedPack, remove_all};

/// A change of no more files than this takes less room than the record around it.
const FEW_FILES: usize = 20;
const UNDONE: &str = "undone-";
/// A file in the folder of a scratch that an undo has given back, until work goes on there.
const UNDONE_MARK: &str = "undone";
/// A scratch without a name goes to the bin once it is both outside the newest so many and older than the age.
const PRUNING: (usize, Duration) = (20, Duration::from_secs(86_400));

/// A kept scratch. The note is its keeper's business.
pub(crate) struct Kept<N> {
    pub name: String,
    pub named: bool,
    pub folder: PathBuf,
    pub saved: Duration,
    /// As it was last sealed. An open view may hold more.
    pub change: Change,
    pub note: N,
    pub view: Option<Workspace>,
    checkpoint: u64,
}

impl<N: DeserializeOwned> Kept<N> {
    /// Newest first.
    pub fn checkpoints(&self) -> impl Iterator<Item = Result<Checkpoint<N>>> + use<N> {
        checkpoints::all(self.folder.clone(), self.checkpoint)
    }
}

/// Keeps other processes from replacing one scratch.
pub(crate) struct KeptLock {
    folder: PathBuf,
    file: File,
}

impl KeptLock {
    fn is_in_place(&self) -> bool {
        let (ours, named) = (rustix::fs::fstat(&self.file), rustix::fs::stat(&self.folder));
        ours.is_ok_and(|ours| named.is_ok_and(|named| named.st_ino == ours.st_ino && ours.st_nlink > 0))
    }
}

impl Drop for KeptLock {
    /// A folder in which nothing was saved goes, unless it is a newer one of the same name.
    fn drop(&mut self) {
        if self.is_in_place() {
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
        Err(Error::new(ErrorCode::BadScratchName, format_args!("`{name}` cannot name a scratch"), hint))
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

    /// Like `reserve`, for what an undo takes back. That gets the name that the user `gave` it, if it is free.
    pub fn reserve_undone(&self, gave: Option<&str>) -> Result<String> {
        let is_free =
            |name: &&str| !name.starts_with("s-") && !name.starts_with(UNDONE) && self.find(name).is_none();
        gave.filter(is_free).map_or_else(|| self.reserve_as(UNDONE), |name| Ok(name.into()))
    }

    /// Such a scratch is the default only where there is no other, and `--all` passes over it.
    pub fn is_undone(&self, name: &str) -> bool {
        self.find(name).is_some_and(|(folder, named)| {
            !named && name.starts_with(UNDONE) || folder.join(UNDONE_MARK).exists()
        })
    }

    pub fn mark_undone(&self, name: &str, is_undone: bool) {
        let Some((folder, _)) = self.find(name) else { return };
        let _ = if is_undone {
            fs::write(folder.join(UNDONE_MARK), "")
        } else {
            fs::remove_file(folder.join(UNDONE_MARK))
        };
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

    pub fn lock(&self, name: &str, control: &Control) -> Result<KeptLock> {
        Self::check_name(name)?;
        loop {
            let folder = self.folder(name)?;
            let file = match File::open(&folder) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                other => other.context(format_args!("open {}", folder.display()))?,
            };
            lock::take(&file, &format!("scratch `{name}`"), control)?;
            // The holder before us may have removed it.
            let lock = KeptLock { folder, file };
            if lock.is_in_place() {
                return Ok(lock);
            }
        }
    }

    /// Where the scratch's folder is, or would be.
    pub fn place(&self, name: &str) -> PathBuf {
        self.find(name).map_or_else(|| self.0.path(Shelf::Named).join(name), |(folder, _)| folder)
    }

    /// The scratch's folder, made if need be.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        if let Some((folder, _)) = self.find(name) {
            return Ok(folder);
        }
        let folder = self.0.shelf(Shelf::Named)?.join(name);
        fs::create_dir_all(&folder).map(|()| folder).context("make a folder for the scratch")
    }

    /// Replaces the scratch in one step, and has it on disk when this returns. With `what`, it is a new checkpoint.
    pub fn save<N: Serialize>(
        &self,
        name: &str,
        change: &Change,
        note: &N,
        view: Option<&Workspace>,
        what: Option<&str>,
    ) -> Result<()> {
        let folder = self.folder(name)?;
        let earlier = ScratchRecord::<Value>::load(&folder.join(RECORD))?;
        let stored = earlier
            .iter()
            .flat_map(|record| record.view.iter().map(|(_, delta)| delta).chain([&record.change]));
        let mut pack = SharedPack::open(&folder, stored);
        let change = pack.add(change)?;
        let repeats = earlier
            .as_ref()
            .filter(|earlier| earlier.change == change && change.files.len() > FEW_FILES)
            .and_then(|earlier| match what {
                Some(_) => checkpoints::holder(&folder, earlier),
                None => earlier.repeats,
            });
        let record = ScratchRecord {
            saved: units::now().as_micros() as u64,
            change: if repeats.is_some() { Default::default() } else { change },
            repeats,
            note,
            checkpoint: earlier.as_ref().map_or(0, |record| record.checkpoint) + u64::from(what.is_some()),
            what: text::head(what.or(earlier.as_ref().map(|record| &*record.what)).unwrap_or("start"), 200)
                .into(),
            view: view
                .map(|view| Ok::<_, Error>((view.state.clone(), pack.add(&view.delta)?)))
                .transpose()?,
        };
        match earlier {
            // The new record may need the earlier one to be on disk.
            Some(earlier) if repeats == Some(earlier.checkpoint) => {
                checkpoints::retain(&folder, earlier).and_then(|()| files::sync_folder(&folder))
            }
            Some(earlier) => checkpoints::retain(&folder, earlier),
            None => files::sync_folder(folder.parent().unwrap_or(&folder)),
        }
        .context("save the scratch")?;
        stored::save(&folder.join(RECORD), &record)
    }

    pub fn load<N: DeserializeOwned>(&self, name: &str) -> Result<Option<Kept<N>>> {
        Self::check_name(name)?;
        let Some((folder, named)) = self.find(name) else { return Ok(None) };
        let Some(ScratchRecord { saved, change, note, checkpoint, view, .. }) =
            ScratchRecord::load(&folder.join(RECORD))?
        else {
            return Ok(None);
        };
        let view =
            view.map(|(state, delta)| delta.open(&folder).map(|delta| Workspace::new(&folder, state, delta)));
        let (saved, change, view) = (Duration::from_micros(saved), change.open(&folder)?, view.transpose()?);
        Ok(Some(Kept { name: name.to_owned(), named, folder, saved, change, note, view, checkpoint }))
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
        names.sort_by_key(|name| self.is_undone(name));
        names
            .into_iter()
            .find(|known| name.is_none_or(|name| name == known))
            .ok_or_else(|| Self::missing(name))
    }

    pub fn missing(name: Option<&str>) -> Error {
        let message =
            name.map_or("this project has no scratch".into(), |name| format!("scratch `{name}` not found"));
        Error::new(
            ErrorCode::ScratchNotFound,
            message,
            "`sandbox list` shows the scratches, and `sandbox apply` makes one",
        )
    }

    /// Moves a scratch to the bin.
    pub fn put_away(&self, name: &str, reason: &Reason) -> Result<()> {
        self.find(name).map_or(Ok(()), |(folder, _)| bin::put(self.0, &folder, reason))?;
        bin::prune(self.0);
        Ok(())
    }

    /// Takes a scratch out of the bin, and gives its name: the one that it had, or that with a number if it is taken.
    pub fn restore(&self, binned: &Binned) -> Result<String> {
        let numbered = (2..).map(|number| format!("{}-{number}", text::head(&binned.name, 90)));
        let name = [binned.name.clone()]
            .into_iter()
            .chain(numbered)
            .find(|name| self.find(name).is_none())
            .unwrap_or_default();
        binned.take_out(&self.0.shelf(Shelf::Named)?.join(&name)).map(|()| name)
    }

    /// A scratch in which commands have run is a place of work, whatever its name, and stays.
    pub fn prune(&self) {
        let (newest, age) = PRUNING;
        for folder in self
            .0
            .outdated(Shelf::Scratches, newest, age)
            .iter()
            .filter(|folder| !folder.join(Workspace::FOLDER).exists())
        {
            if File::open(folder).is_ok_and(|lock| lock.try_lock().is_ok()) {
                let _ = bin::put(self.0, folder, &Reason::Pruned);
            }
        }
        bin::prune(self.0);
    }

    /// For one that holds no work. The record goes first, and what a kill leaves of the rest must not become part of a new scratch of that name.
    pub fn remove(&self, name: &str) {
        let Some((folder, _)) = self.find(name) else { return };
        match self.0.workroom().map(|room| (fs::rename(&folder, room.path().join(name)), room)) {
            Ok((Ok(()), room)) => drop(room),
            // With a full disk, there may be no room to move it to.
            _ => {
                let _ = fs::remove_file(folder.join(RECORD));
                remove_all(&folder);
            }
        }
    }

    /// Frees the shared layers that no scratch needs.
    pub fn prune_bases(&self, bases: &Bases, keep_newest: bool) {
        self.bases_in_use().inspect(|in_use| bases.prune(in_use, keep_newest));
    }

    /// It holds while the bases are locked. `None` if a scratch cannot be read, which may need any of them.
    pub fn bases_in_use(&self) -> Option<BTreeSet<String>> {
        let mut in_use = BTreeSet::new();
        let kept = self.names().into_iter().filter_map(|name| Some((self.find(&name)?.0, false)));
        for (folder, is_binned) in
            kept.chain(bin::all(self.0).into_iter().map(|binned| (binned.folder, true)))
        {
            let record = stored::load::<ScratchRecord<IgnoredAny>>(&folder.join(RECORD));
            let record = record.ok().or(is_binned.then_some(None))?;
            in_use.extend(
                record.and_then(|record| record.view).iter().flat_map(|(state, _)| state.bases().cloned()),
            );
        }
        Some(in_use)
    }
}
