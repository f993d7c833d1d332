//! The ledger of a repair or a plan. Plain data.

use schemars::JsonSchema;
use serde::Serialize;

use crate::fence::{Isolation, Tier};
use crate::loops::Ending;
use crate::loops::journal::Round;
use crate::support::error::Error;
use crate::support::text;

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
    /// `--base` as it was given, or else `base_commit`.
    pub base: String,
    /// The id of that commit, or of HEAD. Empty where there is none.
    pub base_commit: String,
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
            rejected: rejected.as_ref().map(text::word).unwrap_or_default(),
        }
    }
}
