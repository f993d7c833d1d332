//! Finds the kept outputs that a layer or a new scratch may start from. It never alters them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use super::bundle::Bundle;
use super::dates::Dates;
use super::merge::link_tree;
use super::shelf::{KEPT, OutputsRecord, items};
use super::sight::Sight;
use super::survey::OutputSurvey;
use crate::fence::View;
use crate::scratch::spec::Lower;
use crate::scratch::{Base, Runner};
use crate::support::digest::Hasher;
use crate::tree::{Manifest, RelPath, Root};

/// Variables that differ from one terminal to the next, and not between builds.
const COSMETIC: [&str; 5] = ["TERM", "COLORTERM", "NO_COLOR", "SHELL", "CARGO_TERM_COLOR"];

/// Names the circumstances of a build. Outputs serve only builds of their own line.
pub(super) struct Line {
    /// What the build could see.
    view: String,
    /// Its variables, which a tool such as make does not ask about.
    settings: String,
}

impl Line {
    pub fn new(runner: &Runner, sight: &Sight) -> Self {
        // Outputs are never synced, so a power cut may leave them dated and empty.
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok();
        let view =
            (sight.inputs.patterns(), &sight.command, runner.hidden(), &runner.project.config.ignore, boot);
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
    /// The other files that have changed, whose own dates tell of it.
    own_dates: Dates,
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
    pub fn for_scratch(runner: &Runner, base: &Base) -> io::Result<Option<Self>> {
        let Some(manifest) = base.manifest().filter(|_| !runner.options.clean) else { return Ok(None) };
        let (line, hidden) = (Line::new(runner, &Sight::default()), runner.hidden());
        let is_seen = |path: &RelPath| !hidden.iter().any(|top| path.starts_with(top));
        let mut folders = items(&runner.project.store, &format!("{KEPT}{}-", line.view));
        folders.sort_by_cached_key(|folder| folder.to_string_lossy().rsplit('-').next().map(String::from));
        for folder in folders.into_iter().rev() {
            let Some((bundle, record)) = Bundle::open::<OutputsRecord>(folder) else { continue };
            if (!record.saw_secrets || bundle.name().contains(&line.name()))
                && let Some(mut kept) = Self::fit(
                    (bundle, record),
                    base,
                    manifest,
                    &manifest.ignored().cloned().collect(),
                    is_seen,
                )?
            {
                // The same dates each time, so that scratches can share the files that have them.
                let just_later = kept.record.origin.finished + Duration::from_millis(1);
                kept.dates.values_mut().for_each(|date| *date = just_later.min(*date));
                // A scratch's copy of a file that was edited and put back has the date from before that.
                kept.dates.append(&mut kept.own_dates);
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
        let host = OutputSurvey::take(root, ignored.iter().filter(|top| is_seen(top)), &whole)?;
        if rebuilt(&record, &host).is_some() {
            return Ok(None);
        }
        let host_built = host.newest().map_or(Duration::ZERO, |newest| newest.0);
        let dates = record.origin.dates(root, manifest, is_seen, host_built)?;
        Ok(dates.map(|dates| {
            bundle.mark_used();
            Self { bundle, record, dates: dates.needed, own_dates: dates.own }
        }))
    }

    /// No other outputs ever have it.
    pub fn name(&self) -> String {
        self.bundle.name()
    }

    /// Fills an empty folder with hard links to them, less those that make sense only on a set-up result. Nothing
    /// ever alters a kept file in place.
    pub fn link_into(&self, files: &Root) -> io::Result<()> {
        link_tree(&Root::open(&self.bundle.folder.join(View::FILES))?, files)?;
        self.record.on_setup.iter().try_for_each(|top| files.remove_all(top))
    }

    /// The folders that hold only their differences from the host's, each with the mark of that.
    pub fn partial_marks(&self) -> BTreeMap<RelPath, Option<u64>> {
        let OutputsRecord { tops, partial, on_setup, .. } = &self.record;
        let on_hosts = tops.iter().filter(|(top, _)| partial.contains(*top) && !on_setup.contains(*top));
        on_hosts.map(|(top, mark)| (top.clone(), *mark)).collect()
    }

    /// Whether the host's folders are still as `partial_marks` has them.
    pub fn still_lie_on(root: &Root, marks: &BTreeMap<RelPath, Option<u64>>) -> bool {
        let host = OutputSurvey::take(root, marks.keys(), &marks.keys().cloned().collect());
        host.is_ok_and(|host| marks.iter().all(|(top, mark)| host.mark(top) == *mark))
    }

    pub fn lower(&self) -> Lower {
        let OutputsRecord { tops, partial, .. } = &self.record;
        Lower {
            folder: self.bundle.folder.clone(),
            tops: tops.keys().cloned().collect(),
            partial: partial.clone(),
        }
    }
}

/// A path that the host has changed under these outputs. To lay them over it would mix two builds.
pub(super) fn rebuilt<'r>(record: &'r OutputsRecord, host: &OutputSurvey) -> Option<&'r RelPath> {
    record.tops.iter().find(|(top, mark)| host.mark(top) != **mark).map(|(top, _)| top)
}
