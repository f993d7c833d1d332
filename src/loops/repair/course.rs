//! The course of a repair or a plan: the baseline, then round after round until the decision ends it.

use std::time::Instant;

use super::Repair;
use crate::loops::Ending;
use crate::loops::decision::{Decision, LoopFacts, decide};
use crate::loops::round_result::RoundResult;
use crate::support::error::Result;

impl Repair<'_> {
    pub fn run(&mut self) -> Result<Ending> {
        if self.driver.settings.require_red && !self.is_red_at_first()? {
            return Ok(Ending::Escalated);
        }
        if let Some(made) = self.driver.unjudged() {
            self.weigh(made, false)?;
        }
        loop {
            if self.task.is_some() {
                self.look_at_goal()?;
            } else if self.driver.state.run.rounds.is_empty() && self.driver.state.stop.is_none() {
                self.baseline()?;
            }
            match self.decision()? {
                Decision::End(Ending::Done) if !self.confirm()? => {}
                Decision::End(Ending::Escalated | Ending::OutOfAttempts) if self.has_next_tier() => {
                    self.next_tier()?
                }
                Decision::End(ending) => return Ok(ending),
                _ if self.driver.settings.fanout() > 1 => self.fan_out()?,
                _ => self.round()?,
            }
        }
    }

    pub fn decision(&mut self) -> Result<Decision> {
        let facts = self.driver.facts()?;
        // A round that the clock cut short is the budget's doing, and no cause to escalate.
        let facts =
            if self.driver.is_out_of_time() { LoopFacts { failures_in_a_row: 0, ..facts } } else { facts };
        Ok(decide(
            &LoopFacts { at_wall: facts.at_wall || self.wall_ahead().is_some(), ..facts },
            &self.driver.state.limits,
        ))
    }

    /// Sees that a green still holds, and lands it. If it does not, that is one more failed attempt.
    fn confirm(&mut self) -> Result<bool> {
        let start = Instant::now();
        let Some(trial) = self.driver.finish(&self.driver.policy(&self.goal, true))? else { return Ok(true) };
        self.conclude(RoundResult::default().with(trial, start), false).map(|()| false)
    }
}
