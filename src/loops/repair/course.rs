//! The course of a repair or a plan: the baseline, then round after round until the decision ends it. A plan adds
//! steps with exits, a goal apart from them, and authority. A cascade starts over with the next tier of fixer.

use std::time::Instant;

use super::feedback::Ratchet;
use super::{Repair, VACUOUS};
use crate::loops::decision::{Decision, LoopFacts, decide};
use crate::loops::journal::{Rejection, Round, RoundKind};
use crate::loops::round_result::RoundResult;
use crate::loops::task::PlanStep;
use crate::loops::{Ending, Event};
use crate::ops::Outcome;
use crate::project::policy::Policy;
use crate::support::error::Result;
use crate::tree::Change;

impl<'a> Repair<'a> {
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

    /// A stronger fixer is no answer to a wall, but may be to a veto.
    pub fn has_next_tier(&self) -> bool {
        let state = &self.driver.state;
        let vetoed = state.run.rounds.len() > 1 && state.run.rounds.last().is_some_and(Round::is_overruled);
        state.tier + 1 < self.driver.settings.cascade.len() && (state.run.wall.is_none() || vetoed)
    }

    pub fn next_tier(&mut self) -> Result<()> {
        self.driver
            .out
            .of_tier(self.driver.tier().unwrap_or_default())
            .write_ledger(&self.ledger(Ok(Ending::Escalated)))?;
        self.driver.work.set(Change::default(), Outcome::Unverified, None)?;
        (self.driver.trial, self.ratchet) = (None, Ratchet::default());
        self.driver.record(Event::Tier)
    }

    /// The step under way. After the last, rounds are judged by the goal, as in a repair.
    pub(super) fn step(&self) -> Option<&'a PlanStep> {
        self.task?.plan.get(self.driver.state.run.steps_done)
    }

    /// `tree-changed` is measured from the step's start.
    pub(super) fn plan_of(&self, step: &PlanStep) -> Policy {
        let mut plan = Policy {
            checks: Vec::new(),
            exits: Vec::new(),
            since: self.driver.work.change.clone(),
            ..self.goal.clone()
        };
        let configured = &self.driver.runner.project.config.check;
        let criteria = self
            .goal
            .checks
            .iter()
            .filter(|criterion| configured.iter().all(|check| check.name != criterion.name));
        plan.add_exits(step.exit.clone(), &configured.iter().chain(criteria).cloned().collect::<Vec<_>>());
        plan
    }

    /// What the task's own authority forbids of what has to come next.
    pub(super) fn wall_ahead(&self) -> Option<String> {
        let authority = &self.task?.authority;
        if !authority.exec {
            return Some(
                "the task grants no authority to run commands, and its fixer and oracles are commands".into(),
            );
        }
        let step = self.step().filter(|step| !step.writes.is_none() && authority.write.is_none())?;
        Some(format!("step `{}` writes, and the task grants no authority to", step.id))
    }

    /// Tries the acceptance criteria on work that they have not seen. Their red is no failure.
    pub(super) fn look_at_goal(&mut self) -> Result<()> {
        let run = &self.driver.state.run;
        let (is_first, moved) =
            (run.rounds.is_empty(), run.rounds.last().is_some_and(|round| round.step.is_some()));
        let moved = moved && !self.task.is_some_and(|task| task.runs_every_step && self.step().is_some());
        if !(is_first || moved)
            || self.driver.state.stop.is_some()
            || self.task.is_some_and(|task| !task.authority.exec)
        {
            return Ok(());
        }
        let mut result = self.try_work(&self.driver.policy(&self.goal, true), is_first)?;
        self.feed_back(&result, self.driver.state.run.rounds.len() as u64)?;
        if let Some(trial) = &result.trial {
            self.results.clone_from(&trial.verdict.checks);
        }
        if result.round.is_overruled() {
            result.round.wall = Some(result.round.why.clone());
            return self.conclude(result, false);
        }
        self.driver.record(Event::Goal { green: result.round.passed })?;
        self.driver.trial = result.trial;
        Ok(())
    }
}
