//! What every way of working shares: the journal and its state, the budget, and the work so far. It writes the journal
//! and the loop's scratch, and the project only through `ops`.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::decision::LoopFacts;
use super::fixer::{Fixer, FixerRun};
use super::journal::{Event, Round, RoundKind};
use super::out_folder::OutFolder;
use super::round_result::RoundResult;
use super::work::Work;
use super::{Journal, LoopState, Settings};
use crate::fence::Isolation;
use crate::ops::steady::{Judged, Merging};
use crate::ops::{self, Landing, Outcome, Proposed, steady};
use crate::oracle;
use crate::oracle::Colour;
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::units::Span;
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

    pub fn spent(&self) -> Duration {
        self.spent_before + self.started.elapsed()
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.state.limits.time_ms.map(|limit| Duration::from_millis(limit).saturating_sub(self.spent()))
    }

    pub fn is_out_of_time(&self) -> bool {
        self.time_left().is_some_and(|left| left.is_zero())
    }

    /// When the time budget ends.
    fn deadline(&self) -> Option<Instant> {
        self.time_left().map(|left| Instant::now() + left)
    }

    /// The checks' runner. They get a little more than the budget, so that the last round's work is judged.
    pub fn for_checks(&self) -> Runner {
        let longest = self.state.run.rounds.first().map_or(0.0, |round| round.duration_s);
        let grace = Duration::from_secs(1)
            + Duration::try_from_secs_f64(longest * 2.0).unwrap_or_default().min(LONGEST_BACK_OFF);
        let mut runner = self.runner.clone();
        runner.deadline = self.deadline().map(|deadline| deadline + grace);
        runner
    }

    /// The fixer's runner, which ends with the budget and does not see the holdout.
    pub fn for_fixer(&self, fixer: &Fixer) -> Runner {
        let mut runner = oracle::blinded_by(&fixer.runner, self.work.slot().terms.holdout.as_ref());
        runner.deadline = self.deadline();
        runner
    }

    /// Whether a token budget is set, and a fixer that ended well did not say what it used.
    pub fn is_unmetered(&self, made: &FixerRun) -> bool {
        made.tokens.is_none()
            && made.failure.is_none()
            && made.exit_code == 0
            && self.state.limits.tokens.is_some()
    }

    /// Sleeps, but not past the budget.
    pub fn sleep(&self, time: Duration) -> Result<()> {
        self.runner.control.cancel.sleep(self.time_left().map_or(time, |left| left.min(time)))
    }

    /// The wait before the next try after so many rate limits in a row.
    pub fn back_off(&self, in_a_row: u32) -> Duration {
        self.settings
            .pause()
            .saturating_mul(1 << in_a_row.min(16))
            .min(LONGEST_BACK_OFF.max(self.settings.pause()))
    }

    /// The line that a terminal shows for a round, with what is left of the budget.
    pub fn announce(&self, label: &str, state: &str, headline: &str) {
        let time = self.time_left().map(|left| Span(Duration::from_secs(left.as_secs())).to_string());
        let tokens =
            self.state.limits.tokens.map(|most| format!("{} tokens", most.saturating_sub(self.state.tokens)));
        let left: Vec<_> = time.into_iter().chain(tokens).collect();
        let left = if left.is_empty() { String::new() } else { format!(" ({} left)", left.join(", ")) };
        self.runner.control.observer.news(&format!("{label}: {state}: {headline}{left}"));
    }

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

const LONGEST_BACK_OFF: Duration = Duration::from_secs(30 * 60);
