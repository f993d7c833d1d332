//! Lands a loop's green, in the same way as any other change.

use super::Driver;
use crate::loops::journal::Event;
use crate::ops::Landing;
use crate::ops::steady::Judged;
use crate::project::policy::Policy;
use crate::support::error::Result;

impl Driver<'_> {
    /// Sees that the work is green now, and lands it if that was asked for. Gives the verdict that says otherwise.
    pub fn finish(&mut self, policy: &Policy) -> Result<Option<Judged>> {
        let trial = match self.trial.take().filter(|trial| trial.verdict.green().is_some()) {
            Some(trial) => trial,
            None => self.try_work(policy)?,
        };
        if trial.verdict.green().is_none() {
            return Ok(Some(trial));
        } else if !self.settings.commit || trial.change.is_empty() {
            self.trial = Some(trial);
            return Ok(None);
        }
        let attempt = self.work.land(&Landing::with_message(&self.settings.message), policy, trial)?;
        let (is_in_target, change) = (attempt.is_in_target(), attempt.change.unwrap_or_default());
        if !is_in_target {
            return Ok(Some(Judged { change, verdict: attempt.verdict }));
        }
        self.landed_tree ^= change.fingerprint();
        self.record(Event::Landed { digest: change.digest() })?;
        self.landed = Some(change);
        self.work.go_on_after(attempt.landed.as_ref()).map(|()| None)
    }
}
