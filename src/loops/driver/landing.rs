//! Lands a loop's green, through the same queue as any other change.

use super::Driver;
use crate::ErrorCode;
use crate::loops::journal::Event;
use crate::loops::trial::Trial;
use crate::ops::{self, Landing, Outcome};
use crate::project::policy::Policy;
use crate::support::error::{Error, Result};
use crate::tree::Change;

impl Driver<'_> {
    /// Sees that the work is green now, and lands it if that was asked for. Gives the trial that says otherwise.
    pub fn finish(&mut self, policy: &Policy) -> Result<Option<Trial>> {
        for _ in 0..3 {
            let trial = match self.trial.take().filter(|trial| trial.green.is_some()) {
                Some(trial) => trial,
                None => self.try_work(policy)?,
            };
            let Some(green) = &trial.green else { return Ok(Some(trial)) };
            if !self.settings.commit || trial.change.is_empty() {
                self.trial = Some(trial);
                return Ok(None);
            }
            let (known, landing) = (trial.verdict.isolation(), Landing::with_message(&self.settings.message));
            if ops::land_if_green_holds(self.runner, &trial.change, policy, green, known, &landing)?.is_some()
            {
                self.landed_tree ^= trial.change.fingerprint();
                self.landed = Some(trial.change.clone());
                self.record(Event::Landed { digest: trial.change.digest() })?;
                self.work.set(Change::default(), Outcome::Green)?;
                self.trial = Some(Trial { green: None, ..trial });
                return Ok(None);
            }
        }
        Err(Error::new(
            ErrorCode::Drift,
            "conflict: the project kept changing while the green was to land",
            "run `sandbox commit` when it is quiet",
        ))
    }
}
