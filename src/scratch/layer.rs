//! A layer: one view of the project, built from a sealed change, in which commands run.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::copy::Copy;
use super::outputs::is_within;
use super::written::{Pinned, Written};
use super::{LayerSpec, overlay};
use crate::fence::{Backend, View};
use crate::project::store::{Store, Workroom};
use crate::support::error::{Context, Error, Result};
use crate::support::parallel;
use crate::tree;
use crate::tree::{Change, ChangeBuilder, Content, Delta, Globs, Manifest, Mode, RelPath, Root, Stamp, Tree};

pub(crate) struct Layer<'a> {
    pub(super) spec: LayerSpec<'a>,
    /// From the files that the base lies on to what the layer was built to show.
    shown: Change,
    pub(super) files: Root,
    /// Removed before the view's helper is let go, so that the helper is the one to free its blocks.
    _room: Workroom,
    view: View,
    copy: Option<Copy>,
    /// The layer's own files as they were built, where a stamp is enough to tell.
    built: BTreeMap<RelPath, Stamp>,
    packs: PathBuf,
    /// What the base held at some paths, for where the project no longer does.
    pub originals: OnceLock<BTreeMap<RelPath, Content>>,
}

pub(crate) struct Sealed {
    pub change: Change,
    /// Writes that are no part of it.
    pub dropped: Vec<RelPath>,
}

/// How a layer differs from the change that it was built from.
#[derive(Default)]
pub(crate) struct Tampering {
    /// Source that was changed, deleted or made again.
    pub rewritten: Vec<RelPath>,
    /// New files that no rule ignores.
    pub created: Vec<RelPath>,
    /// Writes that are no source.
    pub other: Vec<RelPath>,
}

impl<'a> Layer<'a> {
    pub fn build(store: &Store, backend: Backend, spec: LayerSpec<'a>) -> Result<Self> {
        let room = store.workroom()?;
        let folder = room.path().to_owned();
        let shown = tree::chain([&spec.base.ground, spec.change], &store.packs())?;
        let fill = || -> io::Result<_> {
            std::fs::create_dir(folder.join(View::FILES))?;
            let files = Root::open(&folder.join(View::FILES))?;
            let (base, change) = (spec.base, &shown);
            let ignored = match base.manifest() {
                _ if !spec.clean => Vec::new(),
                Ok(_) => base.ignored(),
                Err(_) => Manifest::take(base.project(), &base.rules)?.ignored().cloned().collect(),
            };
            // A mark in the layer would hide a lower's files too, and those hide the base's by themselves.
            let provided: BTreeSet<_> = spec.provided().collect();
            let unseen = ignored.iter().chain(&spec.unseen);
            let absent: Vec<_> =
                unseen.filter(|path| !provided.contains(path)).chain(&spec.hidden).cloned().collect();
            change.outwait_bytecode(base.project());
            let copy = match backend {
                Backend::Overlay => overlay::build(&files, &spec, change, &absent).map(|()| None)?,
                Backend::Copy => Some(Copy::build(&files, &spec, change, &absent)?),
            };
            let now = crate::support::units::now();
            let stamps = parallel::map(&Vec::from_iter(change.paths().chain(spec.dates.keys())), |&path| {
                let stamp =
                    files.stat(path)?.map(|stat| Stamp::of(&stat)).filter(|stamp| !stamp.is_recent(now));
                Ok::<_, io::Error>(stamp.map(|stamp| (path.clone(), stamp)))
            })?;
            let built = stamps.into_iter().flatten().collect();
            Ok((files, copy, built))
        };
        let (files, copy, built) = fill().context("build the scratch")?;
        let view = spec.view(folder, backend);
        Ok(Self {
            spec,
            shown,
            files,
            view,
            copy,
            built,
            packs: store.packs(),
            originals: OnceLock::new(),
            _room: room,
        })
    }

    /// What follows the checks, such as a landing, need not wait for their layer to be removed.
    pub(super) fn close(self) {
        if self.spec.keep_caches {
            drop(self.files);
            parallel::drop_aside((self._room, self.view));
        }
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn is_copy(&self) -> bool {
        self.copy.is_some()
    }

    pub(super) fn folder(&self) -> &Path {
        &self.view.folder
    }

    pub(super) fn written(&self, declared: &Globs) -> io::Result<Written> {
        let pinned = Pinned { change: &self.shown, globs: declared };
        let mut written = match &self.copy {
            Some(copy) => copy.written(&self.files, self.spec.base, &pinned)?,
            None => overlay::written(&self.files, self.spec.base.root(), &self.spec.base.rules, &pinned)?,
        };
        let hidden =
            |path: &RelPath| !pinned.has(path) && self.spec.hidden.iter().any(|top| path.starts_with(top));
        written.excluded.extend(
            written
                .touched
                .iter()
                .filter(|(path, present)| **present && hidden(path))
                .map(|(path, _)| path.clone()),
        );
        written.touched.retain(|path, _| !hidden(path));
        let unseen: BTreeSet<_> = self.spec.unseen.iter().cloned().collect();
        written.touched.retain(|path, _| pinned.has(path) || !is_within(&unseen, path));
        // A new file that was deleted again leaves no trace.
        for path in self.shown.paths() {
            written.touched.entry(path.clone()).or_insert(false);
        }
        Ok(written)
    }

    /// Reads the layer's own files, even those whose owner a command took the right from. `read` is given the mode
    /// that the command left.
    fn read_own<'p, T: Send>(
        &self,
        paths: impl Iterator<Item = &'p RelPath>,
        read: impl Fn(&RelPath, Mode) -> io::Result<T> + Sync,
    ) -> Result<BTreeMap<&'p RelPath, T>> {
        let tries = parallel::map(&Vec::from_iter(paths), |&path| {
            let mode = self.files.mode(path).context(format_args!("read {path} in the scratch"))?;
            Ok::<_, Error>(mode.map(|mode| (path, mode, read(path, mode))))
        })?;
        // The names of one file share its mode, so the right is lent only after every mode has been read.
        let finish = |(path, mode, first): (&'p RelPath, Mode, io::Result<T>)| {
            let again = || match (first, mode) {
                (Err(error), Mode::File(bits)) if error.kind() == io::ErrorKind::PermissionDenied => {
                    self.files.chmod(path, bits | 0o400)?;
                    let value = read(path, mode);
                    self.files.chmod(path, bits)?;
                    value
                }
                (first, _) => first,
            };
            again().map(|value| (path, value)).context(format_args!("read {path} in the scratch"))
        };
        tries.into_iter().flatten().map(finish).collect()
    }

    /// Reduces the layer to a change by content. With `only`, just the writes that it names are taken.
    pub fn seal(&self, only: Option<&Globs>) -> Result<Sealed> {
        let (base, earlier) = (self.spec.base, &self.shown);
        let Written { mut touched, mut ignored, excluded } =
            self.written(only.unwrap_or(&Globs::default())).context("read the scratch")?;
        if only.is_none() && touched.keys().any(|path| path.name() == b".gitignore") {
            let mut paths = touched.keys().cloned().collect();
            ignored.extend(
                base.rules
                    .drop_newly_ignored(&self.files, &Tree::of(base.root()).with(earlier), &mut paths)
                    .context("read the scratch")?,
            );
            touched.retain(|path, _| paths.contains(path));
        }
        let taken = |path: &RelPath| only.is_none_or(|globs| globs.matches(path));
        let mut builder = ChangeBuilder::new(&self.packs);
        let paths = Vec::from_iter(touched.keys().filter(|path| taken(path)));
        let present = paths.iter().copied().filter(|path| touched[*path]);
        let new = self.read_own(present, |path, mode| builder.path_with_mode(&self.files, path, mode))?;
        let old = parallel::map(&paths, |path| {
            builder.original(earlier, base.root(), path).context(format_args!("read {path}"))
        })?;
        for (path, old) in paths.into_iter().zip(old) {
            builder.set(path.clone(), Delta { old, new: new.get(path).copied() });
        }
        // The old sides were read just now, and the user may have edited one since the command saw it.
        let mut disown = |manifest: &Manifest| -> io::Result<()> {
            for (path, existed) in
                manifest.changes_among(base.root(), touched.keys().filter(|path| !earlier.has(path)))?
            {
                if existed || base.rules.is_source(path)? {
                    // An empty file that nobody can read stands for bytes that are gone, so the change conflicts with whatever is there.
                    let lost = Content { mode: Mode::File(0), bytes: Vec::new() };
                    builder.replace_old(
                        path,
                        existed
                            .then(|| self.originals.get().and_then(|saved| saved.get(path)).unwrap_or(&lost)),
                    )?;
                }
            }
            Ok(())
        };
        base.manifest()
            .ok()
            .filter(|_| base.is_live())
            .map_or(Ok(()), &mut disown)
            .context("read the project")?;
        builder.carry(earlier, |path| !taken(path)).context("seal the change")?;
        if only.is_some() {
            let Tampering { rewritten, created, .. } = self.tampering()?;
            ignored = rewritten.into_iter().chain(created).filter(|path| !taken(path)).collect();
        }
        ignored.extend(excluded);
        ignored.sort();
        Ok(Sealed {
            change: tree::chain([&base.ground.inverse(), &builder.seal()], &self.packs)?,
            dropped: ignored,
        })
    }

    pub fn tampering(&self) -> Result<Tampering> {
        let (base, change) = (self.spec.base, &self.shown);
        let Written { touched, ignored, excluded } =
            self.written(&Globs::default()).context("read the scratch")?;
        let mut found = Tampering { other: [ignored, excluded].concat(), ..Tampering::default() };
        // Each path that is not plainly as it was built, with what it should hold.
        let suspects = parallel::map(&Vec::from_iter(&touched), |&(path, &present)| {
            let look = || -> io::Result<_> {
                if let Some(built) = self.built.get(path).filter(|_| present)
                    && self.files.stat(path)?.is_some_and(|stat| Stamp::of(&stat) == *built)
                {
                    return Ok(None);
                }
                let sealed = change.files().get(path).map(Delta::after);
                Ok(Some((path, present, sealed.map_or_else(|| base.root().entry(path), Ok)?)))
            };
            look().context(format_args!("read {path} in the scratch"))
        })?;
        let suspects = || suspects.iter().flatten().copied();
        let to_hash = suspects().filter(|(_, present, expected)| *present && expected.is_some());
        let entries = self
            .read_own(to_hash.map(|(path, ..)| path), |path, mode| self.files.entry_with_mode(path, mode))?;
        for (path, present, expected) in suspects() {
            match expected {
                Some(expected) if entries.get(path) != Some(&expected) => found.rewritten.push(path.clone()),
                None if present && change.has(path) => found.rewritten.push(path.clone()),
                None if present => found.created.push(path.clone()),
                _ => {}
            }
        }
        Ok(found)
    }
}

impl AsRef<View> for Layer<'_> {
    fn as_ref(&self) -> &View {
        &self.view
    }
}
