//! The passes of a campaign. Each looks at the goal and asks the gate, and then waits or starts a fresh runner,
//! whose work stays if it passes the keep check.

use std::time::{Duration, Instant};

use super::{Campaign, read_prompt};
use crate::loops::compat::grind::{self, Blocks, Notice};
use crate::loops::decision::{Decision, LoopFacts, decide};
use crate::loops::driver::Driver;
use crate::loops::fixer::{Channel, FixerRun, Mailbox, Place, no_usage};
use crate::loops::operator::{ask_gate, notify};
use crate::loops::round_result::RoundResult;
use crate::loops::screening::{self, Standing};
use crate::loops::{Ending, Event};
use crate::ops;
use crate::ops::steady;
use crate::project::policy::Policy;
use crate::scratch::Runner;
use crate::support::error::{Context, Result};

impl Campaign<'_> {
    pub fn run(&mut self) -> Result<Ending> {
        self.catch_up()?;
        loop {
            let mut facts = self.facts()?;
            if !facts.stop_requested {
                facts = LoopFacts { goal_green: self.reach_goal()?, ..self.facts()? };
            }
            let mut decision = decide(&facts, &self.driver.state.limits);
            let mut why = None;
            if decision == Decision::AskGate {
                let (Runner { project, control, .. }, left) = (self.driver.runner, self.driver.time_left());
                why = self
                    .driver
                    .settings
                    .gate
                    .as_ref()
                    .and_then(|line| ask_gate(&project.host, line, left, &control.cancel));
                decision =
                    decide(&LoopFacts { gate_open: Some(why.is_none()), ..facts }, &self.driver.state.limits);
            }
            if let Decision::End(ending) = decision {
                return Ok(ending);
            }
            self.driver.runner.control.cancel.check()?;
            self.passes += 1;
            match why {
                Some(why) => self.wait(&why, self.driver.settings.pause())?,
                None => self.iterate()?,
            }
        }
    }

    /// The budget is for one invocation.
    fn facts(&mut self) -> Result<LoopFacts> {
        let facts = self.driver.facts()?;
        Ok(LoopFacts {
            goal_green: false,
            gate_open: None,
            attempts: self.passes,
            tokens: facts.tokens - self.tokens_before,
            ..facts
        })
    }

    pub fn wait(&mut self, why: &str, time: Duration) -> Result<()> {
        let Driver { runner, settings, .. } = self.driver;
        self.waits += 1;
        self.driver.record(Event::Wait { pass: self.passes, why: Some(why.into()) })?;
        runner.control.observer.news(&format!("pass {}: waiting: {}", self.passes, runner.masker.text(why)));
        if u64::from(self.waits).checked_rem(settings.wait_alert.unwrap_or(6)) == Some(0) {
            notify(&runner.project.host, settings, &Notice::Waiting { waits: self.waits, why });
        }
        self.driver.sleep(time)
    }

    pub fn iterate(&mut self) -> Result<()> {
        let Driver { runner, settings, fixer, journal, .. } = self.driver;
        let Some(fixer) = fixer else { return Ok(()) };
        let (start, iteration) = (read_prompt(&self.prompt_file)?, self.driver.state.iterations + 1);
        self.driver.base()?;
        self.driver.record(Event::Iter { i: Some(iteration) })?;

        if iteration % PRUNE_EVERY == 0 {
            ops::prune(&runner.project);
        }
        let mut mailbox = Mailbox::new(runner)?;
        let binary = std::fs::canonicalize(&runner.project.host.helper)
            .or_else(|_| std::env::current_exe())
            .context("find this program")?;
        let script = mailbox.put_journal_script(&binary)?;
        mailbox.read.push(journal.path().to_owned());
        mailbox.set("ATTEMPT", iteration.to_string());
        let blocks = Blocks {
            journal: journal.path(),
            script: &script,
            iteration,
            exhaust_after: settings.exhaust_after.unwrap_or(3),
            dropped: self.dropped.as_deref(),
        };
        blocks.variables().into_iter().for_each(|(name, value)| mailbox.export(name, value));
        let prompt = grind::prompt(&start, &self.driver.state.memory, &blocks);
        let made = fixer.run(
            &self.driver.for_fixer(fixer),
            Place::Scratch(&self.driver.work),
            mailbox,
            &prompt,
            Some(&Channel { journal, masker: &runner.masker, iteration }),
        )?;

        self.driver.record(Event::IterEnd {
            i: Some(iteration),
            exit: Some(made.exit_code),
            tokens: made.tokens,
            refused_hosts: made.refused_hosts.clone(),
        })?;
        if let Some(why) = &made.wait {
            self.driver.record(Event::RateLimited { i: iteration })?;
            self.rate_limits += 1;
            return self.wait(why, self.driver.back_off(self.rate_limits - 1));
        }
        (self.waits, self.rate_limits) = (0, 0);
        let unmetered = self.driver.is_unmetered(&made);
        self.weigh(made, true)?;
        self.land()?;
        if unmetered { Err(no_usage()) } else { Ok(()) }
    }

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

/// A campaign runs for days, so it prunes its old logs and undo records as it goes.
const PRUNE_EVERY: u64 = 100;
