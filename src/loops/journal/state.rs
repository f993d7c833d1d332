//! A loop's state, as a fold over its journal. Pure. Bad lines and unknown kinds are passed over.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

use super::event::{Event, Observation, Round, RoundKind, Start};
use super::memory::Memory;
use crate::loops::decision::{LoopFacts, LoopLimits};
use crate::support::digest::Digest;
use crate::support::text;

#[derive(Default)]
pub(crate) struct LoopState {
    pub pid: Option<u64>,
    pub started: bool,
    /// The kind of the record that ended the last run.
    pub ended: Option<&'static str>,
    pub iterations: u64,
    pub since_progress: u64,
    pub memory: Memory,
    pub stop: Option<String>,
    /// The lines that were passed over.
    unread: usize,
    /// Whether the fields below are kept up; `status` does without them.
    detailed: bool,
    /// The runner's progress in this iteration, which counts only once its work is kept.
    claims: Vec<Observation>,
    pub id: Option<String>,
    pub scratch: Option<String>,
    pub limits: LoopLimits,
    pub spent_ms: u64,
    pub tokens: u64,
    pub work: Option<Digest>,
    /// A candidate that is sealed and not yet judged.
    pub sealed: Option<Digest>,
    pub landed: bool,
    pub red_gate: String,
    pub total_failures: u64,
    /// How often a cascade has moved on.
    pub tier: usize,
    pub run: TierState,
}

/// What starts afresh with each tier of a cascade.
#[derive(Default)]
pub(crate) struct TierState {
    pub rounds: Vec<Round>,
    pub goal: bool,
    pub wall: Option<String>,
    pub failures: u64,
    pub failed_edits: BTreeMap<String, u64>,
    pub trees: HashSet<u64>,
    pub steps_done: usize,
}

/// The driver stamps each of its records with the time that it has spent.
#[derive(Deserialize)]
struct Spent {
    spent_ms: u64,
}

impl LoopState {
    pub(in crate::loops) fn detailed() -> Self {
        Self { detailed: true, ..Self::default() }
    }

    pub fn warning(&self) -> Option<String> {
        let (lines, why) =
            (text::count(self.unread, "line"), "cut short, or no JSON object of a known `kind`");
        (self.unread > 0).then(|| format!("passed over {lines} of the journal: {why}"))
    }

    pub fn feed(&mut self, line: &[u8]) {
        if !self.detailed && Event::is_beneath_status(line) {
            return;
        }
        let Some(event) = (if self.detailed { Event::parse(line) } else { Event::skim(line) }) else {
            self.unread += usize::from(!line.trim_ascii().is_empty());
            return;
        };
        if self.detailed
            && !event.is_claim()
            && let Ok(Spent { spent_ms }) = serde_json::from_slice(line)
        {
            self.spent_ms = spent_ms;
        }
        self.apply(event);
    }

    pub(in crate::loops) fn apply(&mut self, event: Event) {
        match event {
            Event::Start(start) => self.start(*start),
            Event::Extended { limits } => self.limits = limits,
            Event::Unblocked { limits } => {
                (self.limits, self.run.wall, self.run.failed_edits) = (limits, None, BTreeMap::new())
            }
            Event::Tier => (self.tier, self.run, self.work) = (self.tier + 1, TierState::default(), None),
            Event::RedGate { result } => self.red_gate = result,
            Event::Goal { green } => self.run.goal = green,
            Event::Iter { i } => {
                self.iterations = i.unwrap_or(0).max(self.iterations.saturating_add(1));
                self.since_progress += 1;
                self.claims.clear();
            }
            Event::IterEnd { tokens: Some(tokens), .. } | Event::Usage { tokens } => {
                self.tokens = self.tokens.saturating_add(tokens)
            }
            Event::IterEnd { .. } | Event::Wait { .. } => {}
            // A rate limit is no iteration of the runner's making.
            Event::RateLimited { .. } => self.since_progress = self.since_progress.saturating_sub(1),
            Event::Sealed { digest } => self.sealed = Some(digest),
            Event::Baseline(round) => self.round(RoundKind::Baseline, *round),
            Event::Kept(round) => self.round(RoundKind::Kept, *round),
            Event::Dropped(round) => self.round(RoundKind::Dropped, *round),
            Event::Rebased { digest } => self.work = Some(digest),
            Event::Landed { .. } => (self.work, self.landed) = (None, true),
            Event::Progress(seen) if seen.is_the_runners() => self.claims.push(seen),
            Event::Progress(seen) => self.progress(&seen),
            Event::Floor(seen) => self.memory.floor(seen),
            Event::Attempt(seen) => self.memory.attempt(&seen),
            Event::Note(seen) => self.memory.note(seen),
            Event::Reopen(seen) => self.memory.reopen(&seen),
            Event::Stop { why } => self.stop = Some(why.unwrap_or_default()),
            Event::Done { .. } => self.ended = Some("done"),
            Event::Stalled { .. } => self.ended = Some("stalled"),
            Event::Budget { .. } => self.ended = Some("budget"),
            Event::Stopped { .. } => (self.stop, self.ended) = (None, Some("stopped")),
            Event::End { .. } => self.ended = Some("end"),
        }
    }

    fn start(&mut self, start: Start) {
        (self.pid, self.started, self.ended) = (start.pid, true, None);
        self.id = start.id.or(self.id.take());
        self.scratch = start.scratch.or(self.scratch.take());
        self.limits = start.limits.unwrap_or(self.limits);
    }

    fn progress(&mut self, seen: &Observation) {
        self.since_progress = 0;
        self.memory.progress(seen);
    }

    fn round(&mut self, kind: RoundKind, round: Round) {
        let claims = std::mem::take(&mut self.claims);
        if kind == RoundKind::Kept {
            claims.iter().for_each(|seen| self.progress(seen));
        }
        if !self.detailed {
            return;
        }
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
        run.rounds.push(Round { kind, ..round });
    }

    /// What the journal says; the caller adds what it does not.
    pub(in crate::loops) fn facts(&self) -> LoopFacts {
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
