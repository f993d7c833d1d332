//! A loop's state, as a fold over its journal. Pure. Bad lines and unknown kinds are passed over.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::decision::{LoopFacts, LoopLimits};
use crate::support::digest::Digest;

/// The `by` of a record that came from inside the fence.
pub(super) const RUNNER: &str = "runner";
const NOTES: usize = 10;

/// The fields that campaigns read, of any kind of record.
#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    i: Option<u64>,
    pid: Option<u64>,
    tokens: Option<u64>,
    #[serde(borrow)]
    by: Option<Text<'a>>,
    #[serde(borrow)]
    subject: Option<Text<'a>>,
    #[serde(borrow)]
    key: Option<Text<'a>>,
    #[serde(borrow)]
    why: Option<Text<'a>>,
    #[serde(borrow)]
    note: Option<Text<'a>>,
}

/// Borrowed even inside an `Option`.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn plain<'t>(text: &'t Option<Text<'_>>) -> &'t str {
    text.as_ref().map_or("", |text| &text.0)
}

/// One judged attempt: a record of the kind `baseline`, `kept` or `dropped`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Round {
    pub kind: String,
    /// It passed the keep check.
    pub passed: bool,
    /// A command check ran.
    pub checked: bool,
    /// It is green on the goal too.
    pub goal: bool,
    pub exit_code: i32,
    pub duration_s: f64,
    pub phase: String,
    pub flaky: bool,
    /// The exit code of each repeat, and whether it passed.
    pub runs: Vec<(i32, bool)>,
    pub candidate: u32,
    /// Why it was turned away, if not by a visible check.
    pub rejected: String,
    pub why: String,
    /// Why no further round may follow.
    pub wall: Option<String>,
    /// The work from here on.
    pub digest: Option<Digest>,
    pub tree: Option<u64>,
    pub failed_edits: Vec<String>,
    /// How many tests each check counted.
    pub counts: BTreeMap<String, u64>,
    /// The plan's step that it finishes.
    pub step: Option<String>,
}

/// The fields of the driver's other records.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Driven {
    limits: Option<LoopLimits>,
    id: Option<String>,
    scratch: Option<String>,
    digest: Option<Digest>,
    spent_ms: Option<u64>,
    result: Option<String>,
    green: bool,
    counts: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct SubjectTally {
    pub attempts: u64,
    pub progress: u64,
    /// Attempts since its last progress or reopening.
    pub fruitless: u64,
    pub last: String,
    pub seen_at: u64,
}

#[derive(Default)]
pub(crate) struct LoopState {
    pub pid: Option<u64>,
    pub started: bool,
    /// The kind of the record that ended the last run.
    pub ended: Option<String>,
    pub iterations: u64,
    pub since_progress: u64,
    /// Each with its reason, and when it came.
    pub floors: BTreeMap<String, (String, u64)>,
    pub stop: Option<String>,
    /// Whether the fields below are kept up; `status` does without them.
    detailed: bool,
    lines: u64,
    /// The subjects of the runner's progress in this iteration, which counts only once its work is kept.
    claims: Vec<String>,
    pub(super) subjects: HashMap<String, SubjectTally>,
    /// The newest, each with its key and whether the runner wrote it.
    pub(super) notes: Vec<(String, String, bool)>,
    pub(super) id: Option<String>,
    pub(super) scratch: Option<String>,
    pub(super) limits: LoopLimits,
    pub(super) spent_ms: u64,
    pub(super) tokens: u64,
    pub(super) work: Option<Digest>,
    /// A candidate that is sealed and not yet judged.
    pub(super) sealed: Option<Digest>,
    pub(super) landed: bool,
    pub(super) red_gate: String,
    pub(super) total_failures: u64,
    /// How often a cascade has moved on.
    pub(super) tier: usize,
    pub(super) run: TierState,
}

/// What starts afresh with each tier of a cascade.
#[derive(Default)]
pub(super) struct TierState {
    pub rounds: Vec<Round>,
    pub goal: bool,
    pub wall: Option<String>,
    pub failures: u64,
    pub failed_edits: BTreeMap<String, u64>,
    pub trees: HashSet<u64>,
    pub counts: BTreeMap<String, u64>,
    pub steps_done: usize,
}

impl LoopState {
    pub(super) fn detailed() -> Self {
        Self { detailed: true, ..Self::default() }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        // About half of a journal is of kinds that `status` has no use for, and `kind` comes first.
        let unused: [&[u8]; 6] =
            [b"iter_end\"", b"attempt\"", b"note\"", b"wait\"", b"sealed\"", b"landed\""];
        if !self.detailed
            && bytes
                .strip_prefix(b"{\"kind\":\"")
                .is_some_and(|rest| unused.iter().any(|kind| rest.starts_with(kind)))
        {
            return;
        }
        let Some(line) =
            str::from_utf8(bytes).ok().and_then(|text| serde_json::from_str::<Line<'_>>(text).ok())
        else {
            return;
        };
        self.lines += 1;
        self.tokens = self
            .tokens
            .saturating_add(line.tokens.filter(|_| matches!(&*line.kind, "usage" | "iter_end")).unwrap_or(0));
        let (key, by_runner) = (plain(&line.key), plain(&line.by) == RUNNER);
        match &*line.kind {
            "start" => (self.pid, self.started, self.ended) = (line.pid, true, None),
            "iter" => {
                self.iterations = line.i.unwrap_or(0).max(self.iterations.saturating_add(1));
                self.since_progress += 1;
                self.claims.clear();
            }
            // A rate limit is no iteration of the runner's making.
            "rate_limited" => self.since_progress = self.since_progress.saturating_sub(1),
            "progress" if by_runner => self.claims.push(plain(&line.subject).into()),
            "progress" => self.progress(plain(&line.subject)),
            "kept" => std::mem::take(&mut self.claims).iter().for_each(|subject| self.progress(subject)),
            "dropped" => self.claims.clear(),
            "floor" if !key.is_empty() => {
                drop(self.floors.insert(key.into(), (plain(&line.why).into(), self.lines)))
            }
            "reopen" => drop(self.floors.remove(key)),
            "stop" => self.stop = Some(plain(&line.why).into()),
            "stopped" => (self.stop, self.ended) = (None, Some("stopped".into())),
            "done" | "stalled" | "budget" | "end" => self.ended = Some(line.kind.to_string()),
            _ => {}
        }
        if self.detailed {
            self.feed_memory(&line);
            self.feed_driven(&line.kind, bytes);
        }
    }

    fn progress(&mut self, subject: &str) {
        self.since_progress = 0;
        if self.detailed && !subject.is_empty() {
            let subject = self.subjects.entry(subject.into()).or_default();
            (subject.progress, subject.fruitless) = (subject.progress + 1, 0);
        }
    }

    /// What the prompt shows.
    fn feed_memory(&mut self, line: &Line<'_>) {
        if line.kind == "note" {
            self.notes.push((plain(&line.key).into(), plain(&line.note).into(), plain(&line.by) == RUNNER));
            self.notes.drain(..self.notes.len().saturating_sub(NOTES));
        }
        if !plain(&line.subject).is_empty() && super::claim::KINDS.contains(&&*line.kind) {
            let subject = self.subjects.entry(plain(&line.subject).into()).or_default();
            match &*line.kind {
                "attempt" => {
                    (subject.attempts, subject.fruitless) = (subject.attempts + 1, subject.fruitless + 1)
                }
                "reopen" => subject.fruitless = 0,
                _ => {}
            }
            let said =
                [plain(&line.note), plain(&line.why), &line.kind].into_iter().find(|text| !text.is_empty());
            (subject.last, subject.seen_at) =
                (crate::support::text::head(said.unwrap_or_default(), 120).into(), self.lines);
        }
    }

    fn feed_driven(&mut self, kind: &str, bytes: &[u8]) {
        if super::claim::KINDS.contains(&kind) {
            return;
        }
        let Ok(record) = serde_json::from_slice::<Driven>(bytes) else { return };
        self.spent_ms = record.spent_ms.unwrap_or(self.spent_ms);
        self.limits = record.limits.unwrap_or(self.limits);
        self.run.counts.extend(record.counts);
        match kind {
            "start" => {
                self.id = record.id.or(self.id.take());
                self.scratch = record.scratch.or(self.scratch.take());
            }
            "sealed" => self.sealed = record.digest,
            "rebased" => self.work = record.digest,
            "landed" => (self.work, self.landed) = (None, true),
            "red_gate" => self.red_gate = record.result.unwrap_or_default(),
            "goal" => self.run.goal = record.green,
            // The operator has seen the wall, and goes on.
            "unblocked" => (self.run.wall, self.run.failed_edits) = (None, BTreeMap::new()),
            "tier" => (self.tier, self.run, self.work) = (self.tier + 1, TierState::default(), None),
            "baseline" | "kept" | "dropped" => {
                serde_json::from_slice(bytes).into_iter().for_each(|round| self.feed_round(round))
            }
            _ => {}
        }
    }

    fn feed_round(&mut self, round: Round) {
        let run = &mut self.run;
        (self.sealed, self.work) = (None, round.digest.or(self.work));
        (run.goal, run.wall) = (round.goal, round.wall.clone());
        if !round.passed {
            run.failures += 1;
            self.total_failures += 1;
        } else if round.checked {
            run.failures = 0;
        }
        round.failed_edits.iter().for_each(|path| *run.failed_edits.entry(path.clone()).or_default() += 1);
        run.trees.extend(round.tree);
        run.steps_done += usize::from(round.step.is_some());
        run.rounds.push(round);
    }

    /// What the journal says; the caller adds what it does not.
    pub(super) fn facts(&self) -> LoopFacts {
        LoopFacts {
            stop_requested: self.stop.is_some(),
            goal_green: self.run.goal,
            at_wall: self.run.wall.is_some(),
            failures_in_a_row: self.run.failures,
            most_failed_edits: self.run.failed_edits.values().copied().max().unwrap_or(0),
            time_ms: self.spent_ms,
            attempts: self.run.rounds.len() as u64,
            tokens: self.tokens,
            gate_open: Some(true),
            since_progress: self.since_progress,
            has_fixer: true,
        }
    }
}
