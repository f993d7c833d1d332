//! A cascade: the whole repair again from the base, with the next tier of fixer.

use super::Repair;
use super::feedback::Ratchet;
use crate::loops::journal::Round;
use crate::loops::{Ending, Event};
use crate::ops::Outcome;
use crate::support::error::Result;
use crate::tree::Change;

impl Repair<'_> {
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
}
