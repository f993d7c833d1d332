//! One judging of a sealed change: the rules that need no command, the set-up, then checks and exits in a fresh layer.

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;

use memchr::memmem;

use super::Plan;
use super::propose::failed_step;
use crate::digest::Hasher;
use crate::error::{Context, Error, Result};
use crate::fence::{Job, Program};
use crate::oracle::{self, Bench, CheckRun, Subject, Verdict};
use crate::scratch::{Base, LayerSpec};
use crate::session::{Session, Stage};
use crate::store::Shelf;
use crate::text;
use crate::tree::{Blob, Change, Globs, Manifest, RelPath};

pub(super) const SECRET_IN_CHANGE: &str = "secret_in_change";

pub(crate) fn judge(session: &Session, base: &Base, change: &Change, plan: &Plan) -> Result<Verdict> {
    let all = |stage: &Stage<'_>| {
        plan.checks
            .iter()
            .map(|check| oracle::run_check(check, stage, session.job(Program::Probe, check.timeout)))
            .collect()
    };
    judge_with(session, base, change, plan, all)
}

/// `run` runs the plan's checks, in its own order and as often as it likes.
pub(crate) fn judge_with(
    session: &Session,
    base: &Base,
    change: &Change,
    plan: &Plan,
    run: impl FnMut(&Stage<'_>) -> Result<Vec<CheckRun>>,
) -> Result<Verdict> {
    if let Some(objection) = screen(session, change, &plan.protect)? {
        return Ok(Verdict::objecting(objection));
    }
    let mut checks = Vec::new();
    if !plan.checks.is_empty() {
        let setup = match set_up(session, base, change)? {
            Continue(setup) => setup,
            Break(verdict) => return Ok(verdict),
        };
        checks = session
            .on_stage(&LayerSpec { setup, keep_caches: true, ..session.layer_spec(base, change) }, run)?;
    }
    let subject = Subject { base: base.root(), change, since: &plan.since, checks: &checks };
    let exits = plan.exits.iter().map(|exit| oracle::evaluate(exit, &subject)).collect();
    Ok(Verdict { checks, exits, ..Verdict::default() })
}

/// The rules that make a change red without running anything.
pub(crate) fn screen(session: &Session, change: &Change, protect: &Globs) -> Result<Option<Error>> {
    let leaks = leaks(session, change)?;
    if !leaks.is_empty() {
        let message = format!("the change puts a granted secret in {}", text::some(leaks));
        return Ok(Some(Error::refused(
            SECRET_IN_CHANGE,
            message,
            "read the value from the environment instead; the change was not kept",
        )));
    }
    let protected: Vec<_> = change.paths().filter(|path| protect.matches(path)).collect();
    Ok((!protected.is_empty()).then(|| {
        let message = format!("the change touches protected paths: {}", text::some(protected));
        Error::refused("protected", message, "leave them as they are, or take them out of `protect`")
    }))
}

/// The paths that hold a granted secret which they did not hold before.
pub(super) fn leaks<'c>(session: &Session, change: &'c Change) -> Result<Vec<&'c RelPath>> {
    let holds = |side: Option<Blob>, secret: &[u8]| {
        let (mut window, mut found) = (Vec::new(), false);
        side.map_or(Ok(()), |blob| {
            change.stream(&blob, |chunk| {
                window.drain(..window.len().saturating_sub(secret.len()));
                window.extend_from_slice(chunk);
                found |= memmem::find(&window, secret).is_some();
                Ok(())
            })
        })
        .map(|()| found)
        .context("read the change")
    };
    let mut paths = Vec::new();
    for secret in session.masker.granted() {
        for (path, delta) in change.files() {
            let in_name = delta.old.is_none() && memmem::find(path.bytes(), secret).is_some();
            if in_name || holds(delta.new, secret)? && !holds(delta.old, secret)? {
                paths.push(path);
            }
        }
    }
    Ok(paths)
}

/// Gives the kept result of the `[[setup]]` steps, making it first if need be, or the verdict on one that failed.
fn set_up(session: &Session, base: &Base, change: &Change) -> Result<ControlFlow<Verdict, Option<PathBuf>>> {
    let steps = &session.config.setup;
    if steps.is_empty() {
        return Ok(Continue(None));
    }
    let mut key = Hasher::default();
    key.shape(&(steps, &session.grants, session.options.clean, base.manifest().map(Manifest::digest)));
    for step in steps {
        let inputs = Globs::new(&step.inputs)?;
        for (path, delta) in
            change.files().iter().filter(|(path, _)| inputs.is_empty() || inputs.matches(path))
        {
            key.field(path.bytes()).shape(&delta.after());
        }
    }
    let (key, shelf) = (key.finish().short(), session.project.store.shelf(Shelf::Setups)?);
    session.on_stage(&LayerSpec { keep_caches: true, ..session.layer_spec(base, change) }, |stage| {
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
                ..session.job(Program::Shell(step.run.clone()), step.timeout)
            };
            if let Some(verdict) =
                failed_step("setup", stage, stage.run("setup", job)?, &RelPath::ROOT, true)?
            {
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
