//! What the runner and the operator have told a campaign: its dead ends, its subjects and its notes. Pure.

use std::collections::{BTreeMap, HashMap};

use super::event::Observation;
use crate::support::text;

const NOTES: usize = 10;
const EXCERPT: usize = 200;

#[derive(Default)]
pub(crate) struct Memory {
    pub floors: BTreeMap<String, Floor>,
    pub subjects: HashMap<String, SubjectTally>,
    /// The newest few, the oldest of them first.
    pub notes: Vec<Observation>,
    /// Counts the observations, to tell which of two is the newer.
    clock: u64,
}

pub(crate) struct Floor {
    pub why: String,
    pub filed_at: u64,
}

#[derive(Default)]
pub(crate) struct SubjectTally {
    /// Since its last progress or reopening.
    pub attempts: u64,
    pub progress: u64,
    /// What its newest attempt said.
    pub last: String,
    pub seen_at: u64,
}

/// The field, unless it is blank.
fn named(field: &Option<String>) -> Option<&String> {
    field.as_ref().filter(|name| !name.trim().is_empty())
}

impl Memory {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn subject(&mut self, seen: &Observation) -> Option<&mut SubjectTally> {
        let now = self.tick();
        let subject = self.subjects.entry(named(&seen.subject)?.clone()).or_default();
        subject.seen_at = now;
        Some(subject)
    }

    pub(super) fn progress(&mut self, seen: &Observation) {
        if let Some(subject) = self.subject(seen) {
            (subject.progress, subject.attempts) = (subject.progress + 1, 0);
        }
    }

    pub(super) fn attempt(&mut self, seen: &Observation) {
        if let Some(subject) = self.subject(seen) {
            subject.attempts += 1;
            subject.last = text::head(seen.said(), EXCERPT).into();
        }
    }

    /// The reason that closed a key stands until the key is reopened.
    pub(super) fn floor(&mut self, seen: Observation) {
        if let Some(key) = named(&seen.key) {
            let floor = Floor { why: seen.why.or(seen.note).unwrap_or_default(), filed_at: self.tick() };
            self.floors.entry(key.clone()).or_insert(floor);
        }
    }

    pub(super) fn reopen(&mut self, seen: &Observation) {
        let now = self.tick();
        if let Some(key) = &seen.key {
            self.floors.remove(key);
        }
        if let Some(subject) = seen.subject.as_ref().and_then(|name| self.subjects.get_mut(name)) {
            (subject.attempts, subject.seen_at) = (0, now);
        }
    }

    pub(super) fn note(&mut self, seen: Observation) {
        self.notes.push(seen);
        self.notes.drain(..self.notes.len().saturating_sub(NOTES));
    }
}
