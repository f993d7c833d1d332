//! Judges a campaign's work: by the keep check, whether it stays, and by the goal, whether it is done.

use std::time::Instant;

use super::Campaign;
use crate::loops::fixer::FixerRun;
use crate::loops::round_result::RoundResult;
use crate::loops::screening::{self, Standing};
use crate::ops::steady;
use crate::project::policy::Policy;
use crate::support::error::Result;

impl Campaign<'_> {
    /// Finishes what a killed run left: a candidate that was not judged, or kept work that did not land.
    pub fn catch_up(&mut self) -> Result<()> {
        if let Some(made) = self.driver.unjudged() {
            self.weigh(made, false)?;
        }
        self.land()
    }

    pub fn land(&mut self) -> Result<()> {
        if self.driver.settings.commit && !self.keep.checks.is_empty() && !self.driver.work.change.is_empty()
        {
            self.driver.finish(&self.driver.policy(&self.keep, true))?;
        }
        Ok(())
    }

    pub fn reach_goal(&mut self) -> Result<bool> {
        let mut plan = self.goal.clone();
        if !self.driver.work.change.is_empty() && self.driver.settings.commit {
            plan.checks.extend(self.keep.checks.iter().cloned());
        }
        let policy = self.driver.policy(&plan, true);
        let result = RoundResult::default().with(self.driver.try_work(&policy)?, Instant::now());
        let is_fault = result.is_fault();
        let Some(trial) = result.trial else { return Ok(false) };
        if is_fault {
            return Err(trial.verdict.fault());
        }
        self.results.clone_from(&trial.verdict.checks);
        if trial.verdict.green().is_none() {
            return Ok(false);
        }
        self.driver.trial = Some(trial);
        Ok(self.driver.finish(&policy)?.is_none())
    }

    /// Keeps or drops an iteration's work.
    pub fn weigh(&mut self, made: FixerRun, is_new: bool) -> Result<()> {
        let (work, landed) = (self.driver.work.change.clone(), self.driver.landed_tree);
        self.keep.since = work.clone();
        let (runner, standing) =
            (self.driver.for_checks(), Standing { work: &work, trees: &self.trees, landed, writes: &[] });
        let (mut result, change) =
            screening::screen(&runner, &self.driver.policy(&self.keep, true), made, &standing, false)?;
        if let Some(change) = change {
            if is_new {
                self.driver.seal(&change)?;
            }
            self.try_baseline()?;
            result = self.driver.try_out(&runner, &self.driver.policy(&self.keep, true), change, result)?;
        }
        let kept = result.round.passed;
        self.driver.announce(
            &format!("iteration {}", self.driver.state.iterations),
            if kept { "kept" } else { "dropped" },
            &result.headline(),
        );
        self.trees.extend(result.round.tree.take());
        self.dropped = (!kept).then(|| result.round.why.clone());
        let stays = result.trial.filter(|_| kept);
        self.driver.conclude(result.round, stays)
    }

    /// Sees once that the keep check can judge at all.
    fn try_baseline(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.has_baseline, true) && !self.keep.checks.is_empty() {
            let policy = self.driver.policy(&Policy { exits: Vec::new(), ..self.keep.clone() }, false);
            let (runner, work) = (self.driver.for_checks(), self.driver.work.change.clone());
            let trial = steady::judge(&runner, self.driver.work.slot().base_today(&runner)?, &work, &policy)?;
            let result = RoundResult::default().with(trial, Instant::now());
            if result.judged_nothing() && !self.driver.is_out_of_time() {
                return result.trial.map_or(Ok(()), |trial| Err(trial.verdict.fault()));
            }
        }
        Ok(())
    }
}
