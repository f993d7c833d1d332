//! Judges the work before any fixer has run. A check that says nothing of the code is a fault here.

use std::time::Instant;

use super::{Repair, VACUOUS};
use crate::loops::Event;
use crate::loops::journal::{Rejection, RoundKind};
use crate::loops::round_result::RoundResult;
use crate::project::policy::Policy;
use crate::support::error::Result;

impl Repair<'_> {
    pub fn try_work(&mut self, policy: &Policy, is_first: bool) -> Result<RoundResult> {
        let start = Instant::now();
        let result = RoundResult::default().with(self.driver.try_work(policy)?, start);
        match &result.trial {
            Some(trial) if is_first && result.judged_nothing() && !self.driver.is_out_of_time() => {
                self.results.clone_from(&trial.verdict.checks);
                self.feed_back(&result, 1)?;
                Err(trial.verdict.fault())
            }
            _ => Ok(result),
        }
    }

    /// Whether the reproduction fails on the base.
    pub fn is_red_at_first(&mut self) -> Result<bool> {
        if self.driver.state.red_gate.is_empty() {
            let mut plan = Policy { exits: Vec::new(), ..self.goal.clone() };
            plan.checks
                .retain(|check| self.driver.settings.reproduction.is_none() || check.name == "reproduction");
            let mut result = self.try_work(&self.driver.policy(&plan, false), true)?;
            result.round.phase = "red-gate".into();
            if result.round.passed {
                result.round.why = "the reproduction passes on the base, so it shows no bug".into();
            }
            self.feed_back(&result, 0)?;
            let found = if result.round.passed { VACUOUS } else { "verified-red" };
            self.driver.record(Event::RedGate { result: found.into() })?;
        }
        Ok(self.driver.state.red_gate != VACUOUS)
    }

    pub fn baseline(&mut self) -> Result<()> {
        let mut result = self.try_work(&self.driver.policy(&self.goal, true), true)?;
        let round = &mut result.round;
        (round.kind, round.goal, round.tree) =
            (RoundKind::Baseline, round.passed, Some(self.driver.work.change.fingerprint()));
        round.wall = (round.rejected == Some(Rejection::Holdout)).then(|| round.why.clone());
        self.conclude(result, true)
    }
}
