//! One round: what the fixer is told, its run, the verdict on its candidate, and the record of both.

use std::fs;

use super::Repair;
use crate::loops::compat::eidolons::{DIFF, FEEDBACK, FULL_LOG, LAST_OUTPUT};
use crate::loops::decision::Decision;
use crate::loops::driver::Driver;
use crate::loops::fixer::{Fixer, FixerRun, Mailbox, Place, no_usage};
use crate::loops::journal::{Rejection, RoundKind};
use crate::loops::round_result::RoundResult;
use crate::loops::screening::{self, Standing};
use crate::loops::{Ending, Event, Task};
use crate::support::cancel::Cancel;
use crate::support::error::{Context, Error, Result};
use crate::support::text;
use crate::tree::{Globs, patch};

impl Repair<'_> {
    /// Runs the fixer, and again after each wait that its provider asks for.
    pub fn fix(
        &self,
        fixer: &Fixer,
        cancel: &Cancel,
        place: Place<'_, '_>,
        candidate: u32,
    ) -> Result<FixerRun> {
        let (mut runner, mut tokens) = (self.driver.for_fixer(fixer), None);
        runner.control.cancel = cancel.clone();
        for waits in 0.. {
            let (mailbox, prompt) = self.brief(candidate)?;
            let made = fixer.run(&runner, place, mailbox, &prompt, None)?;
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
            cancel.sleep(self.driver.back_off(waits).min(self.driver.time_left().unwrap_or_default()))?;
        }
        Err(Error::stopped())
    }

    pub fn round(&mut self) -> Result<()> {
        let Some(fixer) = self.driver.fixer else { return Ok(()) };
        self.driver.base()?;
        let made =
            self.fix(fixer, &self.driver.runner.control.cancel, Place::Scratch(&self.driver.work), 0)?;
        let unmetered = self.driver.is_unmetered(&made);
        self.weigh(made, true)?;
        if unmetered { Err(no_usage()) } else { Ok(()) }
    }

    pub fn weigh(&mut self, made: FixerRun, is_new: bool) -> Result<()> {
        let (step, runner) = (self.step(), self.driver.for_checks());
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
            result = self.driver.try_out(&runner, &policy, change, result)?;
        }
        let round = &mut result.round;
        (round.goal, round.step) =
            (round.passed && step.is_none(), step.filter(|_| round.passed).map(|step| step.id.clone()));
        let vetoed =
            (round.is_overruled() || round.rejected == Some(Rejection::Protected)).then(|| round.why.clone());
        let asked = result.handoff.as_ref().map(|request| {
            format!("the fixer asks for a hand-off: {}", text::visible(text::head(request.trim(), 500)))
        });
        round.wall = round.wall.take().or(vetoed).or(asked);
        // Red work carries over to the next attempt, except in a plan's step.
        let stays = round.rejected.is_none() && (round.passed || step.is_none());
        self.conclude(result, stays)
    }

    pub fn feed_back(&mut self, result: &RoundResult, attempt: u64) -> Result<()> {
        let ratchet = if self.driver.settings.ratchet { self.ratchet.observe(result) } else { String::new() };
        self.feedback = self.feedback.after(attempt, result, &self.driver.runner.masker.text(&ratchet));
        self.driver.out.write_feedback(&mut self.feedback)
    }

    /// Writes the feedback and the record of an attempt.
    pub fn conclude(&mut self, mut result: RoundResult, stays: bool) -> Result<()> {
        let (number, candidate) = (self.driver.state.run.rounds.len() as u64 + 1, result.round.candidate);
        // All candidates of a fan-out are told of the base alone, also after a resume. The red gate has done that.
        if self.driver.settings.fanout() == 1 {
            self.feed_back(&result, number)?;
        } else if result.round.kind == RoundKind::Baseline && !self.driver.settings.require_red {
            self.feed_back(&result, 0)?;
        }
        result.trial.iter().try_for_each(|trial| self.driver.out.write_hook_logs(&trial.verdict))?;
        if let Some(trial) = result.trial.as_ref().filter(|_| self.step().is_none()) {
            self.results.clone_from(&trial.verdict.checks);
        }
        self.last = (result.change.take().or(self.last.0.take()), result.handoff.take());
        let fault = result.trial.as_ref().filter(|trial| {
            trial.verdict.first_failure().is_some_and(|run| run.role.overrules() && run.result.is_fault())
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

    /// The fixer's files and variables, and its prompt.
    pub fn brief(&self, candidate: u32) -> Result<(Mailbox, String)> {
        let Driver { runner, settings, state, work, .. } = &self.driver;
        let mut mailbox = Mailbox::new(runner)?;
        let log = mailbox.put("FULL_LOG", FULL_LOG, b"")?;
        if self.driver.out.0.join(FULL_LOG).exists() {
            fs::copy(self.driver.out.0.join(FULL_LOG), &log).context("copy the log")?;
        }
        let mut feedback = self.feedback.clone();
        feedback.full_log = log.to_string_lossy().into_owned();
        mailbox.put(
            "FEEDBACK",
            FEEDBACK,
            &serde_json::to_vec_pretty(&feedback).context("write the feedback")?,
        )?;
        mailbox.put("LAST_OUTPUT", LAST_OUTPUT, format!("{}\n", feedback.output_tail).as_bytes())?;
        mailbox.put("DIFF", DIFF, &patch(&work.change)?)?;
        // In a repair this is the attempt that failed, so the first call gets 1 in every way of working.
        let attempt = if candidate > 0 {
            candidate as usize
        } else {
            state.run.rounds.len() + usize::from(self.task.is_some())
        };
        mailbox.set("ATTEMPT", attempt.to_string());
        mailbox.set("CANDIDATE", candidate.max(1).to_string());
        mailbox.set("FANOUT", settings.fanout().to_string());
        mailbox.set("BASE", &self.base_commit);
        mailbox.set("FRESH_CONTEXT", (settings.fresh_context || candidate > 0).to_string());
        mailbox.set("MODEL_TIER", self.driver.tier().unwrap_or_default());
        let mut prompt = self.objective() + "\n";
        if let Some(step) = self.step() {
            mailbox.set("STEP", &step.id);
            mailbox.set("ACTION", &step.action);
            prompt += &format!("Do this step only: {}\n", step.action);
            prompt.extend(step.target.iter().map(|target| format!("Deliver it in {target}.\n")));
            step.variables.iter().for_each(|(name, value)| mailbox.set(name, value));
        }
        prompt += "Edit the files in the current folder. Leave existing tests, and the files that define the checks, as they are.\n";
        Ok((
            mailbox,
            format!(
                "{prompt}\nThe last result:\n{}\n\nThe full log is in {}.\n",
                feedback.output_tail, feedback.full_log
            ),
        ))
    }

    pub fn objective(&self) -> String {
        let commands = self.goal.checks.iter().map(|check| &check.run);
        self.task.map_or_else(
            || self.driver.runner.masker.text(&Task::objective_of(commands)),
            |task| task.objective.clone(),
        )
    }
}
