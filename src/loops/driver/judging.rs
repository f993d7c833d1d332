//! Judges the work and its candidates on today's project, and records what stays.

use std::time::Instant;

use super::Driver;
use crate::loops::fixer::FixerRun;
use crate::loops::journal::{Event, Round, RoundKind};
use crate::loops::round_result::RoundResult;
use crate::loops::trial::Trial;
use crate::ops::{self, Outcome, Proposed};
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Error, ErrorKind, Result};
use crate::tree::{self, Change};

impl Driver<'_> {
    /// The policy for this round. Without hooks, only its checks and exits run.
    pub fn policy(&self, policy: &Policy, with_hooks: bool) -> Policy {
        let mut policy = policy.clone();
        if let Some((judge, tier)) = policy.terms.judge.as_mut().zip(self.tier()) {
            judge.variables.insert("MODEL_TIER".into(), tier.into());
        }
        Policy { lint: policy.lint.filter(|_| with_hooks), overrules: with_hooks, ..policy }
    }

    /// Today's base, with the work moved onto it if the project has changed under it.
    pub fn base(&mut self) -> Result<Base> {
        let base = self.runner.base()?;
        if !self.work.change.conflicts(base.root())?.is_empty() {
            self.move_to(tree::rebase(&self.work.change, base.root(), &self.runner.project.store.packs())?)?;
        }
        Ok(base)
    }

    fn move_to(&mut self, change: Change) -> Result<()> {
        if change.digest() != self.work.change.digest() {
            self.work.set_pending(&change)?;
            // Nothing is left of work that landed just before a crash.
            let digest = change.digest();
            self.record(if change.is_empty() {
                Event::Landed { digest }
            } else {
                Event::Rebased { digest }
            })?;
            self.work.set(change, Outcome::Unverified)?;
            self.trial = None;
        }
        Ok(())
    }

    /// Judges the work as it stands.
    pub fn try_work(&mut self, policy: &Policy) -> Result<Trial> {
        let base = self.base()?;
        let trial = Trial::run(&self.for_checks(), base, self.work.change.clone(), policy)?;
        self.move_to(trial.change.clone()).map(|()| trial)
    }

    /// Has a candidate on disk, so that a resume judges it without running the fixer again.
    pub fn seal(&mut self, change: &Change) -> Result<()> {
        self.work.set_pending(change)?;
        self.record(Event::Sealed { digest: change.digest() })
    }

    /// The candidate that a killed run had sealed and not yet judged.
    pub fn unjudged(&self) -> Option<FixerRun> {
        self.work.pending(self.state.sealed).map(|change| FixerRun { change, ..FixerRun::default() })
    }

    /// Runs the `[[prepare]]` steps and the checks on a candidate that has passed the screening.
    pub fn try_out(
        &self,
        runner: &Runner,
        policy: &Policy,
        base: Base,
        change: Change,
        mut result: RoundResult,
    ) -> Result<RoundResult> {
        let start = Instant::now();
        let trial =
            ops::prepare(runner, &base, change.clone()).and_then(
                |Proposed { change, failure }| match failure {
                    Some(verdict) => Ok(Trial { change, verdict, green: None }),
                    None => Trial::run(runner, base, change, policy),
                },
            );
        let trial = trial.map_err(|error| self.set_aside(&change, error))?;
        result.change = Some(trial.change.clone()).filter(|_| trial.verdict.objection.is_none());
        result = result.with(trial, start);
        result.round.tree = Some(self.landed_tree ^ change.fingerprint());
        Ok(result)
    }

    /// A candidate that cannot be merged becomes a scratch of its own, so that a resume does not meet it again.
    fn set_aside(&self, candidate: &Change, error: Error) -> Error {
        if error.kind != ErrorKind::Conflict {
            return error;
        }
        match self.work.set_aside(candidate) {
            Ok(name) => Error { hint: format!("the candidate is kept as {name}; {}", error.hint), ..error },
            Err(failure) => failure,
        }
    }

    /// Records a round. With `stays`, that trial's change is the work from now on.
    pub fn conclude(&mut self, mut round: Round, stays: Option<Trial>) -> Result<()> {
        if round.kind != RoundKind::Baseline && stays.is_some() {
            round.kind = RoundKind::Kept;
        }
        let moved =
            stays.as_ref().map(|trial| trial.change.clone()).filter(|_| round.kind == RoundKind::Kept);
        if let Some(change) = &moved {
            self.work.set_pending(change)?;
            round.digest = Some(change.digest());
        }
        let verdict = if round.goal || round.passed && round.checked {
            Outcome::Green
        } else if round.passed {
            Outcome::Unverified
        } else {
            Outcome::Red
        };
        self.record(round.into())?;
        match moved {
            Some(change) => self.work.set(change, verdict)?,
            None => self.work.clear_pending(),
        }
        self.trial = stays.or(self.trial.take());
        Ok(())
    }
}
