//! What every way of working shares: the journal and its state, the budget, and the work so far. It writes the journal
//! and the loop's scratch, and the project only through `ops`.

mod budget;
mod judging;
mod landing;

use std::time::{Duration, Instant};

use serde_json::Value;

use super::decision::LoopFacts;
use super::fixer::Fixer;
use super::journal::Event;
use super::out_folder::OutFolder;
use super::work::Work;
use super::{Journal, LoopState, Settings};
use crate::fence::Isolation;
use crate::ops::steady::Judged;
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::tree::Change;

pub(super) struct Driver<'a> {
    pub runner: &'a Runner,
    pub settings: &'a Settings,
    pub fixer: Option<&'a Fixer>,
    pub out: &'a OutFolder,
    pub isolation: &'a Isolation,
    pub journal: &'a Journal,
    pub state: LoopState,
    pub work: Work<'a>,
    /// The last trial of the work as it stands.
    pub trial: Option<Judged>,
    /// What this process has landed last.
    pub landed: Option<Change>,
    /// The fingerprint of all that it has landed.
    pub landed_tree: u64,
    pub started: Instant,
    /// Time spent by earlier runs that counts against the budget.
    pub spent_before: Duration,
}

impl Driver<'_> {
    /// Appends a record, and then reads it and whatever others have appended.
    pub fn record(&mut self, event: Event) -> Result<()> {
        let mut record = event.record()?;
        for value in record.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
            if let Value::String(text) = value {
                *text = self.runner.masker.text(text);
            }
        }
        record["spent_ms"] = (self.spent().as_millis() as u64).into();
        self.journal.append_record(record)?;
        self.journal.catch_up(&mut self.state)
    }

    /// The tier that a cascade has reached.
    pub fn tier(&self) -> Option<&str> {
        self.settings.cascade.get(self.state.tier).map(|tier| tier.trim())
    }

    pub fn facts(&mut self) -> Result<LoopFacts> {
        self.runner.control.cancel.check()?;
        self.journal.catch_up(&mut self.state)?;
        Ok(LoopFacts {
            time_ms: self.spent().as_millis() as u64,
            has_fixer: self.fixer.is_some(),
            ..self.state.facts()
        })
    }
}
