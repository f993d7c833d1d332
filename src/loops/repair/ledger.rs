//! The ledger of a repair or a plan, and the files beside it.

use std::fs;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::feedback::Feedback;
use crate::fence::{Isolation, Tier};
use crate::loops::Ending;
use crate::loops::journal::Round;
use crate::loops::out_folder::OutFolder;
use crate::loops::taskstate::TASK_STATE;
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, Result};
use crate::support::files;

pub(super) const LEDGER: &str = "loop.json";
pub(super) const ENVELOPE: &str = "loop.json.envelope.json";
pub(super) const FEEDBACK: &str = "feedback.json";
pub(super) const FULL_LOG: &str = "full-log.txt";
pub(super) const LAST_OUTPUT: &str = "last-output.txt";
pub(super) const DIFF: &str = "candidate.diff";
pub(super) const REPORT: &str = "repair-failed-report.md";
pub(super) const HANDOFF: &str = "handoff-request.json";

/// `loop.json`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Ledger {
    pub schema: u32,
    /// `passed`, `capped`, `no_fix_hook`, `protected-tests-mutated`, `flaky`, `reward-hacked`,
    /// `vacuous-reproduction`, `judge-rejected`, `escalated`, `budget`, `stopped`, `refused`, `fault` or `conflict`.
    #[serde(rename = "final")]
    pub result: &'static str,
    /// The baseline passed, so nothing was repaired.
    pub already_green: bool,
    pub attempts_run: usize,
    pub max_attempts: u64,
    pub k: u32,
    pub protect: Vec<String>,
    pub tier: Tier,
    pub base: String,
    pub candidate_diff: String,
    pub feedback: String,
    /// The path of the failure report.
    pub vigil_handoff: Option<String>,
    pub out_dir: String,
    /// Whether the change landed.
    pub merged: bool,
    pub scratch: Option<String>,
    pub attempts: Vec<LedgerAttempt>,
    pub passk: PassK,
    pub fanout: u32,
    pub selected_candidate: u32,
    /// Empty, `vacuous` or `verified-red`.
    pub red_gate: String,
    /// Empty, `approved` or `rejected`.
    pub judge: &'static str,
    pub tamper_rejections: usize,
    pub cascade_tier_used: Option<String>,
    /// Why it did not pass.
    pub cause: Option<String>,
    pub isolation: Isolation,
    pub warnings: Vec<String>,
    pub error: Option<Error>,
    #[serde(skip)]
    pub ending: Ending,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct LedgerAttempt {
    attempt: usize,
    passed: bool,
    exit_code: i32,
    duration_s: f64,
    phase: String,
    flaky: bool,
    pub(super) passk_runs: Vec<PassKRun>,
    candidate: u32,
    /// Why it was turned away, if not by a visible check.
    rejected: String,
}

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct PassKRun {
    run: usize,
    passed: bool,
    exit_code: i32,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct PassK {
    pub k: u32,
    pub runs: Vec<PassKRun>,
}

impl LedgerAttempt {
    pub(super) fn of((index, round): (usize, &Round)) -> Self {
        let Round { passed, exit_code, duration_s, phase, flaky, runs, candidate, rejected, .. } =
            round.clone();
        let passk_runs = runs
            .iter()
            .zip(1..)
            .map(|(&(exit_code, passed), run)| PassKRun { run, passed, exit_code })
            .collect();
        Self {
            attempt: index + 1,
            passed,
            exit_code,
            duration_s,
            phase: if phase.is_empty() { "tests".into() } else { phase },
            flaky,
            passk_runs,
            candidate,
            rejected,
        }
    }
}

impl OutFolder {
    /// Removes what an earlier run wrote here, and nothing else.
    pub fn clear(&self) {
        let numbered = |name: &str| {
            name.strip_prefix("candidate-")
                .and_then(|rest| rest.strip_suffix(".diff"))
                .is_some_and(|number| number.parse::<u32>().is_ok())
        };
        for name in files::names(&self.0) {
            if [LEDGER, ENVELOPE, FEEDBACK, FULL_LOG, LAST_OUTPUT, DIFF, REPORT, HANDOFF, TASK_STATE]
                .contains(&&*name)
                || numbered(&name)
            {
                let _ = fs::remove_file(self.0.join(name));
            } else if name.starts_with("cascade-") {
                let _ = fs::remove_file(self.0.join(&name).join(LEDGER))
                    .and_then(|()| fs::remove_dir(self.0.join(&name)));
            }
        }
    }

    pub fn write_feedback(&self, feedback: &mut Feedback) -> Result<()> {
        feedback.full_log = self.path(FULL_LOG);
        match &feedback.log {
            Some(log) => fs::copy(log, &feedback.full_log).map(drop).context("copy the log")?,
            None if !Path::new(&feedback.full_log).exists() => self.write(FULL_LOG, b"")?,
            None => {}
        }
        self.write(LAST_OUTPUT, format!("{}\n", feedback.output_tail).as_bytes())?;
        self.write_json(FEEDBACK, feedback).map(drop)
    }

    pub fn read_feedback(&self) -> Feedback {
        fs::read(self.0.join(FEEDBACK))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    pub fn write_ledger(&self, ledger: &Ledger) -> Result<()> {
        let bytes = self.write_json(LEDGER, ledger)?;
        let envelope = json!({
            "envelope_version": "1.0",
            "performative": "inform",
            "sender": {"eidolon": "eidolons-sandbox"},
            "artifact": {"kind": "loop-ledger", "path": LEDGER},
            "integrity": {"method": "sha256", "value": Digest::of(&bytes), "size_bytes": bytes.len()},
        });
        self.write_json(ENVELOPE, &envelope).map(drop)
    }

    pub fn write_report(&self, ledger: &Ledger, last_output: &str) -> Result<()> {
        let cause = ledger.cause.as_deref().unwrap_or_default();
        let indented: String = last_output.lines().map(|line| format!("    {line}\n")).collect();
        let report = format!(
            "# Repair failed: {}\n\n## Cause\n\n{cause}\n\n## Last output\n\n{indented}\n## Hand-off\n\n\
             Give this to a debugger (VIGIL, in eidolons) to find the root cause before any further attempt. After {}, the work \
             is in `{DIFF}`, the whole output in `{FULL_LOG}`, and the state in `{TASK_STATE}`.\n",
            ledger.result,
            crate::support::text::count(ledger.attempts_run, "attempt"),
        );
        self.write(REPORT, report.as_bytes())
    }
}
