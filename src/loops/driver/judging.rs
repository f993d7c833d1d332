//! Judges the work and its candidates on today's project, and records what stays.

use std::time::Instant;

use super::Driver;
use crate::loops::fixer::FixerRun;
use crate::loops::journal::{Event, Round, RoundKind};
use crate::loops::round_result::RoundResult;
use crate::ops::steady::{Judged, Merging};
use crate::ops::{self, Outcome, Proposed, steady};
use crate::oracle::Colour;
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Error, ErrorKind, Result};
use crate::tree::Change;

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
        let base = self.work.slot().base_today(self.runner)?;
        self.move_to(steady::merge(
            &self.work.change,
            &base.tree(),
            Merging::Allowed,
            &self.runner.project.store,
        )?)?;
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
            self.work.set(change, Outcome::Unverified, None)?;
            self.trial = None;
        }
        Ok(())
    }

    /// Judges the work as it stands.
    pub fn try_work(&mut self, policy: &Policy) -> Result<Judged> {
        let base = self.base()?;
        let trial = steady::judge(&self.for_checks(), base, &self.work.change, policy)?;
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
        change: Change,
        mut result: RoundResult,
    ) -> Result<RoundResult> {
        let (start, base) = (Instant::now(), self.work.slot().base_today(runner)?);
        let merged = steady::merge(&change, &base.tree(), Merging::Allowed, &runner.project.store);
        let trial = merged.and_then(|change| ops::prepare(runner, &base, change)).and_then(
            |Proposed { change, failure }| match failure {
                Some(verdict) => Ok(Judged { change, verdict }),
                None => steady::judge(runner, base, &change, policy),
            },
        );
        let trial = trial.map_err(|error| self.set_aside(&change, error))?;
        if trial.verdict.colour() == Colour::Held {
            self.work.hold(&trial)?;
        }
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
    pub fn conclude(&mut self, mut round: Round, stays: Option<Judged>) -> Result<()> {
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
            Some(change) => self.work.set(change, verdict, stays.as_ref().map(|trial| &trial.verdict))?,
            None => self.work.drop_candidate()?,
        }
        self.trial = stays.or(self.trial.take());
        Ok(())
    }
}
