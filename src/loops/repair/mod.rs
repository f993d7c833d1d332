//! The rounds of a repair, which a plan shares: the baseline, then the fixer and the checks until the decision ends it.

mod brief;
mod close;
mod fan_out;
mod feedback;
mod ledger;
mod replay;
mod resume;
mod start;
mod steps;

use std::time::Instant;

pub(crate) use feedback::Feedback;
pub(crate) use ledger::Ledger;
pub(crate) use replay::Replay;
pub(crate) use resume::recall;
pub(crate) use start::repair;

use self::feedback::Ratchet;
use self::ledger::LEDGER;
use super::decision::{Decision, LoopFacts, decide};
use super::driver::Driver;
use super::fixer::{Fixer, FixerRun, no_usage};
use super::journal::RoundKind;
use super::out_folder::OutFolder;
use super::round_result::{PROTECTED, RoundResult};
use super::screening::{self, Standing};
use super::trial::{HOLDOUT, VETO, can_overrule};
use super::{Ending, Event, Task};
use crate::ops::Outcome;
use crate::oracle::CheckRun;
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Error, Result};
use crate::support::text;
use crate::tree::{Change, Globs};

const VACUOUS: &str = "vacuous";

struct Repair<'a> {
    pub driver: Driver<'a>,
    pub goal: Policy,
    pub task: Option<&'a Task>,
    pub out: OutFolder,
    pub feedback: Feedback,
    pub ratchet: Ratchet,
    /// The tree against `--base`.
    pub since_base: Option<Change>,
    /// The last candidate, and the fixer's last request.
    pub last: (Option<Change>, Option<String>),
    /// The last results of the goal's checks.
    pub results: Vec<CheckRun>,
}

impl Repair<'_> {
    pub fn run(&mut self) -> Result<Ending> {
        if self.driver.settings.require_red && !self.is_red_at_first()? {
            return Ok(Ending::Escalated);
        }
        if let Some(change) = self.driver.work.pending(self.driver.state.sealed) {
            let base = self.driver.base()?;
            self.weigh(base, FixerRun { change, ..FixerRun::default() }, false)?;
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
    fn is_red_at_first(&mut self) -> Result<bool> {
        if self.driver.state.red_gate.is_empty() {
            let mut plan = Policy { exits: Vec::new(), ..self.goal.clone() };
            plan.checks
                .retain(|check| self.driver.settings.reproduction.is_none() || check.name == "reproduction");
            let mut result = self.try_work(&self.driver.policy(&plan, false), true)?;
            if result.round.passed {
                (result.round.phase, result.round.why) =
                    ("red-gate".into(), "the reproduction passes on the base, so it shows no bug".into());
                self.feed_back(&result, 0)?;
            }
            let found = if result.round.passed { VACUOUS } else { "verified-red" };
            self.driver.record(Event::RedGate { result: found.into() })?;
        }
        Ok(self.driver.state.red_gate != VACUOUS)
    }

    fn baseline(&mut self) -> Result<()> {
        let mut result = self.try_work(&self.driver.policy(&self.goal, true), true)?;
        let round = &mut result.round;
        (round.kind, round.goal, round.tree) =
            (RoundKind::Baseline, round.passed, Some(self.driver.work.change.fingerprint()));
        round.counts = result.trial.as_ref().map(|trial| trial.verdict.counts.clone()).unwrap_or_default();
        round.wall = (round.rejected == HOLDOUT).then(|| round.why.clone());
        self.conclude(result, true)
    }

    /// Sees that a green still holds, and lands it. If it does not, that is one more failed attempt.
    fn confirm(&mut self) -> Result<bool> {
        let start = Instant::now();
        let Some(trial) = self.driver.finish(&self.driver.policy(&self.goal, true))? else { return Ok(true) };
        self.conclude(RoundResult::default().with(trial, start), false).map(|()| false)
    }

    pub fn tier(&self) -> Option<&str> {
        self.driver.settings.cascade.get(self.driver.state.tier).map(|tier| tier.trim())
    }

    /// A stronger fixer is no answer to a wall, but may be to a veto.
    fn has_next_tier(&self) -> bool {
        let state = &self.driver.state;
        let vetoed = state.run.rounds.len() > 1
            && state.run.rounds.last().is_some_and(|round| can_overrule(&round.rejected));
        state.tier + 1 < self.driver.settings.cascade.len() && (state.run.wall.is_none() || vetoed)
    }

    fn next_tier(&mut self) -> Result<()> {
        self.out.write_json(
            &format!("cascade-{}/{LEDGER}", self.tier().unwrap_or_default()),
            &self.ledger(Ok(Ending::Escalated)),
        )?;
        self.driver.work.set(Change::default(), Outcome::Unverified)?;
        (self.driver.trial, self.ratchet) = (None, Ratchet::default());
        self.driver.record(Event::Tier)
    }

    /// Runs the fixer, and again after each wait that its provider asks for.
    pub fn fix(&self, fixer: &Fixer, runner: &Runner, base: &Base, candidate: u32) -> Result<FixerRun> {
        let (mut runner, mut tokens) = (runner.clone(), None);
        runner.deadline = self.driver.deadline();
        for waits in 0.. {
            let (mailbox, prompt) = self.brief(candidate)?;
            let made = fixer.run(&runner, base, &self.driver.work.change, mailbox, &prompt, None)?;
            if let Some(tokens) = made.tokens {
                self.driver.journal.append(&Event::Usage { tokens })?;
            }
            tokens = tokens.or(made.tokens);
            let Some(why) = made.wait.as_ref().filter(|_| !self.driver.is_out_of_time()) else {
                return Ok(FixerRun { tokens, ..made });
            };
            self.driver
                .journal
                .append(&Event::Wait { pass: u64::from(waits) + 1, why: Some(why.clone()) })?;
            runner.control.observer.news(&format!("waiting: {why}"));
            runner
                .control
                .cancel
                .sleep(self.driver.back_off(waits).min(self.driver.time_left().unwrap_or_default()))?;
        }
        Err(Error::stopped())
    }

    fn round(&mut self) -> Result<()> {
        let Some(fixer) = self.driver.fixer else { return Ok(()) };
        let base = self.driver.base()?;
        let made = self.fix(fixer, &fixer.runner, &base, 0)?;
        let unmetered = self.driver.is_unmetered(&made);
        self.weigh(base, made, true)?;
        if unmetered { Err(no_usage()) } else { Ok(()) }
    }

    fn weigh(&mut self, base: Base, made: FixerRun, is_new: bool) -> Result<()> {
        let (step, runner) = (self.step(), self.driver.for_checks(self.driver.runner));
        let policy = self
            .driver
            .policy(&step.map_or_else(|| self.goal.clone(), |step| self.plan_of(step)), step.is_none());
        let grants =
            self.task.map(|task| &task.authority.write).into_iter().chain(step.map(|step| &step.writes));
        let writes: Vec<Globs> =
            grants.filter_map(|grant| grant.globs().transpose()).collect::<Result<_>>()?;
        // A plan's dropped work may be right for a later step, so only a repair knows a tree again.
        let trees = if step.is_some() { Default::default() } else { self.driver.state.run.trees.clone() };
        let standing = Standing { work: &self.driver.work.change, trees: &trees, landed: 0, writes: &writes };
        let (mut result, change) = screening::screen(&runner, &policy, made, &standing, step.is_some())?;
        if let Some(change) = change {
            if is_new {
                self.driver.seal(&change)?;
            }
            result = self.driver.try_out(&runner, &policy, base, change, result)?;
        }
        let round = &mut result.round;
        (round.goal, round.step) =
            (round.passed && step.is_none(), step.filter(|_| round.passed).map(|step| step.id.clone()));
        let vetoed = [HOLDOUT, VETO, PROTECTED].contains(&&*round.rejected).then(|| round.why.clone());
        let asked = result.handoff.as_ref().map(|request| {
            format!("the fixer asks for a hand-off: {}", text::visible(text::head(request.trim(), 500)))
        });
        round.wall = round.wall.take().or(vetoed).or(asked);
        // Red work carries over to the next attempt, except in a plan's step.
        let stays = round.rejected.is_empty() && (round.passed || step.is_none());
        self.conclude(result, stays)
    }

    pub fn feed_back(&mut self, result: &RoundResult, attempt: u64) -> Result<()> {
        let ratchet = if self.driver.settings.ratchet { self.ratchet.observe(result) } else { String::new() };
        self.feedback = self.feedback.after(attempt, result, &self.driver.runner.masker.text(&ratchet));
        self.out.write_feedback(&mut self.feedback)
    }

    /// Writes the feedback and the record of an attempt.
    pub fn conclude(&mut self, mut result: RoundResult, stays: bool) -> Result<()> {
        let (number, candidate) = (self.driver.state.run.rounds.len() as u64 + 1, result.round.candidate);
        self.feed_back(&result, if candidate > 0 { candidate.into() } else { number })?;
        if let Some(trial) = result.trial.as_ref().filter(|_| self.step().is_none()) {
            self.results.clone_from(&trial.verdict.checks);
        }
        self.last = (result.change.take().or(self.last.0.take()), result.handoff.take());
        let fault = result.trial.as_ref().filter(|trial| {
            trial.verdict.first_failure().is_some_and(|run| can_overrule(&run.name) && run.result.is_fault())
        });
        if let Some(trial) = fault {
            return Err(trial.verdict.fault());
        }
        let (label, round) = (self.driver.state.limits.attempts.unwrap_or(0), result.round.clone());
        let label = if candidate > 0 {
            format!("candidate {candidate}/{}", label - 1)
        } else {
            format!("attempt {number}/{label}")
        };
        let headline = result.headline();
        self.driver.conclude(round, result.trial.filter(|_| stays))?;
        let state = match self.decision()? {
            Decision::End(Ending::Escalated) => "escalate",
            Decision::End(_) => "terminate",
            _ if result.round.passed => "continue",
            _ => "recover",
        };
        self.driver.announce(&label, state, &headline);
        Ok(())
    }
}
