//! What the fixer is told about the last attempt, and the ratchet that notices when it repeats itself.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::loops::round_result::RoundResult;
use crate::oracle::Evidence;
use crate::support::text;
use crate::tree::RelPath;

/// `feedback.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Feedback {
    pub contract_version: String,
    pub attempt: u64,
    pub exit_code: i32,
    pub phase: String,
    pub passed: bool,
    pub flaky: bool,
    #[serde(flatten)]
    pub evidence: Evidence,
    pub full_log: String,
    /// The gap, behind what the ratchet has to say.
    pub output_tail: String,
    /// The log itself, which a new attempt has replaced if this is set.
    #[serde(skip)]
    pub(super) log: Option<PathBuf>,
    /// The gap of the last attempt that was judged.
    #[serde(skip)]
    gap: String,
}

impl Feedback {
    /// After an attempt that ran no check, the earlier evidence still stands.
    pub(super) fn after(&self, attempt: u64, result: &RoundResult, ratchet: &str) -> Self {
        let round = &result.round;
        let mut next = Self {
            contract_version: "1.0".into(),
            attempt,
            exit_code: round.exit_code,
            passed: round.passed,
            flaky: round.flaky,
            ..self.clone()
        };
        if !round.phase.is_empty() {
            next.phase.clone_from(&round.phase);
        }
        let Some(trial) = &result.trial else {
            let earlier = if self.gap.is_empty() { text::tail(&self.output_tail, 12_000) } else { &self.gap };
            return Self { output_tail: format!("{ratchet}{}\n\n{earlier}", round.why), log: None, ..next };
        };
        let shown = trial.verdict.runs().filter(|run| !run.log.as_os_str().is_empty());
        let run = result.failure().filter(|run| !run.log.as_os_str().is_empty()).or(shown.last());
        let evidence = run.map(|run| run.evidence.clone()).unwrap_or_default();
        Self {
            evidence,
            log: run.map(|run| run.log.clone()),
            output_tail: format!("{ratchet}{}", round.why),
            gap: round.why.clone(),
            ..next
        }
    }
}

#[derive(Default)]
pub(super) struct Ratchet {
    edited: BTreeSet<RelPath>,
    reds: Vec<String>,
    repeats: u32,
    /// The last attempt, for quoting.
    quote: String,
}

impl Ratchet {
    /// What to put before the feedback on this round.
    pub fn observe(&mut self, result: &RoundResult) -> String {
        // A round that changed nothing, or ran no check, leaves things as they were.
        let edited = if result.edited.is_empty() { self.edited.clone() } else { result.edited.clone() };
        let reds = result.trial.as_ref().map_or_else(
            || self.reds.clone(),
            |trial| {
                trial
                    .verdict
                    .runs()
                    .filter(|run| !run.is_green())
                    .flat_map(|run| run.evidence.test_name.iter().chain([&run.name]).cloned())
                    .collect()
            },
        );
        let same = !edited.is_empty() && !result.round.passed && edited == self.edited && reds == self.reds;
        (self.repeats, self.edited, self.reds) = (if same { self.repeats + 1 } else { 0 }, edited, reds);
        if !result.edited.is_empty() {
            self.quote = quote(result);
        }
        let notice = format!(
            "RATCHET: this attempt edited the same files and left the same failures: {}. Try another way.\n",
            text::some(&self.edited)
        );
        match self.repeats {
            0 => String::new(),
            1 => notice + "\n",
            _ => format!("{notice}The earlier attempt, which did not work:\n{}\n", self.quote),
        }
    }
}

fn quote(result: &RoundResult) -> String {
    if !result.unapplied.is_empty() {
        return format!(
            "--- a proposal for {} (never applied)\n{}\n",
            text::some(&result.edited),
            text::visible(text::head(&result.unapplied, 2000))
        );
    }
    let mut out = String::new();
    let mark = if result.trial.is_none() { " (never applied)" } else { "" };
    for (change, path) in
        result.change.iter().flat_map(|change| result.edited.iter().take(3).map(move |path| (change, path)))
    {
        let new = change.files().get(path).and_then(|delta| delta.new).filter(|blob| blob.size < 16 << 20);
        let bytes = change.read_side(new).ok().flatten().map(|content| content.bytes).unwrap_or_default();
        let _ = writeln!(
            out,
            "--- {path}{mark}\n{}",
            text::visible(text::head(&String::from_utf8_lossy(&bytes), 2000))
        );
    }
    out
}
