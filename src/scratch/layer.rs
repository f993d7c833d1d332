//! A layer: one view of the project, built from a sealed change, in which commands run.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::copy::Copy;
use super::{Base, Pinned, Written, overlay};
use crate::error::{Context, Result};
use crate::fence::{Backend, View};
use crate::store::{Store, Workroom};
use crate::tree::{Change, ChangeBuilder, Delta, Entry, Globs, Manifest, RelPath, Root, Stamp};

#[derive(Clone)]
pub(crate) struct LayerSpec<'a> {
    pub base: &'a Base,
    pub change: &'a Change,
    /// Hide the base's ignored files.
    pub clean: bool,
    /// The kept result of the set-up steps.
    pub setup: Option<PathBuf>,
    pub keep_caches: bool,
    /// Paths of the base that are left out of the view. Writes to them are dropped.
    pub hidden: Vec<RelPath>,
}

pub(crate) struct Layer<'a> {
    pub(super) spec: LayerSpec<'a>,
    pub(super) files: Root,
    /// Removed before the view's helper is let go, so that the helper is the one to free its blocks.
    _room: Workroom,
    view: View,
    copy: Option<Copy>,
    /// The change's files as they were built, where a stamp is enough to tell.
    built: BTreeMap<RelPath, Stamp>,
    packs: PathBuf,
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
        let fill = || -> io::Result<_> {
            std::fs::create_dir(folder.join(View::FILES))?;
            let files = Root::open(&folder.join(View::FILES))?;
            let LayerSpec { base, change, .. } = &spec;
            let own = if spec.clean && base.manifest().is_none() {
                Some(Manifest::take(base.root(), &base.rules)?)
            } else {
                None
            };
            let manifest = own.as_ref().or(base.manifest()).filter(|_| spec.clean);
            let absent: Vec<_> =
                manifest.into_iter().flat_map(Manifest::ignored).chain(&spec.hidden).cloned().collect();
            change.outwait_bytecode(base.root());
            let copy = match backend {
                Backend::Overlay => overlay::build(&files, &spec, &absent).map(|()| None)?,
                Backend::Copy => Some(Copy::build(&files, &spec, &absent)?),
            };
            let mut built = BTreeMap::new();
            let now = crate::units::now();
            for path in change.paths() {
                let stamp =
                    files.stat(path)?.map(|stat| Stamp::of(&stat)).filter(|stamp| !stamp.is_recent(now));
                built.extend(stamp.map(|stamp| (path.clone(), stamp)));
            }
            Ok((files, copy, built))
        };
        let (files, copy, built) = fill().context("build the scratch")?;
        let view = View {
            folder,
            backend,
            setup: spec.setup.clone(),
            keep_caches: spec.keep_caches,
            idle: Default::default(),
        };
        Ok(Self { spec, files, view, copy, built, packs: store.packs(), _room: room })
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    pub(super) fn folder(&self) -> &Path {
        &self.view.folder
    }

    pub(super) fn written(&self, declared: &Globs) -> io::Result<Written> {
        let pinned = Pinned { change: self.spec.change, globs: declared };
        let mut written = match &self.copy {
            Some(copy) => copy.written(&self.files, self.spec.base, &pinned)?,
            None => overlay::written(&self.files, self.spec.base, &pinned)?,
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
        // A new file that was deleted again leaves no trace.
        for path in self.spec.change.paths() {
            written.touched.entry(path.clone()).or_insert(false);
        }
        Ok(written)
    }

    /// Reads one of the layer's own files, even if a command took away its owner's right to.
    fn read_own<T>(
        &self,
        path: &RelPath,
        mut read: impl FnMut() -> io::Result<T>,
    ) -> io::Result<(T, Option<crate::tree::Mode>)> {
        let mode = self.files.mode(path)?;
        match (read(), mode) {
            (Err(error), Some(crate::tree::Mode::File(bits)))
                if error.kind() == io::ErrorKind::PermissionDenied =>
            {
                self.files.chmod(path, bits | 0o400)?;
                let value = read();
                self.files.chmod(path, bits)?;
                Ok((value?, mode))
            }
            (result, _) => Ok((result?, mode)),
        }
    }

    /// Reduces the layer to a change by content. With `only`, just the writes that it names are taken.
    pub fn seal(&self, only: Option<&Globs>) -> Result<Sealed> {
        let LayerSpec { base, change: earlier, .. } = self.spec;
        let Written { touched, mut ignored, excluded } =
            self.written(only.unwrap_or(&Globs::default())).context("read the scratch")?;
        let taken = |path: &RelPath| only.is_none_or(|globs| globs.matches(path));
        let mut builder = ChangeBuilder::new(&self.packs);
        for (path, &present) in touched.iter().filter(|(path, _)| taken(path)) {
            let mut add = || -> io::Result<()> {
                let old = builder.original(earlier, base.root(), path)?;
                let (mut new, mode) = if present {
                    self.read_own(path, || builder.path(&self.files, path))?
                } else {
                    (None, None)
                };
                new.iter_mut().zip(mode).for_each(|(blob, mode)| blob.mode = mode);
                builder.set(path.clone(), Delta { old, new });
                Ok(())
            };
            add().context(format_args!("seal {path}"))?;
        }
        // The old sides were read just now, and the user may have edited one since the command saw it.
        let mut disown = |manifest: &Manifest| -> io::Result<()> {
            for (path, existed) in
                manifest.changes_among(base.root(), touched.keys().filter(|path| !earlier.has(path)))?
            {
                if existed || base.rules.is_source(path)? {
                    builder.disown_old(path, existed)?;
                }
            }
            Ok(())
        };
        base.manifest().map_or(Ok(()), &mut disown).context("read the project")?;
        builder.carry(earlier, |path| !taken(path)).context("seal the change")?;
        if only.is_some() {
            let Tampering { rewritten, created, .. } = self.tampering()?;
            ignored = rewritten.into_iter().chain(created).filter(|path| !taken(path)).collect();
        }
        ignored.extend(excluded);
        ignored.sort();
        Ok(Sealed { change: builder.seal(), dropped: ignored })
    }

    pub fn tampering(&self) -> Result<Tampering> {
        let LayerSpec { base, change, .. } = self.spec;
        let Written { touched, ignored, excluded } =
            self.written(&Globs::default()).context("read the scratch")?;
        let mut found = Tampering { other: [ignored, excluded].concat(), ..Tampering::default() };
        for (path, present) in touched {
            let compare = || -> io::Result<Option<bool>> {
                let stamp = if present { self.files.stat(&path)?.map(|stat| Stamp::of(&stat)) } else { None };
                if stamp.is_some() && stamp.as_ref() == self.built.get(&path) {
                    return Ok(None);
                }
                let expected = change
                    .files()
                    .get(&path)
                    .map_or_else(|| base.root().entry(&path), |delta| Ok(delta.after()))?;
                if expected.is_none() {
                    return Ok(present.then(|| change.has(&path)));
                }
                let (entry, mode) =
                    if present { self.read_own(&path, || self.files.entry(&path))? } else { (None, None) };
                Ok((entry.zip(mode).map(|(entry, mode)| Entry { mode, ..entry }) != expected).then_some(true))
            };
            match compare().context(format_args!("read {path} in the scratch"))? {
                Some(true) => found.rewritten.push(path),
                Some(false) => found.created.push(path),
                None => {}
            }
        }
        Ok(found)
    }
}
