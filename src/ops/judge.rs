//! One judging of a sealed change: the rules that need no command, the set-up, then checks and exits in a fresh layer.

use std::ops::ControlFlow::{Break, Continue};

use memchr::memmem;

use super::Plan;
use super::setup::set_up;
use crate::fence::Program;
use crate::oracle::{self, CheckRun, Subject, Verdict};
use crate::scratch::{Base, LayerSpec, Runner, Stage};
use crate::support::error::{Context, Error, Result};
use crate::support::text;
use crate::tree::{Blob, Change, Globs, RelPath};

pub(super) const SECRET_IN_CHANGE: &str = "secret_in_change";

pub(crate) fn judge(runner: &Runner, base: &Base, change: &Change, plan: &Plan) -> Result<Verdict> {
    let all = |stage: &Stage<'_>| {
        plan.checks
            .iter()
            .map(|check| oracle::run_check(check, stage, runner.job(Program::Probe, check.timeout)))
            .collect()
    };
    judge_with(runner, base, change, plan, all)
}

/// `run` runs the plan's checks, in its own order and as often as it likes.
pub(crate) fn judge_with(
    runner: &Runner,
    base: &Base,
    change: &Change,
    plan: &Plan,
    run: impl FnMut(&Stage<'_>) -> Result<Vec<CheckRun>>,
) -> Result<Verdict> {
    if let Some(objection) = screen(runner, change, &plan.protect)? {
        return Ok(Verdict::objecting(objection));
    }
    let mut checks = Vec::new();
    if !plan.checks.is_empty() {
        let setup = match set_up(runner, base, change)? {
            Continue(setup) => setup,
            Break(verdict) => return Ok(verdict),
        };
        checks = runner
            .on_stage(&LayerSpec { setup, keep_caches: true, ..runner.layer_spec(base, change) }, run)?;
    }
    let subject = Subject { base: base.root(), change, since: &plan.since, checks: &checks };
    let exits = plan.exits.iter().map(|exit| oracle::evaluate(exit, &subject)).collect();
    Ok(Verdict { checks, exits, ..Verdict::default() })
}

/// The rules that make a change red without running anything.
pub(crate) fn screen(runner: &Runner, change: &Change, protect: &Globs) -> Result<Option<Error>> {
    let leaks = leaks(runner, change)?;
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
pub(super) fn leaks<'c>(runner: &Runner, change: &'c Change) -> Result<Vec<&'c RelPath>> {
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
    for secret in runner.masker.granted() {
        for (path, delta) in change.files() {
            let in_name = delta.old.is_none() && memmem::find(path.bytes(), secret).is_some();
            if in_name || holds(delta.new, secret)? && !holds(delta.old, secret)? {
                paths.push(path);
            }
        }
    }
    Ok(paths)
}
