//! The way of one change: its own run, and then its landing. Where nothing else is going on, it lands at once and never
//! sees the queue.

use std::time::Instant;

use super::branch;
use super::entrant::Entrant;
use super::judged::{green_today, settle};
use super::queue::{Fate, Queued};
use super::watch::{Drift, Watch, restless};
use crate::ErrorCode;
use crate::commit::{Lock, Queue};
use crate::fence::Isolation;
use crate::ops::attempt::Attempt;
use crate::ops::landing::Landing;
use crate::oracle::{Colour, GreenRecord};
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::text;
use crate::tree::Change;

/// How often the queue may turn a change down that then passes by itself.
const MOST_REFUSALS: usize = 3;

/// Judges a sealed change that is not to land now.
pub(in crate::ops) fn conclude(runner: &Runner, base: Base, change: Change, policy: &Policy) -> Attempt {
    match settle(runner, base, &change, policy) {
        Ok(settled) => Attempt { green: settled.record(), verdict: settled.verdict, ..Attempt::of(change) },
        Err(error) => Attempt::of(change).failed(error),
    }
}

/// Lands a change that is not empty, without a run of its own if its `kept` green still holds. Before the change waits
/// for others, `keep` gets it, so that a kill in the queue loses nothing.
pub(in crate::ops) fn judge_and_land(
    watch: Watch<'_>,
    change: Change,
    landing: &Landing,
    kept: Option<&GreenRecord>,
    keep: &mut dyn FnMut(&Change),
) -> Attempt {
    let arrival = landing.arrival(watch.runner, &change, watch.policy);
    let attempt = match &landing.branch {
        Some(name) => branch::conclude(watch, &arrival, (name, landing.exact), kept),
        None => Entrant::new(watch, arrival).and_then(|mut entrant| {
            entrant.recall(kept, None)?;
            Ok(entrant.see_through(keep))
        }),
    };
    attempt.unwrap_or_else(|error| Attempt::of(change).failed(error))
}

/// For a change that is to land together with others: gives it ready for the queue, or else its verdict.
pub(in crate::ops) fn enter<'a>(
    mut entrant: Entrant<'a>,
    kept: Option<&GreenRecord>,
) -> std::result::Result<Entrant<'a>, Box<Attempt>> {
    let mut run = || {
        entrant.recall(kept, None)?;
        Ok(entrant.green.is_some() || entrant.run(true)? && entrant.look_for_drift().map(|()| true)?)
    };
    match run() {
        Ok(true) => Ok(entrant),
        Ok(false) => Err(entrant.attempt().into()),
        Err(error) => Err(entrant.attempt().failed(error).into()),
    }
}

/// Lands a change that this process has seen green with `isolation`. If the project has changed since, the queue
/// judges it again. Says whether it has landed; if not, a run of its own will tell why.
pub(in crate::ops) fn land_entrant(
    mut entrant: Entrant<'_>,
    record: &GreenRecord,
    isolation: Option<&Isolation>,
) -> Result<Option<Attempt>> {
    entrant.recall(Some(record), isolation)?;
    entrant.watch.isolation = entrant.watch.isolation.or(isolation.cloned());
    if entrant.watch.isolation.is_none() {
        return Ok(None);
    }
    match entrant.land_or_queue(None) {
        Ok(Fate::Landed(receipt, change)) => Ok(Some(entrant.landed(receipt, change))),
        Err(error) if error.kind != ErrorKind::Conflict => Err(error),
        _ => Ok(None),
    }
}

impl Entrant<'_> {
    fn recall(&mut self, kept: Option<&GreenRecord>, known: Option<&Isolation>) -> Result<()> {
        if let Some(record) = kept {
            self.green = green_today(&mut self.watch, &self.arrival.change, record, known)?;
        }
        Ok(())
    }

    /// Says whether the run was green.
    fn run(&mut self, second_chance: bool) -> Result<bool> {
        self.watch.freshen(&self.arrival.change)?;
        let start = Instant::now();
        self.verdict = self.watch.judge_once_or_twice(&self.arrival.change, second_chance)?;
        self.took = start.elapsed();
        Ok(self.verdict.colour() == Colour::Green)
    }

    /// Turns a green run into a `Green` if the project stood still under it, and else allows another.
    fn look_for_drift(&mut self) -> Result<()> {
        let (drift, change) = (self.watch.drift(&self.verdict)?, &self.arrival.change);
        self.watch.require_config()?;
        if matches!(drift, Drift::None) {
            // The commit itself looks at each path that it swaps.
            self.green = self.watch.bind(change, &self.verdict);
            return Ok(());
        }
        if !self.arrival.wish.merges {
            self.watch.require_fit(change)?;
        }
        self.watch.allow_again(&drift, !self.watch.saw_landing())
    }

    fn see_through(mut self, keep: &mut dyn FnMut(&Change)) -> Attempt {
        let announcement = Queue(&self.runner().project.store).announce();
        let at_once = if self.green.is_some() { Ok(None) } else { self.run_and_land(true) };
        let fate = at_once.transpose().unwrap_or_else(|| {
            keep(&self.arrival.change);
            self.land_or_queue(announcement)
        });
        self.follow(fate)
    }

    /// `None` for a green that cannot land at once.
    fn run_and_land(&mut self, second_chance: bool) -> Result<Option<Fate>> {
        if !self.run(second_chance)? {
            return Ok(Some(Fate::Red(Vec::new())));
        }
        // With the lock held from before the last look at the tree, that one look is enough.
        let lock = Lock::try_take(&self.runner().project)?;
        self.look_for_drift()?;
        let land = |(lock, green)| Ok(Fate::Landed(self.land(lock, green)?, self.arrival.change.clone()));
        lock.as_ref().zip(self.green.as_ref()).map(land).transpose()
    }

    fn land_or_queue(&mut self, announcement: Option<std::fs::File>) -> Result<Fate> {
        let queued = Queued::post(self)?;
        drop(announcement);
        queued.wait(self)
    }

    /// A change that the queue turns down runs by itself on the tree that the others have made, so that its report
    /// holds a verdict of its own.
    pub(in crate::ops) fn follow(mut self, mut fate: Result<Fate>) -> Attempt {
        let mut beside = Vec::new();
        for _ in 0..=MOST_REFUSALS {
            match fate {
                Err(error) => return self.attempt().failed(error),
                Ok(Fate::Landed(receipt, change)) => return self.landed(receipt, change),
                Ok(Fate::Red(names)) => {
                    return self.red_beside(if beside.is_empty() { names } else { beside });
                }
                Ok(Fate::Refused(names)) => beside = names,
            }
            let at_once = self.move_to_today().and_then(|()| self.run_and_land(false));
            fate = at_once.transpose().unwrap_or_else(|| self.land_or_queue(None));
        }
        self.attempt().failed(restless(format!("it failed beside {}", text::some(beside))))
    }

    fn red_beside(mut self, names: Vec<String>) -> Attempt {
        if self.verdict.colour() == Colour::Red && !names.is_empty() {
            let message =
                format!("it passed alone, and fails beside what has landed since: {}", text::some(names));
            let hint = "mend it in its scratch, or take the other back with `sandbox undo ID`; `sandbox log` has the ids";
            self.verdict.objection.get_or_insert(Error::new(ErrorCode::RedBeside, message, hint));
        }
        self.attempt()
    }
}
