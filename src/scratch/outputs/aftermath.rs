//! What follows the checks in a layer: whether the host has disturbed them, and what is kept of their build. It reads
//! the project, and writes only the shelf of outputs.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use super::dates::Dates;
use super::elsewhere::written_since;
use super::gather::{disk_use, gather, partial_tops};
use super::kept::rebuilt;
use super::objects;
use super::origin::{OutputOrigin, sets_ignore_rules};
use super::role::{Doubt, OutputRole};
use super::shelf::{
    Built, {self},
};
use super::sight::is_within;
use super::start::{LayerPlan, WarmStart};
use super::survey::OutputSurvey;
use crate::fence::View;
use crate::scratch::runs::{RunKey, RunRecord};
use crate::scratch::setup::SetupResult;
use crate::scratch::{Stage, runs};
use crate::support::error::{Context, Result};
use crate::tree::{Entry, Globs, RelPath, Root};

/// What the host had, and what the checks had written, when they ended.
pub(crate) struct Aftermath {
    host: OutputSurvey,
    written: Vec<RelPath>,
    /// They also wrote doubtful files among the source, which a kept build might count on.
    is_partial: bool,
    /// All that is kept of it are a hand-written makefile's objects.
    are_objects: bool,
    pub disturbance: Option<Disturbance>,
}

pub(crate) enum Disturbance {
    /// An output of the host that may have passed for current, or that lies under kept outputs and has changed.
    InProject(RelPath),
    /// The same in the build folder that a variable names.
    Elsewhere,
}

impl WarmStart<'_> {
    /// One walk of the host's outputs finds both those that are dated ahead and those that were built meanwhile.
    pub fn aftermath(&self, stage: &Stage<'_>) -> Result<Aftermath> {
        let look = || -> io::Result<_> {
            let (base, layer) = (self.plan.base, &stage.layer);
            let mut written = layer.written(&Globs::default())?.ignored;
            let doubt = Doubt::new(&self.runner.project);
            let is_hidden = |top: &RelPath| {
                self.spec.hidden.contains(top)
                    || top.folders().any(|folder| self.out_of_view.contains(&folder))
            };
            written.retain(|top| !is_hidden(top) && OutputRole::of(&layer.files, top).bears_on_builds());
            // The layer holds only what was written, so what marks a folder may lie below it.
            let is_known = |top: &RelPath| {
                self.spec.provided().any(|own| own == top)
                    || self.shows(top)
                        && base.project().has_folder(top).unwrap_or(false)
                        && !doubt.covers(base.project(), top)
            };
            let is_for_objects = self.kept.as_ref().map(|kept| kept.record.facts.objects_of.is_some());
            let may_be_objects = self.plan.recipe.is_some()
                && is_for_objects != Some(false)
                && written.iter().all(|top| doubt.covers(&layer.files, top));
            let objects = if may_be_objects {
                objects::among(&layer.files, base.project(), &written)
            } else {
                Vec::new()
            };
            let (written, doubtful): (Vec<_>, Vec<_>) =
                written.into_iter().partition(|top| is_known(top) || !doubt.covers(&layer.files, top));
            let are_objects = !objects.is_empty();
            let is_partial = !are_objects
                && (is_for_objects == Some(true)
                    || doubtful.iter().any(|top| !top.parent().is_root() && !top.name().ends_with(b".log")));
            let written = if are_objects { objects } else { written };
            let whole = written.iter().chain(self.kept.iter().flat_map(|kept| kept.record.facts.tops.keys()));
            let ignored = self.manifest.ignored_now(&base.rules)?;
            let is_live =
                |path: &&RelPath| base.floor.as_ref().is_none_or(|floor| is_within(&floor.folders, path));
            // What the checks merely read is theirs to judge as it is.
            let is_read = |top: &RelPath| self.plan.needed.is_some_and(|needed| needed.contains(top));
            let shown = ignored.iter().filter(|top| self.shows(top) && !is_read(top));
            let host = OutputSurvey::take(base.project(), shown, &whole.cloned().collect())?;
            let too_new = host
                .newest_of_each()
                .find(|(date, path)| *date >= self.moment && is_live(&path))
                .map(|newest| &newest.1);
            let mixed =
                || self.kept.as_ref().and_then(|kept| rebuilt(&kept.record.facts, &host)).filter(is_live);
            let disturbance = match written_since(self.runner, self.moment)? {
                true => Some(Disturbance::Elsewhere),
                false => {
                    too_new.or_else(mixed).filter(|_| !layer.is_copy()).cloned().map(Disturbance::InProject)
                }
            };
            Ok(Aftermath { host, written, is_partial, are_objects, disturbance })
        };
        look().context("read the project's ignored files")
    }

    /// Holds what the checks of a green wrote until its change lands. A failure costs only a longer build.
    pub fn keep(&self, stage: &Stage<'_>, aftermath: &Aftermath, dates_of_change: &Dates) {
        let (project, LayerPlan { base, landing, keeps, .. }) = (&self.runner.project, self.plan);
        if !keeps {
            return;
        }
        let key = shelf::pending(landing).with(&self.line());
        key.forget(&project.store);
        // Outputs name the folder that they were built in.
        let at_own_path = stage.top() == project.root.path();
        if at_own_path
            && !aftermath.written.is_empty()
            && !aftermath.is_partial
            && !self.spec.clean
            && !landing.paths().any(sets_ignore_rules)
            && runs::limit(project).is_ok_and(|limit| limit > 0)
            && base.disturbance().is_ok_and(|drift| drift.is_empty())
        {
            let _ = self.try_to_keep(&key, stage, aftermath, dates_of_change);
        }
    }

    fn try_to_keep(
        &self,
        key: &RunKey,
        stage: &Stage<'_>,
        aftermath: &Aftermath,
        dates_of_change: &Dates,
    ) -> io::Result<()> {
        let (Aftermath { host, written, .. }, layer) = (aftermath, &stage.layer);
        let (base, change, setup) = (self.plan.base, &self.from_project, self.setup);
        let has_loose_files = written.iter().any(|top| !layer.files.has_folder(top).unwrap_or(false));
        if has_loose_files && !layer.tampering().map_err(io::Error::other)?.created.is_empty() {
            // A part of this build is dropped, and it may be the part that says what the rest depends on.
            return Ok(());
        }
        let dated = self.dated_files(base.project(), dates_of_change)?;
        let provided: BTreeSet<_> = self.spec.provided().collect();
        let folder = gather(layer, written, |top| !provided.contains(top) && host.mark(top).is_none())?;
        let mut tops: BTreeMap<_, _> = written.iter().map(|top| (top.clone(), host.mark(top))).collect();
        let mut partial = partial_tops(layer, &folder, written)?;
        if let Some(earlier) = self.kept.as_ref().map(|kept| &kept.record.facts) {
            // What is laid over a whole folder becomes a part of it.
            partial.retain(|top| earlier.partial.contains(top) || !earlier.tops.contains_key(top));
            partial.extend(earlier.partial.iter().filter(|top| !tops.contains_key(*top)).cloned());
            earlier.tops.iter().for_each(|(top, mark)| _ = tops.entry(top.clone()).or_insert(*mark));
        }
        let record = Built {
            line: self.line(),
            parent: self.kept.as_ref().map(|kept| kept.name()),
            setup: setup.map(SetupResult::name),
            on_setup: partial
                .iter()
                .filter(|top| setup.is_some_and(|setup| setup.has(top)))
                .cloned()
                .collect(),
            tops,
            partial,
            are_whole: layer.is_copy(),
            saw_secrets: !self.runner.grants.secrets().is_empty(),
            objects_of: self.plan.recipe.filter(|_| aftermath.are_objects),
            origin: OutputOrigin::new(self.manifest, |path| self.shows(path) && !change.has(path), dated),
        };
        let bytes = disk_use(&folder.join(View::FILES));
        RunRecord::keep(&self.runner.project, key, record, folder, bytes)?;
        runs::prune(&self.runner.project);
        Ok(())
    }

    /// The source that the build saw with another date than the host's, apart from the dates of a rebuild.
    fn dated_files(
        &self,
        root: &Root,
        dates_of_change: &Dates,
    ) -> io::Result<BTreeMap<RelPath, (Entry, Duration)>> {
        let mut dated = BTreeMap::new();
        for (path, &date) in self
            .kept
            .iter()
            .flat_map(|kept| &kept.dates)
            .filter(|(path, _)| self.spec.dates.contains_key(*path))
        {
            dated.insert(path.clone(), (root.entry(path)?.ok_or(io::ErrorKind::NotFound)?, date));
        }
        for (path, delta) in self.from_project.files() {
            dated.extend(
                delta.after().zip(dates_of_change.get(path).copied()).map(|seen| (path.clone(), seen)),
            );
        }
        Ok(dated)
    }
}
