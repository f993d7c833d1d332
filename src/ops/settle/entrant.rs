//! A change that has been green by itself, on its way into the project.

use std::time::Duration;

use super::watch::Watch;
use crate::commit::{self, Arrival, Committer, HostGit, Lock, Receipt};
use crate::ops::attempt::{Attempt, Landed};
use crate::ops::landed::after_landing;
use crate::oracle::{self, Green, Verdict};
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::support::text;
use crate::tree::{self, Change};

pub(in crate::ops) struct Entrant<'a> {
    pub(super) watch: Watch<'a>,
    pub(super) arrival: Arrival,
    /// Of its last run by itself. It is empty where a kept green stood in for that.
    pub(super) verdict: Verdict,
    /// Its green on the watch's base, unless the project changed under the run.
    pub(super) green: Option<Green>,
    /// How long that run took.
    pub(super) took: Duration,
    /// What to tell the user if it lands.
    notes: Vec<String>,
}

impl<'a> Entrant<'a> {
    /// It refuses now what git would refuse after the checks.
    pub fn new(watch: Watch<'a>, arrival: Arrival) -> Result<Self> {
        let project = &watch.runner.project;
        let mut notes = commit::side_effects(&project.root, &arrival.change);
        // A secret must not get as far as the repository's objects. The verdict will name it.
        let leaks = || oracle::leaks(watch.runner, &arrival.change, &watch.policy.terms.blockers);
        if arrival.wish.message.is_some() && leaks()?.is_empty() {
            let git = HostGit::open(project)?;
            let rehearsal = Committer::new(&git, None)?.rehearse(&arrival.change);
            // An overlap with what has been committed since is a conflict, for which there is a way out.
            let ignored = rehearsal.or_else(|error| watch.require_fit(&arrival.change).and(Err(error)))?;
            if !ignored.is_empty() {
                notes.push(format!("the git commit leaves out ignored files: {}", text::some(ignored)));
            }
        }
        Ok(Self { watch, arrival, verdict: Verdict::default(), green: None, took: Duration::ZERO, notes })
    }

    pub(super) fn runner(&self) -> &'a Runner {
        self.watch.runner
    }

    /// Takes today's tree as its base, if it fits there.
    pub(super) fn move_to_today(&mut self) -> Result<()> {
        self.green = None;
        self.watch.renew()?;
        let (project, change) = (&self.watch.runner.project, &mut self.arrival.change);
        if self.arrival.wish.merges && !change.clashes(&project.root)?.is_empty() {
            *change = tree::rebase(change, &project.root, &project.store.packs())?;
        }
        self.watch.require_fit(change)
    }

    /// Lands it by itself.
    pub(super) fn land(&self, lock: &Lock<'_>, green: &Green) -> Result<Option<Receipt>> {
        let receipt = lock.land(green, std::slice::from_ref(&self.arrival))?.pop();
        after_landing(self.runner(), green);
        Ok(receipt)
    }

    /// `change` is what it came to after any merge.
    pub(super) fn landed(self, receipt: Option<Receipt>, change: Change) -> Attempt {
        let control = &self.runner().control;
        self.notes.iter().for_each(|note| control.warn(note.clone()));
        if self.arrival.wish.message.is_some()
            && receipt.as_ref().is_some_and(|receipt| receipt.git.is_none())
        {
            control.warn("no git commit was made, since git sees no difference".into());
        }
        Attempt { change: Some(change), committed: true, landed: receipt.map(Landed::from), ..self.attempt() }
    }

    /// What there is to report so far.
    pub(super) fn attempt(self) -> Attempt {
        let held = self
            .watch
            .isolation
            .filter(|_| self.verdict.runs().next().is_none() && self.verdict.objection.is_none());
        Attempt { verdict: self.verdict, held, ..Attempt::of(self.arrival.change) }
    }
}

impl From<Receipt> for Landed {
    fn from(Receipt { id, git }: Receipt) -> Self {
        let (commit, branch) = git.map(|git| (git.commit, git.branch)).unzip();
        Self { id, commit, branch: branch.flatten() }
    }
}
