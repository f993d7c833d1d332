//! Finds the kept outputs that a layer or a new scratch may start from. It never alters them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use super::dates::Dates;
use super::merge::link_tree;
use super::shelf::Built;
use super::sight::Sight;
use super::survey::OutputSurvey;
use crate::scratch::runs::{RunKey, RunKind, RunRecord};
use crate::scratch::spec::Lower;
use crate::scratch::{Base, Runner};
use crate::tree::{RelPath, Root};

/// Stands for the builds that could see the same.
fn builds_of(runner: &Runner, sight: &Sight) -> RunKey {
    // Outputs are never synced, so a power cut may leave them dated and empty.
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let seen = (
        sight.inputs.patterns(),
        &sight.command,
        runner.hidden(),
        &runner.project.config.ignore,
        &runner.project.config.warm,
        boot,
    );
    RunKey::of(RunKind::Outputs).with(&seen)
}

/// Stands for those of them with the same variables, which a tool such as make does not ask about. Outputs serve only
/// verdicts of their own line.
pub(super) fn line(runner: &Runner, sight: &Sight) -> RunKey {
    builds_of(runner, sight).with(&runner.grants.settings_digest())
}

/// Kept outputs that fit today's project. They stay in place for as long as this lives.
pub(crate) struct KeptOutputs {
    pub(super) record: RunRecord<Built>,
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
        line: &RunKey,
        ignored: &BTreeSet<RelPath>,
        is_seen: impl Fn(&RelPath) -> bool,
    ) -> io::Result<Option<Self>> {
        let newest = line.folders(&runner.project.store).into_iter().next().and_then(RunRecord::open);
        newest.map_or(Ok(None), |record| Self::fit(record, base, ignored, is_seen))
    }

    /// For a new scratch on `base`, which is the walked project. No verdict comes of it, so the outputs of a build
    /// with other variables serve too, unless they may hold a secret.
    pub fn for_scratch(runner: &Runner, base: &Base) -> io::Result<Option<Self>> {
        if runner.options.clean {
            return Ok(None);
        }
        let (own_line, hidden) = (line(runner, &Sight::default()), runner.hidden());
        let is_seen = |path: &RelPath| !hidden.iter().any(|top| path.starts_with(top));
        for record in builds_of(runner, &Sight::default())
            .folders(&runner.project.store)
            .into_iter()
            .filter_map(RunRecord::<Built>::open)
        {
            if (!record.facts.saw_secrets || own_line.covers(&record.name()))
                && let Some(mut kept) =
                    Self::fit(record, base, &base.ignored().into_iter().collect(), is_seen)?
            {
                // The same dates each time, so that scratches can share the files that have them.
                let just_later = kept.record.facts.origin.finished + Duration::from_millis(1);
                kept.dates.values_mut().for_each(|date| *date = just_later.min(*date));
                // A scratch's copy of a file that was edited and put back has the date from before that.
                kept.dates.append(&mut kept.own_dates);
                return Ok(Some(kept));
            }
        }
        Ok(None)
    }

    fn fit(
        kept: RunRecord<Built>,
        base: &Base,
        ignored: &BTreeSet<RelPath>,
        is_seen: impl Fn(&RelPath) -> bool,
    ) -> io::Result<Option<Self>> {
        let (root, manifest, record) = (base.project(), base.manifest()?, &kept.facts);
        for top in record.tops.keys().filter(|top| !ignored.contains(*top)) {
            if root.stat(top)?.is_some() {
                // It has become source, which they would cover.
                return Ok(None);
            }
        }
        let whole = record.tops.keys().cloned().collect();
        let host = OutputSurvey::take(root, ignored.iter().filter(|top| is_seen(top)), &whole)?;
        if rebuilt(record, &host).is_some() {
            return Ok(None);
        }
        let host_built = host.newest().map_or(Duration::ZERO, |newest| newest.0);
        let dates = record.origin.dates(root, manifest, is_seen, host_built)?;
        Ok(dates.map(|dates| {
            kept.mark_used();
            Self { record: kept, dates: dates.needed, own_dates: dates.own }
        }))
    }

    /// The source files that may hold other bytes than they were built from.
    pub(super) fn changed(&self) -> impl Iterator<Item = &RelPath> {
        self.dates
            .iter()
            .chain(&self.own_dates)
            .filter(|(_, date)| **date > self.record.facts.origin.finished)
            .map(|(path, _)| path)
    }

    /// No other outputs ever have it.
    pub fn name(&self) -> String {
        self.record.name()
    }

    /// Fills an empty folder with hard links to them, less those that make sense only on a set-up result. Nothing
    /// ever alters a kept file in place.
    pub fn link_into(&self, files: &Root) -> io::Result<()> {
        link_tree(&Root::open(&self.record.files())?, files)?;
        self.record.facts.on_setup.iter().try_for_each(|top| files.remove_all(top))
    }

    /// The folders that hold only their differences from the host's, each with the mark of that.
    pub fn partial_marks(&self) -> BTreeMap<RelPath, Option<u64>> {
        let Built { tops, partial, on_setup, .. } = &self.record.facts;
        let on_hosts = tops.iter().filter(|(top, _)| partial.contains(*top) && !on_setup.contains(*top));
        on_hosts.map(|(top, mark)| (top.clone(), *mark)).collect()
    }

    /// Whether the host's folders are still as `partial_marks` has them.
    pub fn still_lie_on(root: &Root, marks: &BTreeMap<RelPath, Option<u64>>) -> bool {
        let host = OutputSurvey::take(root, marks.keys(), &marks.keys().cloned().collect());
        host.is_ok_and(|host| marks.iter().all(|(top, mark)| host.mark(top) == *mark))
    }

    pub fn lower(&self) -> Lower {
        let Built { tops, partial, .. } = &self.record.facts;
        Lower {
            folder: self.record.folder.clone(),
            tops: tops.keys().cloned().collect(),
            partial: partial.clone(),
        }
    }
}

/// A path that the host has changed under these outputs. To lay them over it would mix two builds.
pub(super) fn rebuilt<'r>(record: &'r Built, host: &OutputSurvey) -> Option<&'r RelPath> {
    record.tops.iter().find(|(top, mark)| host.mark(top) != **mark).map(|(top, _)| top)
}
