//! A layer together with the fence around it: the place where a runner's commands run.

use std::path::PathBuf;

use super::base::Base;
use super::layer::{Layer, Tampering};
use super::runner::Runner;
use super::spec::LayerSpec;
use super::tier_choice::TierChoice;
use crate::fence::{Backend, End, Fence, Finished, Isolation, Job, Program, Sink, Tier, View};
use crate::scratch::overlay;
use crate::support::error::{Context, Error, Result};
use crate::support::parallel::locked;
use crate::support::text;
use crate::tree::{Change, RelPath, list};

/// The layer is a fresh one, or a lasting scratch's view.
pub(crate) struct Stage<'a, L = Layer<'a>> {
    pub runner: &'a Runner,
    pub layer: L,
    pub(super) choice: TierChoice,
}

impl Runner {
    /// The layer for `change` as the flags ask for it.
    pub fn layer_spec<'a>(&self, base: &'a Base, change: &'a Change) -> LayerSpec<'a> {
        // A throwaway layer has no place for other text, so a veiled file is left out.
        let hidden = [self.hidden(), self.veiled.clone()].concat();
        LayerSpec { clean: self.options.clean, hidden, ..LayerSpec::plain(base, change) }
    }

    /// The back end that the next layer on `base` will have, unless it fails.
    pub fn backend(&self, base: &Base) -> Backend {
        locked(&self.choice).for_base(base, &self.options).backend
    }

    /// Builds a fresh layer and does `work` in it. Where the fence cannot be had, both are done again in a lesser way.
    pub fn on_stage<T>(
        &self,
        spec: &LayerSpec<'_>,
        mut work: impl FnMut(&Stage<'_>) -> Result<T>,
    ) -> Result<T> {
        let current = || locked(&self.choice);
        loop {
            self.control.cancel.check()?;
            let choice = current().for_base(spec.base, &self.options);
            let stage = Stage {
                runner: self,
                layer: Layer::build(&self.project.store, choice.backend, spec.clone())?,
                choice,
            };
            match work(&stage) {
                Ok(value) => {
                    stage.layer.close();
                    return Ok(value);
                }
                Err(error) => stage.fall_back(error)?,
            }
        }
    }

    /// The stage for a lasting view.
    pub fn lasting_stage(&self, view: View) -> Stage<'_, View> {
        let choice = TierChoice { backend: view.backend, ..locked(&self.choice).clone() };
        Stage { runner: self, layer: view, choice }
    }

    /// What a command would get, found by building the fence for nothing.
    pub fn probe(&self) -> Result<Isolation> {
        let (job, base, nothing) = (Job::new(Program::Probe), self.glance(), Change::default());
        let names = self.project.root.folder(&RelPath::ROOT).map_err(Into::into).and_then(|top| list(&top));
        let is_copy = self.backend(&base) == Backend::Copy;
        let hidden = names
            .context("read the project")?
            .into_iter()
            .filter(|_| is_copy)
            .map(|(name, _)| RelPath::ROOT.join(name))
            .collect();
        self.on_stage(&LayerSpec { hidden, ..LayerSpec::plain(&base, &nothing) }, |stage| {
            Ok(stage.stream(&job, &mut |_, _| Ok(()))?.isolation)
        })
    }
}

impl Stage<'_> {
    /// How the layer differs from the change that it was built from.
    pub fn tampering(&self) -> Result<Tampering> {
        let found = self.layer.tampering()?;
        if !found.created.is_empty() {
            let created = text::some(&found.created);
            self.runner.control.warn(format!("new files that the checks wrote were dropped: {created}"));
        }
        Ok(found)
    }
}

impl<L: AsRef<View>> Stage<'_, L> {
    /// The project's folder as a command sees it.
    pub fn top(&self) -> PathBuf {
        match self.choice.tier {
            Tier::Namespaces => self.runner.project.root.path().to_owned(),
            _ => self.layer.as_ref().files.clone(),
        }
    }

    /// After a fault of the fence, makes the next stage a lesser one, or gives the fault back.
    pub fn fall_back(&self, fault: Error) -> Result<()> {
        self.choice.after(fault, &self.runner.options).map(|next| *locked(&self.runner.choice) = next)
    }

    pub fn stream(&self, job: &Job, sink: &mut Sink<'_>) -> Result<Finished> {
        let Runner { project, grants, options, control, .. } = self.runner;
        let (host, via) = (&project.host, options.via.as_deref());
        let fence = Fence {
            host,
            grants,
            tier: self.choice.tier,
            via,
            project: project.root.path(),
            state: project.store.top(),
            cancel: &control.cancel,
        };
        let view = self.layer.as_ref();
        let mut outcome = overlay::with_mounts_apart(view, || fence.run(view, job, sink))?;
        if outcome.end == End::Cancelled {
            return Err(Error::stopped());
        }
        outcome.isolation.reason.clone_from(&self.choice.reason);
        Ok(outcome)
    }
}
