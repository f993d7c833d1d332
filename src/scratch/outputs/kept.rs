//! Finds the kept outputs that a layer or a new scratch may start from. It never alters them.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use super::bundle::Bundle;
use super::dates::Dates;
use super::merge::{copy_layer, merge};
use super::shelf::{KEPT, OutputsRecord, items};
use super::survey::Survey;
use crate::fence::{Backend, View};
use crate::project::store::Store;
use crate::scratch::spec::Lower;
use crate::scratch::{Base, Runner};
use crate::support::digest::Hasher;
use crate::tree::{Manifest, RelPath, Root};

/// Variables that differ from one terminal to the next, and not between builds.
const COSMETIC: [&str; 5] = ["TERM", "COLORTERM", "NO_COLOR", "SHELL", "CARGO_TERM_COLOR"];

/// Names the circumstances of a build. Outputs serve only builds of their own line.
pub(super) struct Line {
    /// What the build could see, and in which form its outputs are.
    view: String,
    /// Its variables, which a tool such as make does not ask about.
    settings: String,
}

impl Line {
    pub fn new(runner: &Runner, backend: Backend, inputs: &[String]) -> Self {
        // Outputs are never synced, so a power cut may leave them dated and empty.
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok();
        let view = (backend, inputs, runner.hidden(), &runner.project.config.ignore, boot);
        let bearing =
            runner.grants.env.iter().filter(|(name, _)| !COSMETIC.iter().any(|other| name == other));
        let settings = (Vec::from_iter(bearing), &runner.grants.copies);
        Self {
            view: Hasher::default().shape(&view).finish().short(),
            settings: Hasher::default().shape(&settings).finish().short(),
        }
    }

    pub fn name(&self) -> String {
        format!("{}-{}", self.view, self.settings)
    }
}

/// Kept outputs that fit today's project. They stay in place for as long as this lives.
pub(crate) struct KeptOutputs {
    pub(super) bundle: Bundle,
    pub(super) record: OutputsRecord,
    /// The source files that need another date beside these outputs: a later one if they have changed since, and an
    /// earlier one if they have only landed since.
    pub dates: Dates,
}

impl KeptOutputs {
    /// The newest of a line. `ignored` is the host's outermost ignored paths, and `is_seen` picks what a build sees.
    pub(super) fn of_line(
        runner: &Runner,
        base: &Base,
        line: &Line,
        ignored: &BTreeSet<RelPath>,
        is_seen: impl Fn(&RelPath) -> bool,
    ) -> io::Result<Option<Self>> {
        let newest = items(&runner.project.store, &format!("{KEPT}{}-", line.name())).into_iter().next();
        match (newest.and_then(Bundle::open), base.manifest()) {
            (Some(opened), Some(manifest)) => Self::fit(opened, base, manifest, ignored, is_seen),
            _ => Ok(None),
        }
    }

    /// For a new scratch on `base`, which is the walked project. No verdict comes of it, so the outputs of a build
    /// with other variables serve too, unless they may hold a secret.
    pub fn for_scratch(runner: &Runner, base: &Base, backend: Backend) -> io::Result<Option<Self>> {
        let Some(manifest) = base.manifest().filter(|_| !runner.options.clean) else { return Ok(None) };
        let (line, hidden) = (Line::new(runner, backend, &[]), runner.hidden());
        let ignored = manifest.ignored().cloned().collect();
        let is_seen = |path: &RelPath| !hidden.iter().any(|top| path.starts_with(top));
        for folder in items(&runner.project.store, &format!("{KEPT}{}-", line.view)) {
            let Some((bundle, record)) = Bundle::open::<OutputsRecord>(folder) else { continue };
            if (!record.saw_secrets || bundle.name().contains(&line.name()))
                && let Some(kept) = Self::fit((bundle, record), base, manifest, &ignored, is_seen)?
            {
                return Ok(Some(kept));
            }
        }
        Ok(None)
    }

    fn fit(
        (bundle, record): (Bundle, OutputsRecord),
        base: &Base,
        manifest: &Manifest,
        ignored: &BTreeSet<RelPath>,
        is_seen: impl Fn(&RelPath) -> bool,
    ) -> io::Result<Option<Self>> {
        let root = base.root();
        for top in record.tops.keys().filter(|top| !ignored.contains(*top)) {
            if root.stat(top)?.is_some() {
                // It has become source, which they would cover.
                return Ok(None);
            }
        }
        let whole = record.tops.keys().cloned().collect();
        let host = Survey::take(root, ignored.iter().filter(|top| is_seen(top)), &whole)?;
        if rebuilt(&record, &host).is_some() {
            return Ok(None);
        }
        let host_built = host.newest().map_or(Duration::ZERO, |newest| newest.0);
        let dates = record.origin.dates(root, manifest, is_seen, host_built)?;
        Ok(dates.map(|dates| {
            bundle.mark_used();
            Self { bundle, record, dates }
        }))
    }

    /// Puts copies of them in an upper layer, or in a copy of the project.
    pub fn copy_into(&self, files: &Root, store: &Store) -> io::Result<()> {
        let room = store.workroom().map_err(io::Error::other)?;
        let (kept, copies) = (Root::open(&self.bundle.folder.join(View::FILES))?, Root::open(room.path())?);
        copy_layer(&kept, &copies)?;
        let root_mode = files.stat(&RelPath::ROOT)?.map_or(0o755, |stat| stat.st_mode & 0o1777);
        copies.chmod(&RelPath::ROOT, root_mode)?;
        merge(&copies, files, |path| self.record.is_whole(path)).map(drop)
    }

    /// Their folder, whose `files` has the project's shape. An overlay's outputs are an upper layer for the host's,
    /// and each of a copy's `tops` takes the place of the host's.
    pub fn lower(&self) -> Lower {
        Lower { folder: self.bundle.folder.clone(), tops: self.record.tops.keys().cloned().collect() }
    }
}

/// A path that the host has changed under these outputs. To lay them over it would mix two builds.
pub(super) fn rebuilt<'r>(record: &'r OutputsRecord, host: &Survey) -> Option<&'r RelPath> {
    record.tops.iter().find(|(top, mark)| host.mark(top) != **mark).map(|(top, _)| top)
}
