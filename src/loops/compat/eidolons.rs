//! What the hooks and scripts of `eidolons sandbox loop` expect: the names of its variables and files, the envelope
//! beside its ledger, and its report of a failure.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::digest::Digest;
use crate::support::{text, units};

pub(in crate::loops) const LEDGER: &str = "loop.json";
pub(in crate::loops) const ENVELOPE: &str = "loop.json.envelope.json";
pub(in crate::loops) const FEEDBACK: &str = "feedback.json";
pub(in crate::loops) const FULL_LOG: &str = "full-log.txt";
pub(in crate::loops) const LAST_OUTPUT: &str = "last-output.txt";
pub(in crate::loops) const LINT_LOG: &str = "lint-log.txt";
pub(in crate::loops) const JUDGE_LOG: &str = "judge-log.txt";
pub(in crate::loops) const DIFF: &str = "candidate.diff";
pub(in crate::loops) const REPORT: &str = "repair-failed-report.md";
pub(in crate::loops) const FILES: [&str; 9] =
    [LEDGER, ENVELOPE, FEEDBACK, FULL_LOG, LAST_OUTPUT, LINT_LOG, JUDGE_LOG, DIFF, REPORT];

/// The tiers of a cascade, from the weakest fixer to the strongest.
pub(in crate::loops) const TIERS: [&str; 3] = ["light", "standard", "deep"];

/// Our name of a hook's variable, and eidolons' name.
pub(in crate::loops) fn both_names(name: &str) -> [String; 2] {
    [format!("SANDBOX_{name}"), format!("EIDOLONS_SANDBOX_{name}")]
}

/// The patterns in one value of `--protect`: the whole, and each word, since eidolons splits it at spaces.
pub(in crate::loops) fn protected_by(value: &str) -> impl Iterator<Item = &str> {
    std::iter::once(value).chain(value.split_whitespace().filter(move |word| *word != value))
}

pub(in crate::loops) fn tier_folder(tier: &str) -> String {
    format!("cascade-{tier}")
}

pub(in crate::loops) fn candidate_diff(number: u32) -> String {
    format!("candidate-{number}.diff")
}

pub(in crate::loops) fn is_candidate_diff(name: &str) -> bool {
    name.trim_matches(|c: char| !c.is_ascii_digit())
        .parse()
        .is_ok_and(|number| candidate_diff(number) == name)
}

/// The envelope of a ledger with these bytes. A loop cannot know its receiver, so eidolons leaves that empty too.
pub(in crate::loops) fn envelope(ledger: &[u8], folder: &Path, now: Duration) -> Value {
    json!({
        "envelope_version": "1.0",
        "performative": "inform",
        "sender": {"eidolon": "eidolons-sandbox", "version": "1.0"},
        "receiver": {"eidolon": "", "version": ""},
        "artifact": {"kind": "loop-ledger", "path": LEDGER},
        "integrity": {"method": "sha256", "value": Digest::of(ledger), "size_bytes": ledger.len()},
        "trace": {"ts": units::timestamp(now), "out_dir": folder.to_string_lossy()},
    })
}

/// `state` names the file that holds the task's state.
pub(in crate::loops) fn failure_report(
    result: &str,
    cause: &str,
    attempts: usize,
    last_output: &str,
    state: &str,
) -> String {
    let indented: String = last_output.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "# Repair failed: {result}\n\n## Cause\n\n{cause}\n\n## Last output\n\n{indented}\n## Hand-off\n\n\
         Give this to a debugger (VIGIL, in eidolons) to find the root cause before any further attempt. After {}, the work \
         is in `{DIFF}`, the whole output in `{FULL_LOG}`, and the state in `{state}`.\n",
        text::count(attempts, "attempt"),
    )
}
