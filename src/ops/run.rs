//! `run`: one command in a scratch view. It makes no green.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::comments::Comments;
use super::visit::Visit;
use super::{ChangeReport, Keep, SCHEMA, Slot};
use crate::fence::{End, Isolation, Job, Sink, Stream, View};
use crate::ops::switch;
use crate::oracle::{self, Evidence};
use crate::project::policy::Terms;
use crate::scratch::{Runner, Stage, Tampering};
use crate::support::error::{Context, Error, Result};
use crate::support::{text, units};
use crate::tree::Change;

/// How much of the end of the output is searched for hints.
const RECENT: usize = 16 << 10;

/// What `sandbox run --json` prints.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub(crate) struct RunReport {
    pub schema: u32,
    /// Whether the command exited with 0. That is no green.
    pub passed: bool,
    pub exit_code: i32,
    pub duration_s: f64,
    /// The limit that ended it.
    pub limit: Option<&'static str>,
    pub output_tail: String,
    pub full_log: Option<String>,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// What it did to the source, which was dropped unless `scratch` is set.
    pub change: Option<ChangeReport>,
    /// Every path that it wrote in the project, to no effect.
    pub dropped: Vec<String>,
    pub scratch: Option<String>,
    pub isolation: Option<Isolation>,
    pub hints: Vec<String>,
    pub warnings: Vec<String>,
    pub error: Option<Error>,
    #[serde(skip)]
    pub end: Option<End>,
}

/// Where a command runs, and what becomes of its writes.
#[derive(Clone, Copy)]
pub(crate) enum Venue<'a> {
    /// They are dropped.
    Throwaway,
    Scratch {
        name: &'a str,
        pin: bool,
        /// The branch or commit that a new one starts from.
        from: Option<&'a str>,
    },
}

/// With `log`, the output is kept there and the report is a full one.
pub(crate) fn run(
    runner: &Runner,
    job: &Job,
    venue: Venue<'_>,
    log: Option<PathBuf>,
    sink: &mut Sink<'_>,
) -> Result<RunReport> {
    let report = match venue {
        Venue::Throwaway => {
            runner.on_stage(&runner.layer_spec(&runner.glance(), &Change::default()), |stage| {
                let mut report = execute(stage, job, log.clone(), sink)?;
                let Tampering { rewritten, created, other } = stage.layer.tampering()?;
                report.dropped =
                    [rewritten, created, other].into_iter().flatten().map(String::from).collect();
                if log.is_some() {
                    report.change = Some(ChangeReport::of(&stage.layer.seal(None)?.change));
                }
                Ok(report)
            })?
        }
        Venue::Scratch { name, pin, from } => {
            let mut slot = Slot::open_beside(runner, Keep::Named(name), Terms::default())?;
            slot.start_from(from)?;
            let (blind, what) = (oracle::blinded_by(runner, slot.terms.holdout.as_ref()), command_name(job));
            // They still wait for the agent afterwards.
            let (comments, mut job) = (Comments::of(&runner.project, name)?.hand_over()?, job.clone());
            let _room = Comments::show_to(&mut job, &runner.project.store, comments.as_deref())?;
            let report = Visit::new(&blind, &what, pin)
                .pay(&mut slot, |stage| execute(stage, &job, log.clone(), sink))?
                .result?;
            slot.hosts()
                .zip(report.isolation.as_ref())
                .inspect(|(book, isolation)| book.note(&isolation.hosts()));
            if !runner.control.cancel.raised() {
                switch::notice(&mut slot).unwrap_or_else(|error| runner.control.warn(error.message));
            }
            RunReport { change: Some(ChangeReport::of(&slot.change())), scratch: Some(name.into()), ..report }
        }
    };
    Ok(RunReport { warnings: runner.warnings(), ..report })
}

/// How a command's checkpoint is named.
pub(super) fn command_name(job: &Job) -> String {
    format!("$ {}", job.program.line())
}

pub(super) fn execute(
    stage: &Stage<'_, impl AsRef<View>>,
    job: &Job,
    log: Option<PathBuf>,
    sink: &mut Sink<'_>,
) -> Result<RunReport> {
    let mut report = RunReport { schema: SCHEMA, ..RunReport::default() };
    let mut recent = Vec::new();
    let mut pass_on = |stream: Stream, bytes: &[u8]| {
        recent.drain(..recent.len().saturating_sub(RECENT));
        recent.extend_from_slice(bytes);
        sink(stream, bytes)
    };
    let outcome = match log {
        None => stage.stream(job, &mut pass_on)?,
        Some(path) => {
            let ran = oracle::run_logged(stage, path, job, &mut pass_on)?;
            report.output_tail = ran.log.tail(4000).context("read the log")?;
            report.full_log = Some(ran.log.path().to_string_lossy().into_owned());
            if ran.outcome.end != End::Exited(0) {
                report.evidence = Evidence::from_output(ran.log.sample().context("read the log")?, &ran.top);
            }
            ran.outcome
        }
    };
    if outcome.end != End::Exited(0) {
        if let End::NotStarted(_) = outcome.end {
            recent = format!("{}: not found", text::head(&job.program.line(), 500)).into_bytes();
        }
        report.hints = oracle::hints_after(stage, &String::from_utf8_lossy(&recent), &outcome, &job.cwd);
    }
    (report.passed, report.exit_code) = (outcome.end == End::Exited(0), outcome.end.code());
    (report.duration_s, report.limit) = (units::seconds(outcome.duration), outcome.end.limit());
    Ok(RunReport { end: Some(outcome.end), isolation: Some(outcome.isolation), ..report })
}
