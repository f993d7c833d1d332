//! The source that a layer lies on, and how the project has moved away from it. It writes only packs, and a cache of
//! hashes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::outlets::outlets;
use crate::project::store::{Shelf, Store, Workroom};
use crate::project::{Project, config};
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::units;
use crate::tree::{self, Change, ChangeBuilder, Delta, Entry, Ignores, Manifest, RelPath, Root, Rules, Tree};

/// A source tree that work starts from. It lies on the live project, which costs nothing to set up, or on a snapshot,
/// in which nothing that the user does can show.
#[derive(Clone)]
pub(crate) struct Base {
    pub rules: Arc<Rules>,
    /// A walk of the project. `run` goes without one, so that its cost does not grow with the project.
    manifest: Option<Arc<Manifest>>,
    pub(super) floor: Option<Arc<Floor>>,
    /// From the files that it lies on to the base itself.
    pub(super) ground: Change,
    /// The git commit whose tree it is, if it was made from one.
    pub commit: Option<String>,
    /// What the project's `sandbox.toml` held.
    pub config: Option<Entry>,
    /// When the walk began, since the Unix epoch.
    pub time: Duration,
    /// From then on another walk costs little beside the time that has passed.
    old_at: Option<Instant>,
}

/// A snapshot, with what a view needs beside it. All of it stays in place for as long as this lives.
pub(super) struct Floor {
    pub files: Root,
    /// Topmost first. The snapshot is one of them.
    pub layers: Vec<PathBuf>,
    /// The store of git's objects.
    pub objects: Option<PathBuf>,
    /// The ignored files that the layers hold.
    pub loose: Vec<RelPath>,
    /// The host's ignored folders, each of which gets a mount.
    pub folders: BTreeSet<RelPath>,
    /// The paths at which the snapshot may differ from the walk.
    pub unlike: BTreeSet<RelPath>,
    pub _held: (Workroom, Vec<File>),
}

/// How the project has changed.
#[derive(Default)]
pub(crate) struct Drift {
    pub files: BTreeSet<RelPath>,
    /// The folders in which a name has come or gone. That may have been a source file's.
    pub folders: Vec<RelPath>,
}

impl Drift {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.folders.is_empty()
    }
}

impl Base {
    pub fn unwalked(root: Arc<Root>, ignores: Ignores) -> Self {
        Self::under(Rules::new(root, ignores))
    }

    pub(super) fn under(rules: Rules) -> Self {
        Self {
            rules: Arc::new(rules),
            manifest: None,
            floor: None,
            ground: Change::default(),
            commit: None,
            config: None,
            time: Duration::ZERO,
            old_at: None,
        }
    }

    /// The project as it stands, not yet walked.
    pub fn of(project: &Project) -> Self {
        Self::unwalked(project.root.clone(), project.ignores.clone())
    }

    pub fn walk(mut self) -> Result<Self> {
        let start = Instant::now();
        self.time = units::now();
        self.config = self.project().entry(&RelPath::ROOT.join(config::FILE)).ok().flatten();
        self.manifest = Some(Manifest::take(self.project(), &self.rules).context("read the project")?.into());
        self.old_at = Some(start + start.elapsed() * 10);
        Ok(self)
    }

    /// The tree that `change` makes of this one.
    pub fn with(&self, change: &Change, store: &Store) -> Result<Self> {
        Ok(Self {
            ground: tree::chain([&self.ground, change], &store.packs())?,
            commit: None,
            ..self.clone()
        })
    }

    /// The live project.
    pub fn project(&self) -> &Root {
        self.rules.root()
    }

    /// The files that it lies on.
    pub(super) fn root(&self) -> &Root {
        self.floor.as_ref().map_or(self.project(), |floor| &floor.files)
    }

    pub fn tree(&self) -> Tree<'_> {
        Tree::of(self.root()).with(&self.ground)
    }

    pub fn is_live(&self) -> bool {
        self.floor.is_none()
    }

    /// The walk of the project, which the base of every verdict has.
    pub fn manifest(&self) -> io::Result<&Manifest> {
        self.manifest.as_deref().ok_or_else(|| io::Error::other("it was never walked"))
    }

    pub fn is_old(&self) -> bool {
        self.is_live() && self.old_at.is_some_and(|moment| moment < Instant::now())
    }

    /// The paths at which it may differ from the walk.
    pub fn unlike(&self) -> BTreeSet<RelPath> {
        self.floor.iter().flat_map(|floor| &floor.unlike).chain(self.ground.paths()).cloned().collect()
    }

    /// Its source files, in no order.
    pub fn files(&self) -> Vec<RelPath> {
        let (unlike, tree) = (self.unlike(), self.tree());
        let walked =
            self.manifest.iter().flat_map(|manifest| manifest.files()).filter(|path| !unlike.contains(path));
        walked
            .chain(unlike.iter().filter(|path| tree.mode(path).is_ok_and(|mode| mode.is_some())).cloned())
            .collect()
    }

    /// The outermost ignored paths that a layer on it shows.
    pub fn ignored(&self) -> Vec<RelPath> {
        match &self.floor {
            Some(floor) => floor.loose.iter().chain(&floor.folders).cloned().collect(),
            None => self.manifest.iter().flat_map(|manifest| manifest.ignored()).cloned().collect(),
        }
    }

    /// Names the tree that `change` makes of it, by its bytes. `None` if the live project has changed since the walk.
    pub fn content(&self, change: &Change, store: &Store) -> Option<Digest> {
        let mut unlike = self.unlike();
        unlike.extend(change.paths().cloned());
        let cache = store.shelf(Shelf::Hashes).ok()?.join("groups");
        self.manifest().ok()?.content(self.project(), &self.tree().with(change), &unlike, &cache)
    }

    /// What leads from the project to it.
    pub fn departure(&self, store: &Store) -> Result<Change> {
        if self.is_live() {
            return Ok(self.ground.clone());
        }
        let (mut builder, tree) = (ChangeBuilder::new(&store.packs()), self.tree());
        for path in self.unlike().into_iter().filter(|path| !self.is_as_in_project(path)) {
            // A file that is being saved cannot be read, and differs whatever it holds.
            let old = builder.path(self.project(), &path).ok().flatten();
            let new = tree.blob(&builder, &path).context(format_args!("read {path}"))?;
            builder.set(path, Delta { old, new });
        }
        Ok(builder.seal())
    }

    fn is_as_in_project(&self, path: &RelPath) -> bool {
        let own = self.tree().entry(path).ok();
        // A snapshot lacks the files that cannot be read.
        self.project().entry(path).map_or_else(
            |error| error.kind() == io::ErrorKind::PermissionDenied && own == Some(None),
            |today| Some(today) == own,
        )
    }

    /// The paths at which it differs from another base of the project.
    pub fn differences(&self, other: &Self) -> Result<BTreeSet<RelPath>> {
        let (mut paths, trees) = (&self.unlike_today()? | &other.unlike(), [self.tree(), other.tree()]);
        paths.retain(|path| trees[0].entry(path).ok() != trees[1].entry(path).ok());
        Ok(paths)
    }

    /// All that has happened to the project's source since the walk, even if it was taken back.
    fn since_walk(&self) -> Result<Drift> {
        let look = || {
            let manifest = self.manifest()?;
            let later = manifest.again(self.project(), &self.rules)?;
            Ok::<_, io::Error>(Drift {
                files: manifest.changes(&later, self.project()),
                folders: manifest.stirred(&later),
            })
        };
        look().context("read the project")
    }

    /// The paths at which the project may differ from it by now.
    pub fn unlike_today(&self) -> Result<BTreeSet<RelPath>> {
        Ok(&self.unlike() | &self.since_walk()?.files)
    }

    /// What may have shown in a layer on it. A verdict is one on this base only if that is nothing.
    pub fn disturbance(&self) -> Result<Drift> {
        if self.is_live() {
            self.since_walk().map(|drift| self.without_own_output(drift))
        } else {
            Ok(Drift::default())
        }
    }

    /// What keeps a green on it from being one on the project as it is now.
    pub fn drift(&self) -> Result<Drift> {
        let mut drift = self.disturbance()?;
        let suspects = if self.is_live() { self.unlike() } else { self.unlike_today()? };
        drift.files.extend(suspects.into_iter().filter(|path| !self.is_as_in_project(path)));
        Ok(self.without_own_output(drift))
    }

    fn without_own_output(&self, mut drift: Drift) -> Drift {
        if !drift.files.is_empty() {
            drift.files = &drift.files - &self.own_output();
        }
        drift
    }

    /// The files of the project that our own output goes to.
    pub fn own_output(&self) -> BTreeSet<RelPath> {
        outlets().iter().filter_map(|file| RelPath::within(self.project().path(), file)).collect()
    }
}
