//! A campaign: iteration after iteration of a fresh runner, whose memory is the journal. Only work that passes the
//! keep check stays.

mod close;
mod prompt;
mod start;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub(crate) use close::CampaignReport;
pub(crate) use start::campaign;

use self::prompt::Blocks;
use super::decision::{Decision, LoopFacts, decide};
use super::driver::Driver;
use super::fixer::{Channel, FixerRun, Mailbox, no_usage};
use super::operator::{ask_gate, notify};
use super::round_result::RoundResult;
use super::screening::{self, Standing};
use super::trial::Trial;
use super::{Ending, Event};
use crate::oracle::CheckRun;
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::document;
use crate::support::error::{Context, Error, Result};

/// A campaign runs for days, so it prunes its old logs and undo records as it goes.
const PRUNE_EVERY: u64 = 100;

struct Campaign<'a> {
    driver: Driver<'a>,
    keep: Policy,
    goal: Policy,
    prompt_file: PathBuf,
    passes: u64,
    waits: u32,
    tokens_before: u64,
    /// The trees of this run.
    trees: HashSet<u64>,
    /// Whether the keep check has been tried on the work as this run found it.
    has_baseline: bool,
    dropped: Option<String>,
    results: Vec<CheckRun>,
}

fn read_prompt(path: &Path) -> Result<String> {
    let missing = || {
        Error::refused(
            "prompt_not_found",
            format_args!("prompt file not found: {}", path.display()),
            "name a text file",
        )
    };
    document::read(path)?.ok_or_else(missing)
}

impl Campaign<'_> {
    fn run(&mut self) -> Result<Ending> {
        self.take_up()?;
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

    /// Finishes what a killed run left: a candidate that was not judged, or kept work that did not land.
    fn take_up(&mut self) -> Result<()> {
        if let Some(change) = self.driver.work.pending(self.driver.state.sealed) {
            let base = self.driver.base()?;
            self.weigh(base, FixerRun { change, ..FixerRun::default() }, false)?;
        }
        self.land()
    }

    fn land(&mut self) -> Result<()> {
        if self.driver.settings.commit && !self.keep.checks.is_empty() && !self.driver.work.change.is_empty()
        {
            self.driver.finish(&self.driver.policy(&self.keep, true))?;
        }
        Ok(())
    }

    fn reach_goal(&mut self) -> Result<bool> {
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
        if trial.green.is_none() {
            if self.driver.state.run.counts.keys().all(|name| !trial.verdict.counts.contains_key(name)) {
                self.driver.state.run.counts.extend(trial.verdict.counts);
            }
            return Ok(false);
        }
        self.driver.trial = Some(trial);
        Ok(self.driver.finish(&policy)?.is_none())
    }

    fn wait(&mut self, why: &str, time: Duration) -> Result<()> {
        let Driver { runner, settings, .. } = self.driver;
        self.waits += 1;
        self.driver.record(Event::Wait { pass: self.passes, why: Some(why.into()) })?;
        runner.control.observer.news(&format!("pass {}: waiting: {}", self.passes, runner.masker.text(why)));
        if u64::from(self.waits) == settings.wait_alert.unwrap_or(6) {
            notify(
                &runner.project.host,
                settings,
                "waiting",
                &[("GRIND_WAITS", self.waits.to_string()), ("GRIND_WHY", why.into())],
            );
        }
        self.driver.sleep(time)
    }

    fn iterate(&mut self) -> Result<()> {
        let Driver { runner, settings, fixer, journal, .. } = self.driver;
        let Some(fixer) = fixer else { return Ok(()) };
        let (start, iteration) = (read_prompt(&self.prompt_file)?, self.driver.state.iterations + 1);
        let base = self.driver.base()?;
        self.driver.record(Event::Iter { i: Some(iteration) })?;

        if iteration % PRUNE_EVERY == 0 {
            runner.project.store.prune();
        }
        let mut mailbox = Mailbox::new(runner)?;
        let binary = std::fs::canonicalize(&runner.project.host.helper)
            .or_else(|_| std::env::current_exe())
            .context("find this program")?;
        let script = mailbox.put_journal_script(&binary)?;
        mailbox.read.push(journal.path().to_owned());
        mailbox.set("ATTEMPT", iteration.to_string());
        mailbox.export("GRIND_ITERATION", iteration.to_string());
        mailbox.export("GRIND_SH", &script);
        mailbox.export("GRIND_JOURNAL", journal.path());
        let blocks = Blocks {
            journal: journal.path(),
            script: &script,
            iteration,
            exhaust_after: settings.exhaust_after.unwrap_or(3),
            dropped: self.dropped.as_deref(),
        };
        let prompt = prompt::compose(&start, &self.driver.state.memory, &blocks);
        let mut own = fixer.runner.clone();
        own.deadline = self.driver.deadline();
        let made = fixer.run(
            &own,
            &base,
            &self.driver.work.change,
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
            return self.wait(why, self.driver.back_off(self.waits));
        }
        self.waits = 0;
        let unmetered = self.driver.is_unmetered(&made);
        self.weigh(base, made, true)?;
        self.land()?;
        if unmetered { Err(no_usage()) } else { Ok(()) }
    }

    /// Keeps or drops an iteration's work.
    fn weigh(&mut self, base: Base, made: FixerRun, is_new: bool) -> Result<()> {
        let (work, landed) = (self.driver.work.change.clone(), self.driver.landed_tree);
        self.keep.since = work.clone();
        let (runner, standing) = (
            self.driver.for_checks(self.driver.runner),
            Standing { work: &work, trees: &self.trees, landed, writes: &[] },
        );
        let (mut result, change) =
            screening::screen(&runner, &self.driver.policy(&self.keep, true), made, &standing, false)?;
        if let Some(change) = change {
            if is_new {
                self.driver.seal(&change)?;
            }
            self.try_baseline()?;
            result =
                self.driver.try_out(&runner, &self.driver.policy(&self.keep, true), base, change, result)?;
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
        result.round.counts = stays.as_ref().map(|trial| trial.verdict.counts.clone()).unwrap_or_default();
        self.driver.conclude(result.round, stays)
    }

    /// Counts the tests once, and sees that the keep check can judge at all.
    fn try_baseline(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.has_baseline, true) && !self.keep.checks.is_empty() {
            let mut policy = self.driver.policy(&Policy { exits: Vec::new(), ..self.keep.clone() }, false);
            policy.least_tests.clear();
            let (runner, work) =
                (self.driver.for_checks(self.driver.runner), self.driver.work.change.clone());
            let trial = Trial::run(&runner, runner.base()?, work, &policy)?;
            let result = RoundResult::default().with(trial, Instant::now());
            let is_fault = result.judged_nothing() && !self.driver.is_out_of_time();
            if let Some(trial) = result.trial {
                if is_fault {
                    return Err(trial.verdict.fault());
                }
                self.driver.state.run.counts.extend(trial.verdict.counts);
            }
        }
        Ok(())
    }
}
