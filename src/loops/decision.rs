//! What to do next. Pure: facts from the journal and the frozen limits go in, and a decision comes out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Failed edits to one file after which a fixer is taken to be lost.
const FAILED_EDITS: u64 = 3;

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LoopLimits {
    pub time_ms: Option<u64>,
    pub attempts: Option<u64>,
    pub tokens: Option<u64>,
    /// `None` for a campaign, which never escalates.
    pub escalate_after: Option<u64>,
    pub stall_after: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LoopFacts {
    pub stop_requested: bool,
    pub goal_green: bool,
    /// The fixer asked for, or did, what it has no authority for.
    pub at_wall: bool,
    pub failures_in_a_row: u64,
    pub most_failed_edits: u64,
    pub time_ms: u64,
    pub attempts: u64,
    pub tokens: u64,
    /// `None` until the gate has been asked.
    pub gate_open: Option<bool>,
    pub since_progress: u64,
    pub has_fixer: bool,
}

/// Why a loop ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Done,
    Stopped,
    Escalated,
    OutOfAttempts,
    OutOfTime,
    OutOfTokens,
    Stalled,
    NoFixer,
    /// An error ended it.
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    /// Another round, after one that was kept.
    Continue,
    /// Another round, with the gap fed back.
    Recover,
    AskGate,
    Wait,
    End(Ending),
}

/// The goal comes before every limit, so the last round's work is always checked.
pub(super) fn decide(facts: &LoopFacts, limits: &LoopLimits) -> Decision {
    let reached = |limit: Option<u64>, value| limit.is_some_and(|limit| value >= limit);
    let lost = facts.at_wall
        || facts.most_failed_edits >= FAILED_EDITS
        || reached(limits.escalate_after, facts.failures_in_a_row);
    let in_order = [
        (facts.stop_requested, Decision::End(Ending::Stopped)),
        (facts.goal_green, Decision::End(Ending::Done)),
        (lost && limits.escalate_after.is_some(), Decision::End(Ending::Escalated)),
        (reached(limits.time_ms, facts.time_ms), Decision::End(Ending::OutOfTime)),
        (reached(limits.tokens, facts.tokens), Decision::End(Ending::OutOfTokens)),
        (reached(limits.attempts, facts.attempts), Decision::End(Ending::OutOfAttempts)),
        (facts.gate_open.is_none(), Decision::AskGate),
        (facts.gate_open == Some(false), Decision::Wait),
        (reached(limits.stall_after, facts.since_progress), Decision::End(Ending::Stalled)),
        (!facts.has_fixer, Decision::End(Ending::NoFixer)),
        (facts.failures_in_a_row > 0, Decision::Recover),
    ];
    in_order.into_iter().find(|(applies, _)| *applies).map_or(Decision::Continue, |(_, decision)| decision)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loops::journal::{Event, LoopState, Round, RoundKind};

    /// Plays random rounds into a journal's state, as a driver would.
    #[test]
    fn a_loop_always_ends_within_its_budget_and_never_green_without_a_green() {
        let mut endings = Vec::new();
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut maybe = |most: u64| random.bool().then(|| random.u64(1..most));
            let (attempts, tokens, escalate_after, stall_after) = (maybe(12), maybe(500), maybe(6), maybe(6));
            let limits = LoopLimits {
                time_ms: Some(random.u64(1..2000)),
                attempts,
                tokens,
                escalate_after,
                stall_after,
            };
            let (mut state, mut time_ms, mut last_green) = (LoopState::detailed(), 0, false);
            let ending = (0..=2000).find_map(|_| {
                let facts = LoopFacts {
                    time_ms,
                    gate_open: Some(random.u8(..5) > 0),
                    has_fixer: true,
                    ..state.facts()
                };

                time_ms += random.u64(1..100);
                match decide(&facts, &limits) {
                    Decision::End(ending) => return Some(ending),
                    Decision::AskGate | Decision::Wait => return None,
                    Decision::Continue | Decision::Recover => {}
                }
                assert!(Some(facts.time_ms) < limits.time_ms, "seed {seed}");
                assert!(
                    attempts.is_none_or(|most| facts.attempts < most)
                        && tokens.is_none_or(|most| facts.tokens < most),
                    "seed {seed}"
                );
                let (passed, wall) = (random.u8(..3) == 0, (random.u8(..30) == 0).then(|| "why".into()));
                last_green = passed && random.u8(..4) == 0;
                let kind = if passed { RoundKind::Kept } else { RoundKind::Dropped };
                state.apply(Event::Iter { i: Some(facts.attempts + 1) });
                state.apply(Event::Usage { tokens: random.u64(..100) });
                state.apply(
                    Round { kind, passed, checked: true, goal: last_green, wall, ..Round::default() }.into(),
                );
                if random.u8(..50) == 0 {
                    state.apply(Event::Stop { why: None });
                }
                None
            });
            let ending = ending.unwrap_or_else(|| panic!("seed {seed} did not end"));
            assert_eq!(ending == Ending::Done, last_green && ending != Ending::Stopped, "seed {seed}");
            endings.push(ending);
        }
        for ending in [
            Ending::Done,
            Ending::Stopped,
            Ending::Escalated,
            Ending::OutOfAttempts,
            Ending::OutOfTime,
            Ending::OutOfTokens,
            Ending::Stalled,
        ] {
            assert!(endings.contains(&ending), "{ending:?} never came up");
        }
    }
}
