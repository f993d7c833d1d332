//! `run`: one command in a scratch view. It makes no green.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::{ChangeReport, Keep, SCHEMA, Slot};
use crate::commit;
use crate::fence::{End, Isolation, Job, Outcome, Sink, Stream};
use crate::oracle::{self, Evidence};
use crate::project::policy::Terms;
use crate::scratch::{Runner, Stage, Tampering};
use crate::support::error::{Context, Error, Result};
use crate::support::{text, units};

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

/// With `log`, the output is kept there and the report is a full one.
pub(crate) fn run(
    runner: &Runner,
    job: &Job,
    scratch: Option<&str>,
    log: Option<PathBuf>,
    sink: &mut Sink<'_>,
) -> Result<RunReport> {
    let mut slot = Slot::open(runner, scratch.map_or(Keep::Nothing, Keep::Named), Terms::default())?;
    let base = if scratch.is_some() { runner.base()? } else { runner.glance() };
    let earlier = slot.earlier(&base)?;
    let mut report = runner.on_stage(&runner.layer_spec(&base, &earlier), |stage| {
        let mut report = RunReport { schema: SCHEMA, ..RunReport::default() };
        let outcome = execute(stage, job, log.clone(), sink, &mut report)?;
        let Tampering { rewritten, created, other } = stage.layer.tampering()?;
        let source = rewritten.into_iter().chain(created).filter(|_| scratch.is_none());
        report.dropped = source.chain(other).map(String::from).collect();
        if scratch.is_some() || log.is_some() {
            let change = stage.layer.seal(None)?.change;
            report.change = Some(ChangeReport::of(&change));
            let mut clashes = if scratch.is_some() {
                base.drift().context("read the project")?
            } else {
                Default::default()
            };
            clashes.retain(|path| change.has(path));
            if !clashes.is_empty() {
                return Err(commit::conflict(&clashes));
            }
            report.scratch = slot.keep(&change, super::Outcome::Unverified, None)?;
        }
        (report.passed, report.exit_code) = (outcome.end == End::Exited(0), outcome.end.code());
        (report.duration_s, report.limit) = (units::seconds(outcome.duration), outcome.end.limit());
        (report.end, report.isolation) = (Some(outcome.end), Some(outcome.isolation));
        Ok(report)
    })?;
    report.warnings = runner.warnings();
    Ok(report)
}

fn execute(
    stage: &Stage<'_>,
    job: &Job,
    log: Option<PathBuf>,
    sink: &mut Sink<'_>,
    report: &mut RunReport,
) -> Result<Outcome> {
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
    Ok(outcome)
}
