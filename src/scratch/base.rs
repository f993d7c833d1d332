//! The source that a layer lies on, and how it has drifted since. It writes only a cache of hashes.

mod outlets;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::project::store::{Shelf, Store};
use crate::project::{Project, config};
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::parallel::locked;
use crate::support::units;
use crate::tree::{Change, Delta, Entry, Ignores, Manifest, RelPath, Root, Rules};

/// The project's source as it was at one moment.
pub(crate) struct Base {
    pub rules: Rules,
    /// `run` goes without one, so that its cost does not grow with the project.
    manifest: Option<Manifest>,
    /// What `sandbox.toml` held.
    pub config: Option<Entry>,
    /// When the walk began, since the Unix epoch.
    pub time: Duration,
    /// From then on another walk costs little beside the time that has passed.
    old_at: Option<Instant>,
    copies: Mutex<CopyNotes>,
}

/// What is known of the copies that were made of a base.
#[derive(Default)]
struct CopyNotes {
    count: usize,
    /// Paths that changed before a copy was finished.
    torn: BTreeSet<RelPath>,
    /// What each copy got for these, and for other paths that are likely to change.
    got: BTreeMap<RelPath, Vec<Option<Entry>>>,
}

impl Base {
    pub fn unwalked(root: Arc<Root>, ignores: Ignores) -> Self {
        let rules = Rules::new(root, ignores);
        Self {
            rules,
            manifest: None,
            config: None,
            time: Duration::ZERO,
            old_at: None,
            copies: Mutex::default(),
        }
    }

    /// The project as it stands, not yet walked.
    pub fn of(project: &Project) -> Self {
        Self::unwalked(project.root.clone(), project.ignores.clone())
    }

    pub fn walk(mut self) -> Result<Self> {
        let start = Instant::now();
        self.time = units::now();
        self.config = self.root().entry(&RelPath::ROOT.join(config::FILE)).ok().flatten();
        self.manifest = Some(Manifest::take(self.root(), &self.rules).context("read the project")?);
        self.old_at = Some(start + start.elapsed() * 10);
        Ok(self)
    }

    pub fn root(&self) -> &Root {
        self.rules.root()
    }

    pub fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_ref()
    }

    pub fn is_old(&self) -> bool {
        self.old_at.is_some_and(|moment| moment < Instant::now())
    }

    /// Names the source by its bytes. `None` if it has changed since the walk.
    pub fn content(&self, store: &Store) -> Option<Digest> {
        self.manifest()?.content(self.root(), &store.shelf(Shelf::Hashes).ok()?.join("source"))
    }

    /// The source files that have changed since the walk.
    pub fn drift(&self) -> io::Result<BTreeSet<RelPath>> {
        self.drift_and_stir().map(|(files, _)| files)
    }

    /// Also gives the folders in which any name has come or gone. That may have been a source file's.
    pub fn drift_and_stir(&self) -> io::Result<(BTreeSet<RelPath>, Vec<RelPath>)> {
        let manifest = self.manifest().ok_or_else(|| io::Error::other("it was never walked"))?;
        let later = manifest.again(self.root(), &self.rules)?;
        let mut files = manifest.changes(&later, self.root());
        if !files.is_empty() {
            files = &files - &self.own_output();
        }
        Ok((files, manifest.stirred(&later)))
    }

    /// The files of the project that our own output goes to.
    pub fn own_output(&self) -> BTreeSet<RelPath> {
        outlets::outlets().iter().filter_map(|file| RelPath::within(self.root().path(), file)).collect()
    }

    /// Has each copy note what it gets for these paths.
    pub fn follow(&self, paths: &BTreeSet<RelPath>) {
        locked(&self.copies).got.extend(paths.iter().map(|path| (path.clone(), Vec::new())));
    }

    /// Hears of a copy of this base with `change` on top, and notes where it may not be true to the walk.
    pub fn note_copy(&self, files: &Root, copy: &Manifest, change: &Change) -> io::Result<()> {
        let Some(manifest) = self.manifest() else { return Ok(()) };
        let (mut torn, stirred) = self.drift_and_stir()?;
        if !stirred.is_empty() {
            torn.extend(copy.files_beyond(manifest).filter(|path| !change.has(path)));
        }
        let notes = &mut *locked(&self.copies);
        for path in torn {
            notes.got.entry(path.clone()).or_default();
            notes.torn.insert(path);
        }
        notes.count += 1;
        for (path, got) in &mut notes.got {
            let own = change.files().get(path).map(Delta::before);
            got.extend(own.or_else(|| files.entry(path).ok()));
        }
        Ok(())
    }

    /// Whether the path is known to hold today what every copy got for it, whatever it held in between.
    pub fn is_as_copied(&self, path: &RelPath) -> bool {
        let notes = locked(&self.copies);
        let got = notes.got.get(path).filter(|got| got.len() == notes.count && notes.count > 0);
        got.is_some_and(|got| self.root().entry(path).is_ok_and(|today| got.iter().all(|got| *got == today)))
    }

    /// The paths at which a copy may differ from the walk.
    pub fn torn(&self) -> BTreeSet<RelPath> {
        locked(&self.copies).torn.clone()
    }
}
