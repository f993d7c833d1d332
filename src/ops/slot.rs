//! The scratch that an operation works on: what it holds and remembers, and what it is to hold afterwards.

use super::attempt::{Attempt, Outcome};
use super::note::Note;
use crate::commit;
use crate::oracle::{self, GreenRecord};
use crate::project::policy::{Policy, Terms};
use crate::scratch::{Base, Bases, KeptLock, Runner, Scratches, ViewPhase, Workspace};
use crate::support::control::Control;
use crate::support::digest::Digest;
use crate::support::error::Result;
use crate::support::lock::Wait;
use crate::tree::Change;

/// What becomes of a change that does not land.
#[derive(Clone, Copy)]
pub(crate) enum Keep<'a> {
    /// It joins the scratch of this name.
    Named(&'a str),
    Unnamed,
    /// Only a green is kept.
    Green,
    Nothing,
}

/// It is locked once it has a name.
pub(crate) struct Slot<'a> {
    pub(super) runner: &'a Runner,
    keep: Keep<'a>,
    pub(super) name: Option<String>,
    given: Terms,
    /// The given terms on top of the remembered ones.
    pub terms: Terms,
    pub(super) prepared: Option<Digest>,
    /// The three below are as they were last loaded or saved. There is no note until the scratch exists.
    pub(super) note: Option<Note>,
    pub(super) work: Change,
    pub(super) view: Option<Workspace>,
    /// Held from choosing the view's base until that is saved.
    bases: Option<Bases>,
    lock: Option<KeptLock>,
}

impl<'a> Slot<'a> {
    /// Waits until no command runs in the scratch.
    pub fn open(runner: &'a Runner, keep: Keep<'a>, terms: Terms) -> Result<Self> {
        let mut slot = Self::open_beside(runner, keep, terms)?;
        slot.wait_until_idle().map(|()| slot)
    }

    /// Commands may be running in the scratch, and its view may hold more than its record.
    pub(super) fn open_beside(runner: &'a Runner, keep: Keep<'a>, terms: Terms) -> Result<Self> {
        let name = if let Keep::Named(name) = keep { Some(name.to_owned()) } else { None };
        let (given, work) = (terms.clone(), Change::default());
        let mut slot = Self {
            runner,
            keep,
            name,
            given,
            terms,
            prepared: None,
            note: None,
            work,
            view: None,
            bases: None,
            lock: None,
        };
        slot.acquire(&runner.control).map(|()| slot)
    }

    /// Opens a scratch that has to exist.
    pub(super) fn reopen(runner: &'a Runner, name: &'a str, terms: Terms) -> Result<Self> {
        let slot = Self::open(runner, Keep::Named(name), terms)?;
        if slot.note.is_some() { Ok(slot) } else { Err(Scratches::missing(Some(name))) }
    }

    /// Takes the lock, and reads the scratch as it is now.
    pub(super) fn acquire(&mut self, control: &Control) -> Result<()> {
        let Some(name) = &self.name else { return Ok(()) };
        self.lock = Some(self.scratches().lock(name, control)?);
        (self.work, self.note, self.view) = match self.scratches().load::<Note>(name)? {
            Some(kept) => (kept.change, Some(kept.note), kept.view),
            None => Default::default(),
        };
        let note = self.note.clone().unwrap_or_default();
        let (terms, loosened) = self.given.clone().over(note.terms);
        for how in loosened {
            self.runner
                .control
                .warn(format!("the policy that scratch `{name}` remembers is loosened: {how}"));
        }
        (self.terms, self.prepared) = (Terms { blockers: note.blockers, ..terms }, note.prepared);
        Ok(())
    }

    pub(super) fn release(&mut self) {
        self.lock = None;
    }

    pub(super) fn is_running(&self) -> bool {
        self.view.as_ref().is_some_and(|view| !view.peers().is_empty())
    }

    /// Lets the lock go for a moment, since a command needs it to finish.
    pub(super) fn give_way(&mut self, wait: &mut Wait<'_>) -> Result<()> {
        let peer = self.view.as_ref().and_then(|view| view.peers().first()?.pid());
        self.release();
        wait.pause(&format!("scratch `{}`", self.name.as_deref().unwrap_or_default()), || peer)?;
        self.acquire(&self.runner.control)
    }

    /// Afterwards the record holds all the work, also that of a command which was killed.
    pub(super) fn wait_until_idle(&mut self) -> Result<()> {
        let mut wait = Wait::new(&self.runner.control);
        while self.is_running() {
            self.give_way(&mut wait)?;
        }
        self.absorb(None)
    }

    /// Seals an open view into the record. `what` names the command that has just ended.
    pub(super) fn absorb(&mut self, what: Option<&str>) -> Result<()> {
        let is_idle = !self.is_running();
        let Some(view) = self.view.as_mut().filter(|view| view.state.phase == ViewPhase::Open) else {
            return Ok(());
        };
        if is_idle {
            view.settle()?;
        }
        let (work, phase) = view.seal(&self.runner.project, &self.work)?;
        view.state.phase = if is_idle { phase } else { ViewPhase::Open };
        let is_new = work.digest() != self.work.digest();
        let last = self.note.clone().filter(|_| !is_new).unwrap_or_default();
        self.save(&work, last.verdict, last.green, what.or(is_new.then_some("a command that was cut short")))
    }

    /// Moves the scratch's view, if it has one, to today's tree. The next save makes that last.
    pub(super) fn follow(&mut self, runner: &Runner, today: &Base) -> Result<()> {
        let Some(view) = &mut self.view else { return Ok(()) };
        let bases =
            self.bases.take().map_or_else(|| Bases::lock(&runner.project.store, &runner.control), Ok)?;
        view.follow(runner, today, self.bases.insert(bases))
    }

    fn scratches(&self) -> Scratches<'a> {
        Scratches(&self.runner.project.store)
    }

    pub fn policy(&self) -> Result<Policy> {
        Policy::new(&self.runner.project, &self.terms)
    }

    pub fn change(&self) -> Change {
        self.work.clone()
    }

    pub(super) fn green(&self) -> Option<&GreenRecord> {
        self.note.as_ref()?.green.as_ref()
    }

    /// An attempt that has left the scratch as it was.
    pub(super) fn untouched(&self) -> Attempt {
        Attempt { scratch: self.name.clone(), ..Attempt::of(self.change()) }
    }

    /// The change to build on, if it still fits the base.
    pub(super) fn earlier(&self, base: &Base) -> Result<Change> {
        let clashes = self.work.clashes(base.root())?;
        if clashes.is_empty() { Ok(self.change()) } else { Err(commit::conflict(&clashes)) }
    }

    /// Saves a change, and gives the scratch's name if it is kept. Only a named scratch keeps one that holds a secret.
    pub fn keep(
        &mut self,
        change: &Change,
        verdict: Outcome,
        green: Option<GreenRecord>,
    ) -> Result<Option<String>> {
        let what = match verdict {
            Outcome::Unverified => {
                (self.note.is_none() || change.digest() != self.work.digest()).then_some("edits")
            }
            _ => Some("verdict"),
        };
        self.keep_as(change, verdict, green, what)
    }

    /// With `what`, it is a checkpoint of that name.
    pub(super) fn keep_as(
        &mut self,
        change: &Change,
        verdict: Outcome,
        green: Option<GreenRecord>,
        what: Option<&str>,
    ) -> Result<Option<String>> {
        let is_worth_it = !change.is_empty() && (green.is_some() || !matches!(self.keep, Keep::Green));
        let wanted = match self.keep {
            Keep::Named(_) => true,
            Keep::Unnamed | Keep::Green => {
                is_worth_it && oracle::leaks(self.runner, change, &self.terms.blockers)?.is_empty()
            }
            Keep::Nothing => false,
        };
        if !wanted {
            return Ok(None);
        }
        if let Some(view) = self.view.as_mut().filter(|_| change.digest() != self.work.digest()) {
            view.state.phase = ViewPhase::Behind;
        }
        self.save(change, verdict, green, what).map(|()| self.name.clone())
    }

    /// Saves the view's state beside the same work.
    pub(super) fn save_view(&mut self) -> Result<()> {
        let last = self.note.clone().unwrap_or_default();
        self.save(&self.change(), last.verdict, last.green, None)
    }

    fn save(
        &mut self,
        change: &Change,
        verdict: Outcome,
        green: Option<GreenRecord>,
        what: Option<&str>,
    ) -> Result<()> {
        let (runner, scratches) = (self.runner, self.scratches());
        let name = self.name.take().map_or_else(|| scratches.reserve(), Ok)?;
        let stored =
            self.note.as_ref().filter(|_| !self.terms.once.reset_policy).map(|note| note.options.clone());
        let options = runner.options.without_secrets(&runner.masker).over(stored.unwrap_or_default());
        if matches!(self.keep, Keep::Named(_)) {
            self.terms.blockers.note_secrets(runner.masker.granted());
        }
        let (terms, blockers) = (self.terms.clone(), self.terms.blockers.clone());
        let note = Note { verdict, green, terms, options, prepared: self.prepared, blockers };
        let what = what.map(|what| runner.masker.text(what));
        scratches.save(self.name.insert(name), change, &note, self.view.as_ref(), what.as_deref())?;
        (self.work, self.note) = (change.clone(), Some(note));
        // The work is safe, whatever becomes of the clearing up.
        self.bases.take().map(|bases| scratches.prune_bases(&bases, true));
        Ok(())
    }

    /// Keeps an attempt's change, or lets the scratch go once it has landed.
    pub(super) fn file(&mut self, attempt: Attempt) -> Attempt {
        if attempt.committed {
            self.empty(true);
            return Attempt { scratch: None, ..attempt };
        }
        let Some(change) = &attempt.change else { return attempt };
        match self.keep(change, attempt.outcome(), attempt.green.clone()) {
            Ok(scratch) => Attempt { scratch: scratch.or(attempt.scratch), ..attempt },
            Err(mut error) => {
                if let Some(first) = &attempt.error {
                    error.message =
                        format!("{}; then the change could not be kept: {}", first.message, error.message);
                }
                attempt.failed(error)
            }
        }
    }

    /// A slot for work that must not take the place of this one's.
    pub fn aside(&self) -> Result<Self> {
        let keep =
            if matches!(self.keep, Keep::Named(_) | Keep::Unnamed) { Keep::Unnamed } else { Keep::Nothing };
        Self::open(self.runner, keep, self.terms.clone())
    }

    /// The scratch has no change left, so it goes, unless it has git work.
    pub fn remove(&mut self) {
        self.empty(false);
    }

    /// Once the work has `landed`, so have the commits that led to it. A stash or another branch has not.
    fn empty(&mut self, landed: bool) {
        let (Some(name), runner) = (self.name.clone(), self.runner) else { return };
        if self.view.as_ref().is_none_or(|view| !view.state.side_work && (landed || !view.state.git_work)) {
            self.scratches().remove(&name);
            (self.work, self.note, self.view) = Default::default();
            return;
        }
        self.terms.blockers.unresolved.clear();
        let moved = runner.base().and_then(|today| self.follow(runner, &today));
        runner.control.warn(match moved.and_then(|()| self.keep_as(&Change::default(), Outcome::Unchanged, None, Some("landing"))) {
            Ok(_) => format!("scratch `{name}` stays, since it has git work that did not land; `sandbox discard {name}` deletes it"),
            Err(error) => format!("scratch `{name}` stays as it was: {error}"),
        });
    }
}
