//! What a plan adds to a repair: steps with exits, a goal apart from them, and authority.

use super::Repair;
use crate::loops::Event;
use crate::loops::task::PlanStep;
use crate::project::policy::Policy;
use crate::support::error::Result;

impl<'a> Repair<'a> {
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
