//! Runs the `[[setup]]` steps, once for each base and set of inputs.

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;

use super::command::run_watched;
use super::step::failed_step;
use super::verdict::Verdict;
use crate::fence::{Job, Program};
use crate::project::store::Shelf;
use crate::scratch::{Base, LayerSpec, Runner};
use crate::support::digest::Hasher;
use crate::support::error::{Error, Result};
use crate::support::text;
use crate::tree::{Change, Globs, Manifest, RelPath};

/// Gives the kept result of the `[[setup]]` steps, making it first if need be, or the verdict on one that failed.
pub(super) fn set_up(
    runner: &Runner,
    base: &Base,
    change: &Change,
) -> Result<ControlFlow<Verdict, Option<PathBuf>>> {
    let steps = &runner.project.config.setup;
    if steps.is_empty() {
        return Ok(Continue(None));
    }
    let mut key = Hasher::default();
    key.shape(&(steps, &runner.grants, runner.options.clean, base.manifest().map(Manifest::digest)));
    for step in steps {
        let inputs = Globs::new(&step.inputs)?;
        for (path, delta) in
            change.files().iter().filter(|(path, _)| inputs.is_empty() || inputs.matches(path))
        {
            key.field(path.bytes()).shape(&delta.after());
        }
    }
    let (key, shelf) = (key.finish().short(), runner.project.store.shelf(Shelf::Setups)?);
    runner.on_stage(&LayerSpec { keep_caches: true, ..runner.layer_spec(base, change) }, |stage| {
        // An overlay's result holds only differences, so each back end keeps its own.
        let kept = shelf.join(format!("{key}-{:?}", stage.layer.view().backend));
        if let Ok(folder) = std::fs::File::open(&kept) {
            // Pruning goes by this time.
            let _ = folder.set_modified(std::time::SystemTime::now());
            return Ok(Continue(Some(kept)));
        }
        for step in steps {
            let job = Job {
                allow_hosts: step.allow_hosts.clone(),
                ..runner.job(Program::Shell(step.run.clone()), step.timeout)
            };
            if let Some(verdict) = failed_step(
                "setup",
                stage,
                run_watched(stage, "setup", &job, &mut |_, _| Ok(()))?,
                &RelPath::ROOT,
                true,
            )? {
                return Ok(Break(verdict));
            }
        }
        let rewritten = stage.rewritten()?;
        if !rewritten.is_empty() {
            let message = format!("[[setup]] rewrote source: {}", text::some(rewritten));
            return Ok(Break(Verdict::objecting(Error::refused(
                "source_rewritten",
                message,
                "move that command to [[prepare]]",
            ))));
        }
        stage.layer.keep_setup(&kept).map(|()| Continue(Some(kept)))
    })
}
