//! `land`: the one way into the project, for one change or several, the checkout or a branch, a verb or a loop.
//!
//! Each change is merged with its target and judged by itself. A green that nothing is in the way of lands at once. Any
//! other leaves a ticket, and whoever gets the project's lock judges the waiting changes together and lands them.

mod bisect;
mod git_commit;
mod queue;
mod stack;

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::{Duration, Instant};

use bisect::side_by_side;
use queue::{Place, Turn};
use stack::{Stack, merge};

use super::attempt::Attempt;
use super::steady::{Retries, confirm};
use crate::commit::{self, Arrival, Landed, Landings, Lock, Queue, Target};
use crate::oracle::{self, Colour, Green, Verdict, VerdictMemory};
use crate::project::config::Setup;
use crate::project::policy::Policy;
use crate::scratch::{Base, Drift, Runner, outputs};
use crate::support::error::{Error, ErrorCode, ErrorKind, Result};
use crate::support::text;
use crate::tree::{Change, Globs};

/// A change that is to land.
pub(crate) struct Candidate<'a> {
    pub runner: &'a Runner,
    pub policy: Policy,
    pub target: Target,
    /// The walked project.
    pub today: Base,
    pub arrival: Arrival,
    /// A verdict on it that this process has just had.
    pub verdict: Option<Verdict>,
}

/// Gives what became of each candidate, in their order. `before_waiting` is called unless all is over at once, so that
/// a kill in the queue loses nothing.
pub(crate) fn land(candidates: Vec<Candidate<'_>>, before_waiting: impl FnOnce()) -> Vec<Attempt> {
    let announcement = candidates.first().and_then(|first| Queue(&first.runner.project.store).announce());
    let mut entries = side_by_side(candidates, |candidate| {
        let mut entry = Entry::new(candidate);
        entry.step(Entry::enter);
        entry
    });
    if let [only] = &mut entries[..] {
        only.step(Entry::land_at_once);
    }
    if entries.iter().any(|entry| entry.end.is_none()) {
        before_waiting();
    }
    // Every ticket is there before the first is served.
    entries.iter_mut().for_each(|entry| entry.step(Entry::join_queue));
    drop(announcement);
    entries.iter_mut().for_each(|entry| entry.step(Entry::take_turns));
    entries.into_iter().map(Entry::attempt).collect()
}

enum End {
    /// With what the change came to after any merge.
    Landed(Landed, Change),
    /// The target holds all of it already.
    Needless,
    /// The verdict says why.
    NotGreen,
    Failed(Error),
}

/// A candidate on its way.
struct Entry<'a> {
    runner: &'a Runner,
    policy: Policy,
    target: Target,
    first: Base,
    arrival: Arrival,
    /// Of its last run by itself.
    verdict: Verdict,
    /// What that was on.
    base: Option<Base>,
    /// How long its first run took.
    took: Duration,
    retries: Retries<'a>,
    place: Option<Place>,
    /// What has landed since it was first green, or what it failed beside in a shared run.
    rivals: Vec<String>,
    /// What to tell the user if it lands.
    notes: Vec<String>,
    end: Option<End>,
}

impl<'a> Entry<'a> {
    fn new(Candidate { runner, policy, target, today, arrival, verdict }: Candidate<'a>) -> Self {
        let (retries, policy) = (Retries::new(runner, &policy, &today), Policy { recalls: true, ..policy });
        let (verdict, took) = (verdict.unwrap_or_default(), Duration::ZERO);
        Self {
            runner,
            policy,
            target,
            first: today,
            arrival,
            verdict,
            base: None,
            took,
            retries,
            place: None,
            rivals: Vec::new(),
            notes: Vec::new(),
            end: None,
        }
    }

    /// Takes a step, unless an earlier one was the last.
    fn step(&mut self, step: impl FnOnce(&mut Self) -> Result<Option<End>>) {
        if self.end.is_none() {
            self.end = step(self).unwrap_or_else(|error| Some(End::Failed(error)));
        }
    }

    fn enter(&mut self) -> Result<Option<End>> {
        let start = Instant::now();
        if self.target == Target::Checkout {
            self.notes = commit::side_effects(&self.runner.project.root, &self.arrival.change);
            let reads = |step: &&Setup| {
                Globs::new(&step.inputs)
                    .is_ok_and(|inputs| self.arrival.change.paths().any(|path| inputs.matches(path)))
            };
            let steps = self.runner.project.config.setup.iter().filter(reads);
            self.notes.extend(
                steps.map(|step| format!("your own packages are as they were; `{}` updates them", step.run)),
            );
        }
        // A loop's verdict says nothing of a git commit, but its run is remembered.
        self.arrival.request.provenance.summary = self.verdict.summary();
        let end = if self.verdict.green().is_some() && self.arrival.request.message.is_none() {
            None
        } else {
            self.judge_alone(self.first.clone())?
        };
        self.took = start.elapsed();
        Ok(end)
    }

    /// `None` for a green. The commit will see whether the project stood still under that.
    fn judge_alone(&mut self, today: Base) -> Result<Option<End>> {
        self.until_steady(today, |entry, base| entry.round(&base))
    }

    fn until_steady<T>(
        &mut self,
        today: Base,
        mut round: impl FnMut(&mut Self, Base) -> Result<ControlFlow<T, Drift>>,
    ) -> Result<T> {
        let mut retries = self.retries;
        let value = retries.until_steady(today, |today| round(self, self.target.base(self.runner, today)?));
        self.retries = retries;
        value
    }

    /// Merges the change with `base`, and judges it there.
    fn round(&mut self, base: &Base) -> Result<ControlFlow<Option<End>, Drift>> {
        let (runner, change) = (self.runner, self.merged(base)?);
        // A secret must not get as far as the repository's objects. The verdict will name it.
        if self.arrival.request.message.is_some()
            && oracle::leaks(runner, &change, &self.policy.terms.blockers)?.is_empty()
        {
            let (along, notes) = git_commit::rehearse(runner, &self.target, &change)?;
            self.arrival.request.along = along;
            self.notes.extend(notes);
        }
        let judged = self.judge(runner, base, &change);
        let verdict = match judged {
            Ok(verdict) if verdict.green().is_some() && !change.is_empty() => verdict,
            judged => {
                match confirm(&VerdictMemory { runner, base, change: &change, policy: &self.policy }, judged)?
                {
                    Break(verdict) => verdict,
                    Continue(drift) => return Ok(Continue(drift)),
                }
            }
        };
        self.arrival.request.provenance.summary = verdict.summary();
        (self.verdict, self.base) = (verdict, Some(base.clone()));
        Ok(Break(match self.verdict.green() {
            Some(_) => change.is_empty().then_some(End::Needless),
            None => Some(End::NotGreen),
        }))
    }

    fn judge(&self, runner: &Runner, base: &Base, change: &Change) -> Result<Verdict> {
        let mut verdict = oracle::judge(runner, base, change, &self.policy)?;
        if self.target == Target::Checkout && self.arrival.request.message.is_some() {
            let committed = Landings(&runner.project.store).before(&self.arrival.request.along, change)?;
            git_commit::judge_alone(runner, &self.policy, &mut verdict, &committed)?;
        }
        Ok(verdict)
    }

    fn merged(&self, base: &Base) -> Result<Change> {
        merge(&self.arrival, &base.tree(), &self.runner.project.store).map_err(|error| {
            let fits = |tree| {
                crate::tree::clashes(&self.arrival.change, &tree).is_ok_and(|clashes| clashes.is_empty())
            };
            let is_head = base.commit.is_some() && base.commit == self.runner.project.head().commit;
            match error.code {
                ErrorCode::MergeConflict if is_head && fits(self.first.tree()) => {
                    commit::inseparable(&error.message)
                }
                _ => error,
            }
        })
    }

    fn land_at_once(&mut self) -> Result<Option<End>> {
        let Some(lock) = Lock::try_take(&self.runner.project)? else { return Ok(None) };
        Ok(self.commit_alone(&lock)?.break_value())
    }

    /// Lands its own green, if the target is still as that found it.
    fn commit_alone(&self, lock: &Lock<'_>) -> Result<ControlFlow<End, Drift>> {
        let Some(green) = self.verdict.green() else { return Ok(Break(End::NotGreen)) };
        let arrival = Arrival { change: green.change().clone(), ticket: None, ..self.arrival.clone() };
        let landed = self.commit(lock, green, &[arrival])?;
        Ok(landed.map_break(|mut landed| End::Landed(landed.remove(0), green.change().clone())))
    }

    fn commit(
        &self,
        lock: &Lock<'_>,
        green: &Green,
        arrivals: &[Arrival],
    ) -> Result<ControlFlow<Vec<Landed>, Drift>> {
        let landed = lock.land(green, arrivals, &self.target)?;
        // The change is the project's now, so what was built with it may serve every later one.
        if landed.is_break() && self.target == Target::Checkout {
            outputs::share_setups(&self.runner.project.store, green.change().digest());
            outputs::adopt(&self.runner.project, green.change());
        }
        Ok(landed)
    }

    fn join_queue(&mut self) -> Result<Option<End>> {
        let kind =
            queue::kind(self.runner, &self.policy, (&self.target, &self.arrival.request), &self.verdict);
        self.place = Some(Place::take(self.runner, kind, &self.arrival)?);
        Ok(None)
    }

    fn take_turns(&mut self) -> Result<Option<End>> {
        loop {
            let end = match queue::wait(self.runner, self.place.as_ref())? {
                Turn::Landed(landed, change) => Some(
                    self.landed_with_others(landed, change.unwrap_or_else(|| self.arrival.change.clone())),
                ),
                // It runs by itself on the tree that the others have made, so that its report has a verdict of its own.
                Turn::Refused(rival) => {
                    (self.place, self.rivals) = (None, queue::names_of(self.runner, rival, self.first.time));
                    self.judge_alone(self.retries.live()?)?
                }
                Turn::Ours(lock) => {
                    let end = self.serve(&lock);
                    // While the lock is ours, so that nobody lands what is about to be reported as kept.
                    self.place.take_if(|_| !matches!(end, Ok(None)));
                    end?
                }
            };
            if end.is_some() {
                return Ok(end);
            }
        }
    }

    /// One turn as the holder of the lock. `None` if its own fate is still open.
    fn serve(&mut self, lock: &Lock<'_>) -> Result<Option<End>> {
        let store = &self.runner.project.store;
        let mut today = None;
        if self.waiting().len() < 2 {
            let has_news = self
                .verdict
                .green()
                .is_some_and(|green| !Landings(store).since(green.base().time).is_empty());
            match self.commit_alone(lock)? {
                Break(end) => return Ok(Some(end)),
                // The lock keeps further landings out, so one that came first costs no retry.
                Continue(_) if has_news => {}
                Continue(drift) => today = Some(self.retries.after(&drift)?),
            }
        }
        self.place.iter().try_for_each(|place| place.wait_for_peers(self.runner, self.took))?;
        let today = today.map_or_else(|| self.retries.live(), Ok)?;
        self.until_steady(today, |entry, base| {
            let stack = Stack::new(&base, entry.waiting(), store)?;
            if entry.merged(&base)?.is_empty() || stack.arrivals.iter().all(|arrival| entry.is_own(arrival)) {
                entry.rivals = queue::landed_between(entry.runner, entry.first.time, base.time);
                return Ok(match entry.round(&base)? {
                    Break(None) => entry.commit_alone(lock)?.map_break(Some),
                    other => other,
                });
            }
            entry.serve_stack(lock, &stack).or_else(|error| match error.kind {
                ErrorKind::Stopped => Err(error),
                // The cause may lie in another's change, so this one goes on by itself.
                _ => {
                    entry.place = None;
                    Ok(Break(None))
                }
            })
        })
    }

    /// Lands as much of the stack as is green together, and turns down the change that is in the way of the rest.
    fn serve_stack(&self, lock: &Lock<'_>, stack: &Stack<'_>) -> Result<ControlFlow<Option<End>, Drift>> {
        let (queue, found) = (
            Queue(&self.runner.project.store),
            stack.search(|base, sum| {
                // What the run warns of concerns other callers' changes too, and each has heard its own.
                Ok(self.judge(&self.runner.branch()?, base, sum)?.green().cloned())
            })?,
        );
        let (batch, mut own) = (&stack.arrivals[..found.passed], None);
        if let Some(green) = &found.green {
            if !queue.claim(batch) {
                return Ok(Break(None));
            }
            match self.commit(lock, green, batch)? {
                Break(landed) => own = batch.iter().zip(landed).find(|(arrival, _)| self.is_own(arrival)),
                Continue(drift) => return Ok(Continue(drift)),
            }
        }
        let refused = found.culprit.map_or(Ok(()), |(ticket, rival)| queue.refuse(&ticket, &rival));
        match own {
            Some((arrival, landed)) => {
                Ok(Break(Some(self.landed_with_others(landed, arrival.change.clone()))))
            }
            None => refused.map(|()| Break(None)),
        }
    }

    /// The changes that may share its run, and itself.
    fn waiting(&self) -> Vec<Arrival> {
        self.place.iter().flat_map(|place| Queue(&self.runner.project.store).waiting(place.kind)).collect()
    }

    fn is_own(&self, arrival: &Arrival) -> bool {
        arrival.ticket.as_ref() == self.place.as_ref().map(|place| &place.ticket.name)
    }

    fn landed_with_others(&self, landed: Landed, change: Change) -> End {
        self.runner
            .control
            .warn("it landed after a run of the checks that it shared with other changes".into());
        End::Landed(landed, change)
    }

    fn attempt(self) -> Attempt {
        let Self { runner, arrival, mut verdict, base, rivals, notes, end, .. } = self;
        match end {
            Some(End::Landed(landed, change)) => {
                let lacks_commit = arrival.request.message.is_some() && landed.commit.is_none();
                let notes = notes.into_iter().chain(
                    lacks_commit.then(|| "no git commit was made, since git sees no difference".into()),
                );
                notes.for_each(|note| runner.control.warn(note));
                Attempt { verdict, landed: Some(landed), ..Attempt::of(change) }
            }
            Some(End::Needless) => Attempt { verdict, ..Attempt::of(Change::default()) },
            Some(End::Failed(error)) => Attempt { verdict, ..Attempt::of(arrival.change) }.failed(error),
            Some(End::NotGreen) | None => {
                if verdict.colour() == Colour::Red && !rivals.is_empty() {
                    let message = format!(
                        "it passed alone, and fails beside what has landed since: {}",
                        text::some(rivals)
                    );
                    let hint = "mend it in its scratch, or take the other back with `sandbox undo ID`; `sandbox log` has the ids";
                    verdict.objection.get_or_insert(Error::new(ErrorCode::RedBeside, message, hint));
                }
                Attempt { verdict, base, ..Attempt::of(arrival.change) }
            }
        }
    }
}
