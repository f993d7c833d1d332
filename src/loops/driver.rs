//! What every way of working shares: the journal and its state, the clock, the work so far, and landing it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::decision::{LoopFacts, LoopLimits};
use super::fixer::{Fixer, FixerRun};
use super::journal::{CampaignStart, Event, Round, RoundKind, Start};
use super::round_result::RoundResult;
use super::trial::Trial;
use super::work::Work;
use super::{Journal, LoopState, Settings};
use crate::fence::Isolation;
use crate::ops::{self, Outcome, Proposed, Slot};
use crate::project::policy::Policy;
use crate::project::store::Shelf;
use crate::scratch::{Base, Runner};
use crate::support::error::{Error, ErrorKind, Result};
use crate::tree::{self, Change};

/// The version of the journal's records.
const VERSION: u32 = 1;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30 * 60);

pub(super) struct Driver<'a> {
    pub runner: &'a Runner,
    pub settings: &'a Settings,
    pub fixer: Option<&'a Fixer>,
    pub journal: &'a Journal,
    pub state: LoopState,
    pub work: Work<'a>,
    pub isolation: Isolation,
    /// The last trial of the work as it stands.
    pub trial: Option<Trial>,
    /// What this process has landed.
    pub landed: Vec<Change>,
    /// The fingerprint of all that it has landed.
    pub landed_tree: u64,
    started: Instant,
    spent_before: Duration,
}

/// The loop's own folder in the store.
pub(super) fn folder(runner: &Runner, id: &str) -> Result<PathBuf> {
    crate::scratch::Scratches::check_name(id)?;
    Ok(runner.project.store.shelf(Shelf::Loops)?.join(id))
}

pub(super) struct Opening<'a> {
    pub journal: &'a Journal,
    pub state: LoopState,
    pub id: &'a str,
    pub scratch: &'a str,
    pub slot: Slot<'a>,
    pub isolation: Isolation,
    pub campaign: Option<CampaignStart>,
    pub limits: LoopLimits,
    /// Time spent by earlier runs that counts against the budget.
    pub spent: Duration,
}

impl<'a> Driver<'a> {
    pub fn open(
        runner: &'a Runner,
        settings: &'a Settings,
        fixer: Option<&'a Fixer>,
        opening: Opening<'a>,
    ) -> Result<Self> {
        let Opening { journal, state, id, scratch, slot, isolation, campaign, limits, spent } = opening;
        let mut work = Work::open(slot, scratch, folder(runner, id)?)?;
        if let Some(change) = work.pending(state.work).filter(|_| state.sealed.is_none()) {
            work.set(change, Outcome::Unverified)?;
        }
        let (started, landed) = (Instant::now(), Vec::new());
        let mut driver = Self {
            runner,
            settings,
            fixer,
            journal,
            state,
            work,
            isolation,
            trial: None,
            landed,
            landed_tree: 0,
            started,
            spent_before: spent,
        };
        let start = Start {
            campaign,
            pid: Some(std::process::id().into()),
            version: Some(VERSION),
            id: Some(id.into()),
            scratch: Some(scratch.into()),
            limits: Some(limits),
        };
        driver.record(Event::Start(start.into())).map(|()| driver)
    }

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
    pub fn deadline(&self) -> Option<Instant> {
        self.time_left().map(|left| Instant::now() + left)
    }

    /// The checks' runner. They get a little more than the budget, so that the last round's work is judged.
    pub fn for_checks(&self, runner: &Runner) -> Runner {
        let longest = self.state.run.rounds.first().map_or(0.0, |round| round.duration_s);
        let grace = Duration::from_secs(1)
            + Duration::try_from_secs_f64(longest * 2.0).unwrap_or_default().min(LONGEST_BACK_OFF);
        let mut runner = runner.clone();
        runner.deadline = self.deadline().map(|deadline| deadline + grace);
        runner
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

    /// The policy as it stands now that the tests have been counted. Without hooks, only its checks and exits run.
    pub fn policy(&self, policy: &Policy, with_hooks: bool) -> Policy {
        let mut policy = policy.clone();
        policy.least_tests.extend(self.state.run.counts.clone());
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
        let trial = Trial::run(&self.for_checks(self.runner), base, self.work.change.clone(), policy)?;
        self.move_to(trial.change.clone()).map(|()| trial)
    }

    /// Has a candidate on disk, so that a resume judges it without running the fixer again.
    pub fn seal(&mut self, change: &Change) -> Result<()> {
        self.work.set_pending(change)?;
        self.record(Event::Sealed { digest: change.digest() })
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

    /// Whether a token budget is set, and the fixer did not say what it used.
    pub fn is_unmetered(&self, made: &FixerRun) -> bool {
        made.tokens.is_none() && made.failure.is_none() && self.state.limits.tokens.is_some()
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
        self.work.slot.terms.least_tests.extend(self.state.run.counts.clone());
        match moved {
            Some(change) => self.work.set(change, verdict)?,
            None => self.work.clear_pending(),
        }
        self.trial = stays.or(self.trial.take());
        Ok(())
    }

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
            if ops::land_if_green_holds(self.runner, &trial.change, policy, green, trial.verdict.isolation())?
                .is_some()
            {
                self.landed_tree ^= trial.change.fingerprint();
                self.landed = vec![trial.change.clone()];
                self.record(Event::Landed { digest: trial.change.digest() })?;
                self.work.set(Change::default(), Outcome::Green)?;
                self.trial = Some(Trial { green: None, ..trial });
                return Ok(None);
            }
        }
        Err(Error::conflict(
            "drift",
            "conflict: the project kept changing while the green was to land",
            "run `sandbox commit` when it is quiet",
        ))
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

    /// The line that a terminal shows for a round.
    pub fn announce(&self, label: &str, state: &str, headline: &str) {
        let time = self
            .time_left()
            .map(|left| format!("{}", crate::support::units::Span(Duration::from_secs(left.as_secs()))));
        let tokens =
            self.state.limits.tokens.map(|most| format!("{} tokens", most.saturating_sub(self.state.tokens)));
        let left: Vec<_> = time.into_iter().chain(tokens).collect();
        let left = if left.is_empty() { String::new() } else { format!(" ({} left)", left.join(", ")) };
        self.runner.control.observer.news(&format!("{label}: {state}: {headline}{left}"));
    }
}
