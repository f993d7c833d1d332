//! What a layer for checks starts from: which outputs it shows, and with which dates. It only reads.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use super::dates::{Dates, modified};
use super::elsewhere::target_folder;
use super::kept::KeptOutputs;
use super::objects;
use super::orphans::orphans;
use super::redate::{all_source_new, few_outputs_old, has_link, long_ago, needs_rebuild};
use super::role::{Doubt, OutputRole};
use super::sight::{Sight, is_within};
use crate::fence::Tier;
use crate::scratch::outputs::kept;
use crate::scratch::runs::{RunKey, RunKind};
use crate::scratch::setup::SetupResult;
use crate::scratch::{Base, LayerSpec, Runner, Stage, runs};
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::parallel::locked;
use crate::support::units;
use crate::tree;
use crate::tree::{Change, Manifest, RelPath};

/// A needed folder with more files is taken for a download, and keeps its dates.
const MOST_AGED: usize = 2000;

/// What a layer for checks is to be made of.
#[derive(Clone, Copy)]
pub(crate) struct LayerPlan<'a> {
    pub base: &'a Base,
    /// The part of the change that is in sight.
    pub change: &'a Change,
    /// The whole change, whose landing lets the outputs serve others.
    pub landing: &'a Change,
    pub sight: &'a Sight,
    /// The doubtful ignored paths that it shows. With none given, it shows them all.
    pub needed: Option<&'a BTreeSet<RelPath>>,
    /// Whether it may start from kept outputs.
    pub warm: bool,
    /// Whether what a green builds in it is kept.
    pub keeps: bool,
    /// Names its one command, if it runs no other. Objects that were made with another's flags would look current.
    pub recipe: Option<Digest>,
}

pub(crate) struct WarmStart<'a> {
    pub spec: LayerSpec<'a>,
    /// The host's outputs that are left out, since their source is gone.
    pub orphans: BTreeSet<RelPath>,
    pub(super) runner: &'a Runner,
    pub(super) plan: LayerPlan<'a>,
    pub(super) setup: Option<&'a SetupResult>,
    pub(super) manifest: &'a Manifest,
    /// From the project, which the host's outputs and the kept ones are measured against, to what the layer shows.
    pub(super) from_project: Change,
    pub(super) kept: Option<KeptOutputs>,
    /// The outermost paths of the host that the layer does not show.
    pub(super) out_of_view: BTreeSet<RelPath>,
    /// Before any file of the layer got its date.
    pub(super) moment: Duration,
    tier: Tier,
}

/// The tier that the runner's next layer will have, unless it fails.
pub(crate) fn tier(runner: &Runner) -> Tier {
    locked(&runner.choice).tier
}

impl<'a> WarmStart<'a> {
    pub fn plan(runner: &'a Runner, plan: LayerPlan<'a>, setup: Option<&'a SetupResult>) -> Result<Self> {
        let LayerPlan { base, change, sight, warm, .. } = plan;
        let (manifest, store) = (base.manifest().context("read the project")?, &runner.project.store);
        let from_project = tree::chain([&base.departure(store)?, change], &store.packs())?;
        let mut spec = LayerSpec { keep_caches: true, ..runner.layer_spec(base, change) };
        let mut out_of_view = sight.unseen.clone();
        out_of_view.extend(base.ignored().into_iter().filter(|_| spec.clean));
        let doubt = Doubt::new(&runner.project);
        let is_unwanted = |top: &RelPath| {
            plan.needed.is_some_and(|needed| !needed.contains(top))
                && !sight.dependencies.contains(top)
                && doubt.covers(base.project(), top)
        };
        out_of_view.extend(base.ignored().into_iter().filter(is_unwanted));
        if from_project.files().values().any(has_link) {
            // A link's new target may have the date and the size of its old one.
            let is_bytecode = |top: &&RelPath| OutputRole::of(base.project(), top) == OutputRole::Bytecode;
            out_of_view.extend(manifest.ignored().filter(is_bytecode).cloned());
        }
        out_of_view.retain(|top| !setup.is_some_and(|setup| setup.lies_on(top)));
        spec.unseen = out_of_view.iter().cloned().collect();
        out_of_view.extend(spec.hidden.iter().cloned());
        let (tier, moment, orphans) = (tier(runner), units::now(), BTreeSet::new());
        spec.trusted_until = Some(moment);
        let mut start = Self {
            spec,
            orphans,
            runner,
            plan,
            setup,
            manifest,
            from_project,
            kept: None,
            out_of_view,
            moment,
            tier,
        };

        // Kept outputs may hold what was built from a deleted file, and a rebuild would gain little from them.
        let mut dates = Dates::new();
        if needs_rebuild(&start.from_project) {
            dates = start.plan_a_rebuild().context("read the project")?;
        } else if warm && !start.spec.clean && runs::limit(&runner.project)? > 0 {
            start.kept = start.find_kept().context("read the kept outputs")?;
            dates.extend(start.kept.iter().flat_map(|kept| kept.dates.clone()));
        }
        if start.kept.is_none() && dates.is_empty() {
            dates = start.true_dates();
        }
        // Should one of these be an output after all, a tool that goes by dates builds it again.
        for top in plan.needed.into_iter().flatten() {
            dates.extend(
                long_ago(base.project(), std::slice::from_ref(top), MOST_AGED)
                    .context("read the project")?
                    .unwrap_or_default(),
            );
        }
        let change = &start.from_project;
        let is_replaced =
            |path: &RelPath| change.has(path) || path.folders().any(|folder| change.has(&folder));
        dates.retain(|path, _| !is_replaced(path) && !start.orphans.contains(path));
        // A snapshot's file has the date of the project's where the two are the same, and is new where they are not.
        for path in base.unlike().into_iter().filter(|path| !plan.change.has(path)) {
            let date = match change.files().get(&path) {
                Some(delta) => delta.new.map(|_| moment),
                None => base.project().stat(&path).ok().flatten().map(|stat| modified(&stat)),
            };
            date.map(|date| dates.entry(path).or_insert(date));
        }
        dates.retain(|path, _| start.shows(path));
        start.spec.dates = dates;
        start.spec.lowers =
            start.kept.iter().map(KeptOutputs::lower).chain(setup.map(SetupResult::lower)).collect();
        Ok(start)
    }

    pub(super) fn shows(&self, path: &RelPath) -> bool {
        !is_within(&self.out_of_view, path)
    }

    pub(super) fn line(&self) -> RunKey {
        kept::line(self.runner, self.plan.sight)
    }

    fn find_kept(&self) -> io::Result<Option<KeptOutputs>> {
        if RunKey::of(RunKind::Outputs).folders(&self.runner.project.store).is_empty() {
            return Ok(None);
        }
        let (base, setup) = (self.plan.base, self.setup);
        let ignored = self.manifest.ignored_now(&base.rules)?.into_iter().collect();
        let kept = KeptOutputs::of_line(self.runner, base, &self.line(), &ignored, |path| self.shows(path))?;
        let has_sound_objects = |kept: &KeptOutputs| {
            let changed = kept.changed().chain(self.from_project.paths());
            kept.record
                .facts
                .objects_of
                .is_none_or(|recipe| self.plan.recipe == Some(recipe) && objects::outlast(base, changed))
        };
        Ok(kept.filter(|kept| {
            kept.record.facts.setup == setup.map(SetupResult::name) && has_sound_objects(kept)
        }))
    }

    /// A file that the host has put back with an old date would pass for built, so it gets the date on which it came.
    /// Where very many have come at once, the project was copied with its outputs.
    fn true_dates(&self) -> Dates {
        let root = self.plan.base.project();
        let outputs = self
            .manifest
            .ignored()
            .filter(|top| self.shows(top) && OutputRole::of(root, top) == OutputRole::Output);
        let begun = outputs.filter_map(|top| Some(modified(&root.stat(top).ok()??))).min();
        let dates = Dates::from_iter(
            begun.into_iter().flat_map(|begun| self.manifest.backdated(begun)).take(MOST_AGED + 1),
        );
        if dates.len() > MOST_AGED { Dates::new() } else { dates }
    }

    /// Leaves out the orphans, and gives the dates that make a build start over.
    fn plan_a_rebuild(&mut self) -> io::Result<Dates> {
        let (base, change) = (self.plan.base, &self.from_project);
        let mut outputs = self.manifest.ignored_now(&base.rules)?;
        outputs.retain(|top| self.shows(top) && OutputRole::of(base.project(), top) == OutputRole::Output);
        self.orphans = orphans(base.project(), change, &outputs)?;
        self.spec.unseen.extend(self.orphans.iter().cloned());
        if self.setup.is_some_and(SetupResult::has_outputs) || target_folder(self.runner).is_some() {
            return Ok(all_source_new(self.manifest));
        }
        if outputs.is_empty() {
            return Ok(Dates::new());
        }
        Ok(few_outputs_old(base.project(), self.manifest, &outputs)?
            .unwrap_or_else(|| all_source_new(self.manifest)))
    }

    /// Whether the plan holds for this stage, whose tier is a lesser one if the first has failed.
    pub fn suits(&self, stage: &Stage<'_>) -> bool {
        self.setup.is_none() || stage.choice.tier == self.tier
    }

    /// The dates that the change's files have in a layer where nothing has run yet.
    pub fn dates_of_change(&self, stage: &Stage<'_>) -> Result<Dates> {
        let mut dates = Dates::new();
        for path in self.from_project.paths() {
            let stat = stage.layer.files.stat(path).context("read the scratch")?;
            dates.extend(stat.map(|stat| (path.clone(), modified(&stat))));
        }
        Ok(dates)
    }
}
