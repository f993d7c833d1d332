//! One iteration: a fresh runner, with the journal's memory in its prompt.

use super::{Campaign, read_prompt};
use crate::loops::Event;
use crate::loops::compat::grind::{self, Blocks};
use crate::loops::driver::Driver;
use crate::loops::fixer::{Channel, Mailbox, Place, no_usage};
use crate::ops;
use crate::support::error::{Context, Result};

/// A campaign runs for days, so it prunes its old logs and undo records as it goes.
const PRUNE_EVERY: u64 = 100;

impl Campaign<'_> {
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
}
