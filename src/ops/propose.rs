//! From a proposal to a sealed change: edits in memory, or a command in a layer, then the `[[prepare]]` steps.

use super::Report;
use crate::fence::{Input, Job, Program};
use crate::oracle::{self, CheckResult, CheckRun, Ran, Verdict};
use crate::project::config::Check;
use crate::proposal::{self, EditResult, Format, Proposal, Status};
use crate::scratch::{Base, Runner, Sealed, Stage};
use crate::support::error::{Context, Error, Result};
use crate::support::text;
use crate::tree::{Change, Globs, RelPath};

pub(crate) enum Source<'a> {
    Edits(&'a [u8], Option<Format>),
    Command(Program, Input),
}

pub(crate) struct Proposed {
    /// After a failure, as far as the work got.
    pub change: Change,
    pub failure: Option<Verdict>,
}

pub(super) fn propose(
    runner: &Runner,
    base: &Base,
    earlier: &Change,
    source: &Source<'_>,
    report: &mut Report,
) -> Result<Proposed> {
    match source {
        Source::Edits(bytes, format) => {
            let (proposed, results) = edits(runner, earlier, bytes, *format)?;
            report.edited(results);
            Ok(proposed)
        }
        Source::Command(program, input) => {
            let job = Job {
                cwd: runner.project.cwd.clone(),
                input: input.clone(),
                ..runner.job(program.clone(), None)
            };
            runner.on_stage(&runner.layer_spec(base, earlier), |stage| {
                let ran = oracle::run_watched(stage, "proposal", &job, &mut |_, bytes| {
                    runner.control.observer.output(bytes);
                    Ok(())
                })?;
                Ok(Proposed {
                    failure: failed_step("proposal", stage, ran, &job.cwd, false)?,
                    change: seal(stage)?,
                })
            })
        }
    }
}

pub(crate) fn edits(
    runner: &Runner,
    earlier: &Change,
    bytes: &[u8],
    format: Option<Format>,
) -> Result<(Proposed, Vec<EditResult>)> {
    let proposal = Proposal::read(bytes, format)?;
    // A failed edit quotes its file, so an edit may not reach what commands cannot.
    let mut ignores = runner.project.ignores.clone();
    ignores.outputs.extend(runner.hidden());
    let base = Base::unwalked(runner.project.root.clone(), ignores);
    let mut applied =
        proposal::apply(&proposal.edits()?, &base.rules, earlier, &runner.project.store.packs())?;
    applied.warnings.into_iter().for_each(|warning| runner.control.warn(warning));
    let mut failed = Vec::new();
    for result in applied.results.iter_mut().filter(|result| result.status != Status::Applied) {
        result.detail = runner.masker.text(&result.detail);
        failed.push(text::visible(&result.path));
    }
    let failure = applied.change.is_none().then(|| {
        let message = format!(
            "{} did not apply, so none was made: {}",
            text::count(failed.len(), "edit"),
            text::some(failed)
        );
        Verdict::objecting(Error::refused(
            "edit_failed",
            message,
            "correct those edits, and send the whole proposal again",
        ))
    });
    Ok((Proposed { change: applied.change.unwrap_or_else(|| earlier.clone()), failure }, applied.results))
}

/// Seals what a command left in the layer, and says what was dropped.
pub(crate) fn seal(stage: &Stage<'_>) -> Result<Change> {
    let Sealed { change, dropped } = stage.layer.seal(None)?;
    if !dropped.is_empty() {
        stage
            .runner
            .control
            .warn(format!("writes that are ignored or cannot land were dropped: {}", text::some(dropped)));
    }
    Ok(change)
}

/// The verdict on a command that is no check, if it failed. With `fetches`, a network failure is a fault.
pub(super) fn failed_step(
    name: &str,
    stage: &Stage<'_>,
    ran: Ran,
    cwd: &RelPath,
    fetches: bool,
) -> Result<Option<Verdict>> {
    let offline = fetches
        && ran.outcome.end.code() != 0
        && oracle::suggests_network_failure(
            ran.log.sample().context("read the log")?,
            &ran.outcome.isolation,
        );
    let mut run = CheckRun::read(&Check::new(name, "", cwd), stage, ran, None)?;
    if offline && run.result == CheckResult::Red {
        (run.result, run.cause) = (CheckResult::Failed, Some("it could not reach the network".into()));
    }
    Ok((!run.is_green()).then(|| Verdict { steps: vec![run], ..Verdict::default() }))
}

/// Runs each `[[prepare]]` whose inputs the change touches, and adds its declared writes.
pub(crate) fn prepare(runner: &Runner, base: &Base, change: Change) -> Result<Proposed> {
    let mut proposed = Proposed { change, failure: None };
    for step in &runner.project.config.prepare {
        let (inputs, writes, change) =
            (Globs::new(&step.inputs)?, Globs::new(&step.writes)?, &proposed.change);
        if proposed.failure.is_some() || !change.paths().any(|path| inputs.is_empty() || inputs.matches(path))
        {
            continue;
        }
        let job = Job {
            allow_hosts: step.allow_hosts.clone(),
            ..runner.job(Program::Shell(step.run.clone()), step.timeout)
        };
        proposed = runner.on_stage(&runner.layer_spec(base, change), |stage| {
            let ran = oracle::run_watched(stage, "prepare", &job, &mut |_, _| Ok(()))?;
            if let failure @ Some(_) = failed_step("prepare", stage, ran, &job.cwd, true)? {
                return Ok(Proposed { change: change.clone(), failure });
            }
            let Sealed { change, dropped } = stage.layer.seal(Some(&writes))?;
            if !dropped.is_empty() {
                runner.control.warn(format!(
                    "[[prepare]] wrote what its `writes` does not declare, which was dropped: {}",
                    text::some(dropped)
                ));
            }
            Ok(Proposed { change, failure: None })
        })?;
    }
    Ok(proposed)
}
