//! The journal's records. Pure. Other programs write this format too, so a reader asks for as few fields as it can.

use std::ops::Not;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::loops::decision::{Ending, LoopLimits};
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};

/// With a line feed on either side, a record is one atomic write.
pub(super) const RECORD_LIMIT: usize = 4094;
/// The `by` of a record that came from inside the fence.
pub(super) const RUNNER: &str = "runner";

/// One line of a journal, without the times that are stamped on it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Event {
    /// A driver has taken the journal.
    Start(Box<Start>),
    /// A resume has changed the budget.
    Extended {
        limits: LoopLimits,
    },
    /// The operator has seen a wall, and goes on.
    Unblocked {
        limits: LoopLimits,
    },
    /// A cascade moves on to its next tier.
    Tier,
    /// Whether the reproduction failed on the base.
    RedGate {
        result: String,
    },
    /// A plan's acceptance criteria have been tried.
    Goal {
        green: bool,
    },

    /// A campaign starts its runner.
    Iter {
        i: Option<u64>,
    },
    IterEnd {
        i: Option<u64>,
        exit: Option<i32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        tokens: Option<u64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        refused_hosts: Vec<String>,
    },
    /// What one run of a repair's fixer has used.
    Usage {
        tokens: u64,
    },
    RateLimited {
        i: u64,
    },
    Wait {
        pass: u64,
        why: Option<String>,
    },

    /// A candidate is on disk, and not yet judged.
    Sealed {
        digest: Digest,
    },
    Baseline(Box<Round>),
    Kept(Box<Round>),
    Dropped(Box<Round>),
    /// The work has moved onto a project that changed under it.
    Rebased {
        digest: Digest,
    },
    Landed {
        digest: Digest,
    },

    Progress(Observation),
    /// A dead end.
    Floor(Observation),
    Attempt(Observation),
    Note(Observation),
    Reopen(Observation),
    /// The operator asks the driver to stop.
    Stop {
        why: Option<String>,
    },

    Done {
        i: Option<u64>,
    },
    Stalled {
        after: Option<u64>,
    },
    Budget {
        passes: Option<u64>,
        limit: Option<Ending>,
    },
    Stopped {
        #[serde(rename = "final", skip_serializing_if = "Option::is_none")]
        result: Option<String>,
        why: Option<String>,
    },
    /// Any other ending.
    End {
        #[serde(rename = "final")]
        result: Option<String>,
        why: Option<String>,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Start {
    #[serde(flatten, skip_deserializing)]
    pub campaign: Option<CampaignStart>,
    pub pid: Option<u64>,
    pub version: Option<u32>,
    pub id: Option<String>,
    pub scratch: Option<String>,
    pub limits: Option<LoopLimits>,
}

/// How a campaign was started, for whoever reads its journal.
#[derive(Debug, Serialize)]
pub(crate) struct CampaignStart {
    pub check: String,
    pub gate: String,
    pub runner: String,
    pub model: String,
    pub prompt: String,
}

/// What we read of a record that the runner or the operator has appended.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Observation {
    #[serde(deserialize_with = "as_text")]
    pub subject: Option<String>,
    #[serde(deserialize_with = "as_text")]
    pub key: Option<String>,
    #[serde(deserialize_with = "as_text")]
    pub why: Option<String>,
    #[serde(deserialize_with = "as_text")]
    pub note: Option<String>,
    #[serde(deserialize_with = "as_text")]
    by: Option<String>,
}

/// Any value as one line of text, so that the key `7` is the key `"7"`, and a key is reopened as the prompt shows it.
fn as_text<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Value>::deserialize(input)?.map(|value| match value {
        Value::String(text) if text.contains(char::is_control) => text.replace(char::is_control, " "),
        Value::String(text) => text,
        other => other.to_string(),
    }))
}

impl Observation {
    pub fn is_the_runners(&self) -> bool {
        self.by.as_deref() == Some(RUNNER)
    }

    /// Its words, under either name.
    pub fn said(&self) -> &str {
        self.note.as_deref().or(self.why.as_deref()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum RoundKind {
    Baseline,
    Kept,
    #[default]
    Dropped,
}

/// One judged attempt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Round {
    /// On disk this is the kind of its event.
    #[serde(skip)]
    pub kind: RoundKind,
    /// It passed the keep check.
    pub passed: bool,
    /// A command check ran.
    #[serde(skip_serializing_if = "Not::not")]
    pub checked: bool,
    /// It is green on the goal too.
    #[serde(skip_serializing_if = "Not::not")]
    pub goal: bool,
    pub exit_code: i32,
    pub duration_s: f64,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub phase: String,
    #[serde(skip_serializing_if = "Not::not")]
    pub flaky: bool,
    /// The exit code of each repeat, and whether it passed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<(i32, bool)>,
    pub candidate: u32,
    /// Why it was turned away, if not by a visible check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Rejection>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub why: String,
    /// Why no further round may follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wall: Option<String>,
    /// The work from here on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_edits: Vec<String>,
    /// The plan's step that it finishes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
}

/// Why a candidate was turned away, if not by a visible check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Rejection {
    FixerFailed,
    EditFailed,
    NoChange,
    SeenBefore,
    Authority,
    Protected,
    Secret,
    TestTamper,
    Flaky,
    Holdout,
    Judge,
    /// Any other rule of the oracle.
    #[serde(other)]
    Objection,
}

impl Round {
    /// Whether the holdout or the judge turned a green down.
    pub fn is_overruled(&self) -> bool {
        matches!(self.rejected, Some(Rejection::Holdout | Rejection::Judge))
    }
}

impl From<Round> for Event {
    fn from(round: Round) -> Self {
        match round.kind {
            RoundKind::Baseline => Self::Baseline(round.into()),
            RoundKind::Kept => Self::Kept(round.into()),
            RoundKind::Dropped => Self::Dropped(round.into()),
        }
    }
}

/// The kind of a record that starts with it, as ours and grind's do; otherwise empty.
fn leading_kind(line: &[u8]) -> &[u8] {
    let rest = line.strip_prefix(br#"{"kind":""#).unwrap_or_default();
    rest.split(|&byte| byte == b'"').next().unwrap_or_default()
}

impl Event {
    pub fn record(&self) -> Result<Value> {
        serde_json::to_value(self).context("write a record")
    }

    /// Whether the runner may append it.
    pub(super) fn is_claim(&self) -> bool {
        matches!(
            self,
            Self::Progress(_) | Self::Floor(_) | Self::Attempt(_) | Self::Note(_) | Self::Reopen(_)
        )
    }

    /// `None` for a torn line, and for a kind that this release does not know.
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_str(str::from_utf8(line).ok()?).ok()
    }

    /// Whether it is of a kind that `status` has no use for.
    pub(super) fn is_beneath_status(line: &[u8]) -> bool {
        matches!(leading_kind(line), b"iter_end" | b"attempt" | b"note" | b"wait" | b"sealed" | b"landed")
    }

    /// A quicker `parse` for `status`, which has no use for the fields of a round.
    pub(super) fn skim(line: &[u8]) -> Option<Self> {
        let is_whole = || serde_json::from_slice::<IgnoredAny>(line).is_ok();
        match leading_kind(line) {
            b"kept" => is_whole().then(|| Self::Kept(Box::default())),
            b"dropped" => is_whole().then(|| Self::Dropped(Box::default())),
            _ => Self::parse(line),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_released_drivers_records_are_written_back_byte_for_byte() {
        let journals = [
            include_str!("../../../tests/stored/v1/files/campaign.jsonl"),
            include_str!("../../../tests/stored/v1/files/ledger/journal.jsonl"),
        ];
        // A claim is never written from an event, and what a campaign was started with is never read.
        let lines = journals.iter().flat_map(|text| text.lines()).filter(|line| !line.contains("\"runner\""));
        let mut count = 0;
        for line in lines {
            let mut written = Event::parse(line.as_bytes()).unwrap().record().unwrap();
            let original: Value = serde_json::from_str(line).unwrap();
            (written["spent_ms"], written["ts"]) = (original["spent_ms"].clone(), original["ts"].clone());
            assert_eq!(written.to_string(), line);
            count += 1;
        }
        assert_eq!(count, 16);
    }
}
