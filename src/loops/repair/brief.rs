//! What the fixer of a repair or a plan is told.

use std::fs;

use super::Repair;
use crate::loops::Task;
use crate::loops::compat::eidolons::{DIFF, FEEDBACK, FULL_LOG, LAST_OUTPUT};
use crate::loops::driver::Driver;
use crate::loops::fixer::Mailbox;
use crate::support::error::{Context, Result};
use crate::tree::patch;

impl Repair<'_> {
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
