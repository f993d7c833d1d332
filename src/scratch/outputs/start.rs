//! What a layer for checks starts from, whether the host has disturbed that, and what is kept of it afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use super::bundle::{Bundle, disk_use};
use super::dates::{Dates, modified};
use super::kept::{KeptOutputs, Line, rebuilt};
use super::origin::{Origin, sets_ignore_rules};
use super::redate::{all_source_new, few_outputs_old, has_link, needs_rebuild};
use super::shelf::{self, OutputsRecord};
use super::sight::{Sight, is_within, walked};
use super::survey::{Role, Survey};
use crate::fence::{Backend, View};
use crate::scratch::setup::SetupResult;
use crate::scratch::{Base, LayerSpec, Runner, Stage};
use crate::support::error::{Context, Result};
use crate::support::units;
use crate::tree::{Change, Entry, Globs, Manifest, RelPath, Root};

/// What a layer for checks is to be made of.
#[derive(Clone, Copy)]
pub(crate) struct Makings<'a> {
    pub base: &'a Base,
    /// The part of the change that is in sight.
    pub change: &'a Change,
    /// The whole change, whose landing lets the outputs serve others.
    pub landing: &'a Change,
    pub sight: &'a Sight,
    /// Whether it may start from kept outputs.
    pub warm: bool,
    /// Whether what a green builds in it is kept.
    pub keeps: bool,
}

pub(crate) struct Start<'a> {
    pub spec: LayerSpec<'a>,
    runner: &'a Runner,
    makings: Makings<'a>,
    setup: Option<&'a SetupResult>,
    manifest: &'a Manifest,
    backend: Backend,
    kept: Option<KeptOutputs>,
    /// The outermost paths of the host that the layer does not show.
    out_of_view: BTreeSet<RelPath>,
    /// Before any file of the layer got its date.
    moment: Duration,
}

/// What the host had, and what the checks had written, when they ended.
pub(crate) struct Aftermath {
    host: Survey,
    written: Vec<RelPath>,
    /// An output of the host that may have passed for current, or that lies under kept outputs and has changed.
    pub disturbance: Option<RelPath>,
}

impl<'a> Start<'a> {
    pub fn plan(runner: &'a Runner, makings: Makings<'a>, setup: Option<&'a SetupResult>) -> Result<Self> {
        let Makings { base, change, sight, warm, .. } = makings;
        let manifest = walked(base)?;
        let mut spec = LayerSpec { keep_caches: true, ..runner.layer_spec(base, change) };
        let mut out_of_view = sight.unseen.clone();
        out_of_view.extend(manifest.ignored().filter(|_| spec.clean).cloned());
        if change.files().values().any(has_link) {
            // A link's new target may have the date and the size of its old one.
            let is_bytecode = |top: &&RelPath| Role::of(base.root(), top) == Role::Bytecode;
            out_of_view.extend(manifest.ignored().filter(is_bytecode).cloned());
        }
        out_of_view.retain(|top| !setup.is_some_and(|setup| setup.lies_on(top)));
        spec.unseen = out_of_view.iter().cloned().collect();
        out_of_view.extend(spec.hidden.iter().cloned());
        let (backend, moment) = (runner.backend(base), units::now());
        spec.trusted_until = Some(moment);
        let mut start =
            Self { spec, runner, makings, setup, manifest, backend, kept: None, out_of_view, moment };

        // Kept outputs may hold what was built from a deleted file, and a rebuild would gain little from them.
        let mut dates = Dates::new();
        if needs_rebuild(change) {
            dates = start.dates_for_a_rebuild().context("read the project")?;
        } else if warm && !start.spec.clean && shelf::limit(&runner.project)? > 0 {
            start.kept = start.find_kept().context("read the kept outputs")?;
            dates.extend(start.kept.iter().flat_map(|kept| kept.dates.clone()));
        }
        let is_replaced =
            |path: &RelPath| change.has(path) || path.folders().any(|folder| change.has(&folder));
        dates.retain(|path, _| start.shows(path) && !is_replaced(path));
        start.spec.dates = dates;
        start.spec.lowers =
            start.kept.iter().map(KeptOutputs::lower).chain(setup.map(SetupResult::lower)).collect();
        Ok(start)
    }

    fn shows(&self, path: &RelPath) -> bool {
        !is_within(&self.out_of_view, path)
    }

    fn line(&self, backend: Backend) -> Line {
        Line::new(self.runner, backend, self.makings.sight.inputs.patterns())
    }

    fn find_kept(&self) -> io::Result<Option<KeptOutputs>> {
        if shelf::items(&self.runner.project.store, shelf::KEPT).is_empty() {
            return Ok(None);
        }
        let (base, setup) = (self.makings.base, self.setup);
        let ignored = self.manifest.ignored_now(&base.rules)?.into_iter().collect();
        let kept = KeptOutputs::of_line(self.runner, base, &self.line(self.backend), &ignored, |path| {
            self.shows(path)
        })?;
        Ok(kept.filter(|kept| kept.record.setup == setup.map(SetupResult::name)))
    }

    fn dates_for_a_rebuild(&self) -> io::Result<Dates> {
        let (base, setup) = (self.makings.base, self.setup);
        if setup.is_some_and(SetupResult::has_outputs) {
            return Ok(all_source_new(self.manifest));
        }
        let mut outputs = self.manifest.ignored_now(&base.rules)?;
        outputs.retain(|top| self.shows(top) && Role::of(base.root(), top) == Role::Output);
        if outputs.is_empty() {
            return Ok(Dates::new());
        }
        Ok(few_outputs_old(base.root(), self.manifest, &outputs)?
            .unwrap_or_else(|| all_source_new(self.manifest)))
    }

    /// Whether the plan holds for this stage, whose back end is a lesser one if the first has failed.
    pub fn suits(&self, stage: &Stage<'_>) -> bool {
        let nothing_is_kept = || shelf::items(&self.runner.project.store, shelf::KEPT).is_empty();
        stage.layer.view().backend == self.backend || self.spec.lowers.is_empty() && nothing_is_kept()
    }

    /// The dates that the change's files have in a layer where nothing has run yet.
    pub fn dates_of_change(&self, stage: &Stage<'_>) -> Result<Dates> {
        let mut dates = Dates::new();
        for path in self.makings.change.paths() {
            let stat = stage.layer.files.stat(path).context("read the scratch")?;
            dates.extend(stat.map(|stat| (path.clone(), modified(&stat))));
        }
        Ok(dates)
    }

    /// One walk of the host's outputs finds both those that are dated ahead and those that were built meanwhile.
    pub fn aftermath(&self, stage: &Stage<'_>) -> Result<Aftermath> {
        let look = || -> io::Result<_> {
            let (base, layer) = (self.makings.base, &stage.layer);
            let mut written = layer.written(&Globs::default())?.ignored;
            let is_hidden = |top: &RelPath| {
                self.spec.hidden.contains(top)
                    || top.folders().any(|folder| self.out_of_view.contains(&folder))
            };
            written.retain(|top| !is_hidden(top) && Role::of(&layer.files, top).bears_on_builds());
            let whole = written.iter().chain(self.kept.iter().flat_map(|kept| kept.record.tops.keys()));
            let ignored = self.manifest.ignored_now(&base.rules)?;
            let shown = ignored.iter().filter(|top| self.shows(top));
            let host = Survey::take(base.root(), shown, &whole.cloned().collect())?;
            let too_new = host.newest().filter(|newest| newest.0 >= self.moment).map(|newest| &newest.1);
            let mixed = || self.kept.as_ref().and_then(|kept| rebuilt(&kept.record, &host));
            let disturbance = too_new.or_else(mixed).filter(|_| !layer.is_copy()).cloned();
            Ok(Aftermath { host, written, disturbance })
        };
        look().context("read the project's ignored files")
    }

    /// Holds what the checks of a green wrote until its change lands. A failure costs only a longer build.
    pub fn keep(&self, stage: &Stage<'_>, aftermath: &Aftermath, dates_of_change: &Dates) {
        let Runner { project, .. } = self.runner;
        let change = self.makings.landing;
        // Outputs name the folder that they were built in.
        let at_own_path = stage.top() == project.root.path();
        let can_serve =
            self.makings.keeps && at_own_path && !self.spec.clean && !change.paths().any(sets_ignore_rules);
        if can_serve && !aftermath.written.is_empty() && shelf::limit(project).is_ok_and(|limit| limit > 0) {
            let _ = self.try_to_keep(stage, aftermath, dates_of_change);
        }
    }

    fn try_to_keep(
        &self,
        stage: &Stage<'_>,
        aftermath: &Aftermath,
        dates_of_change: &Dates,
    ) -> io::Result<()> {
        let (Aftermath { host, written, .. }, layer) = (aftermath, &stage.layer);
        let (Makings { base, change, .. }, setup) = (self.makings, self.setup);
        let has_loose_files = written.iter().any(|top| !layer.files.has_folder(top).unwrap_or(false));
        if has_loose_files && !layer.tampering().map_err(io::Error::other)?.created.is_empty() {
            // A part of this build is dropped, and it may be the part that says what the rest depends on.
            return Ok(());
        }
        let dated = self.dated_files(base.root(), dates_of_change)?;
        let provided: BTreeSet<_> = self.spec.provided().collect();
        let folder =
            Bundle::gather(layer, written, |top| !provided.contains(top) && host.mark(top).is_none())?;
        let earlier = self.kept.iter().flat_map(|kept| kept.record.tops.keys());
        let record = OutputsRecord {
            parent: self.kept.as_ref().map(|kept| kept.bundle.name()),
            setup: setup.map(SetupResult::name),
            tops: written.iter().chain(earlier).map(|top| (top.clone(), host.mark(top))).collect(),
            are_whole: layer.is_copy(),
            saw_secrets: !self.runner.grants.secrets().is_empty(),
            origin: Origin::new(self.manifest, |path| self.shows(path) && !change.has(path), dated),
        };
        let bytes = disk_use(&folder.join(View::FILES));
        Bundle::write_record(&folder, &record)?;
        let line = self.line(layer.view().backend).name();
        shelf::hold(&self.runner.project, self.makings.landing, &line, &folder, bytes)
    }

    /// The source that the build saw with another date than the host's, apart from the dates of a rebuild.
    fn dated_files(
        &self,
        root: &Root,
        dates_of_change: &Dates,
    ) -> io::Result<BTreeMap<RelPath, (Entry, Duration)>> {
        let mut dated = BTreeMap::new();
        for (path, &date) in self.spec.dates.iter().filter(|_| self.kept.is_some()) {
            dated.insert(path.clone(), (root.entry(path)?.ok_or(io::ErrorKind::NotFound)?, date));
        }
        for (path, delta) in self.makings.change.files() {
            dated.extend(
                delta.after().zip(dates_of_change.get(path).copied()).map(|seen| (path.clone(), seen)),
            );
        }
        Ok(dated)
    }
}
