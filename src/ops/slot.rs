//! The scratch that an operation works on: what it holds and remembers, and what it is to hold afterwards.

use std::collections::BTreeSet;

use super::attempt::{Attempt, Outcome};
use super::line::Line;
use super::note::Note;
use crate::commit::{HostGit, Landed, checkout};
use crate::oracle::{self, Verdict};
use crate::project::policy::{Accepted, Policy, Terms};
use crate::scratch::bin::Reason;
use crate::scratch::{Base, Bases, HostBook, KeptLock, Runner, Scratches, ViewPhase, Workspace};
use crate::support::control::Control;
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, Result};
use crate::support::lock::Wait;
use crate::support::text;
use crate::tree::{self, Change, Head, Tree};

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

/// What a scratch holds, and how that stands.
pub(crate) struct Saving<'a> {
    pub work: &'a Change,
    pub outcome: Outcome,
    /// The verdict on just this work, if there is one.
    pub verdict: Option<&'a Verdict>,
    /// With this, it is a checkpoint of that name.
    pub what: Option<&'a str>,
}

impl<'a> Saving<'a> {
    pub fn unverified(work: &'a Change, what: &'a str) -> Self {
        Self { work, outcome: Outcome::Unverified, verdict: None, what: Some(what) }
    }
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
    pub line: Line,
    /// The holds that the user was last shown, and those that they have said yes to.
    pub(super) shown: BTreeSet<Digest>,
    pub(super) accepted: BTreeSet<Digest>,
    /// Whether the user sees the verdicts that are kept. What a command in the scratch asks for, they do not.
    pub(super) shows: bool,
    /// The three below are as they were last loaded or saved. There is no note until the scratch exists.
    pub(super) note: Option<Note>,
    work: Change,
    pub view: Option<Workspace>,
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
        let (given, work, line) = (terms.clone(), Change::default(), Line::at(runner.project.head()));
        let mut slot = Self {
            runner,
            keep,
            name,
            given,
            terms,
            prepared: None,
            line,
            shown: BTreeSet::new(),
            accepted: BTreeSet::new(),
            shows: true,
            note: None,
            work,
            view: None,
            bases: None,
            lock: None,
        };
        slot.acquire(&runner.control).map(|()| slot)
    }

    /// Refuses a scratch that does not exist.
    pub(super) fn existing(self) -> Result<Self> {
        if self.note.is_some() { Ok(self) } else { Err(Scratches::missing(self.name.as_deref())) }
    }

    /// Has a new scratch start from a branch or a commit.
    pub(super) fn start_from(&mut self, name: Option<&str>) -> Result<()> {
        let Some(name) = name else { return Ok(()) };
        let home = HostGit::open(&self.runner.project)?.find_head(name)?;
        let is_same = self.line.from_ref
            && (home == self.line.home || home.branch.is_some() && home.branch == self.line.home.branch);
        match &self.note {
            None => self.line = Line::from_ref(home),
            Some(_) if is_same => {}
            Some(_) => {
                let message = format!(
                    "scratch `{}` exists, and did not start from {name}",
                    self.name.as_deref().unwrap_or_default()
                );
                return Err(Error::usage(
                    message,
                    "drop --from to go on there, or give --scratch another name",
                ));
            }
        }
        Ok(())
    }

    /// Takes the lock, and reads the scratch as it is now.
    pub(super) fn acquire(&mut self, control: &Control) -> Result<()> {
        let Some(name) = self.name.as_ref().filter(|_| self.lock.is_none()) else { return Ok(()) };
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
        (self.line, self.shown, self.accepted) =
            (note.line.unwrap_or(self.line.clone()), note.shown, note.accepted);
        Ok(())
    }

    pub(super) fn release(&mut self) {
        self.lock = None;
    }

    pub(super) fn is_running(&self) -> bool {
        self.view.as_ref().is_some_and(|view| !view.peers().is_empty())
    }

    pub(super) fn is_open(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.state.phase == ViewPhase::Open)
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
            view.finish_renames()?;
        }
        let (work, phase) = view.seal(&self.runner.project, &self.work)?;
        view.state.phase = if is_idle { phase } else { ViewPhase::Open };
        let unnamed = if is_idle { "a command that was cut short" } else { "a command that still runs" };
        let is_new = work.digest() != self.work.digest();
        if is_new {
            self.name.iter().for_each(|name| self.scratches().mark_undone(name, false));
        }
        self.save(&work, self.note.clone().filter(|_| !is_new), what.or(is_new.then_some(unnamed)))
    }

    /// Where its line is today, and whether that means the project's files as they stand.
    pub(super) fn line_today(&self) -> Result<(Head, bool)> {
        let (head, place) = (self.runner.project.head(), self.line.place());
        if self.line.switched.is_none() && !self.line.from_ref && self.line.is_checked_out(&head) {
            return Ok((head, true));
        }
        let git = HostGit::open(&self.runner.project)?;
        let tip = place.branch.as_ref().map(|name| git.tip(name)).transpose()?.flatten();
        Ok((Head { commit: tip.or(place.commit.clone()), ..place.clone() }, false))
    }

    /// The tree that its work is judged on: what its view shows under that, or else what its line holds today.
    pub(super) fn base(&self, runner: &Runner) -> Result<Base> {
        match &self.view {
            Some(view) => view.base(runner),
            None => self.base_today(runner),
        }
    }

    pub fn base_today(&self, runner: &Runner) -> Result<Base> {
        match self.line_today()? {
            (_, true) => runner.base(),
            (head, false) => checkout::base_of(runner, head.commit.as_deref(), &runner.base()?),
        }
    }

    /// Moves the scratch to what its line holds today, unless `stays` objects to that tree. The next save makes it last.
    pub(super) fn follow(
        &mut self,
        runner: &Runner,
        today: &Base,
        stays: impl Fn(&Tree<'_>) -> Result<bool>,
    ) -> Result<()> {
        let (project, (head, is_live)) = (&runner.project, self.line_today()?);
        if is_live && stays(&today.tree())? {
            return Ok(());
        }
        if let Some(mut view) = self.view.clone() {
            let bases = self.bases.take().map_or_else(|| Bases::lock(&project.store, &runner.control), Ok)?;
            view.follow(runner, today, (!is_live).then_some(&head), self.bases.insert(bases))?;
            if !is_live {
                let (git, files, commit) =
                    (HostGit::open(project)?, view.snapshot(project)?, head.commit.as_deref());
                let shift = checkout::leading_to(
                    &git,
                    commit,
                    &Tree::of(&files).with(&view.delta),
                    &checkout::unlike_checkout(&git, commit)?,
                )?;
                view.shift_base(&shift, &project.store)?;
                view.state.phase = ViewPhase::Behind;
                if stays(&Tree::of(&files).with(&view.delta))? {
                    return Ok(());
                }
            }
            self.view = Some(view);
        }
        *self.line.switched.as_mut().unwrap_or(&mut self.line.home) = head;
        Ok(())
    }

    /// Work that the base holds too, as after it was copied to the project by hand, is no longer a difference.
    pub(super) fn forget_what_the_base_has(&mut self) -> Result<()> {
        let Some(view) = self.view.as_ref().filter(|_| !self.work.is_empty()) else { return Ok(()) };
        let files = view.snapshot(&self.runner.project)?;
        let base = Tree::of(&files).with(&view.delta);
        let rest = self.work.only(|path| base.entry(path).ok() != Some(self.work.files()[path].after()));
        if rest.files().len() < self.work.files().len() {
            self.keep(Saving::unverified(&rest, "the project has some of its work"))?;
        }
        Ok(())
    }

    /// Makes `change` a part of the base, so that it is no longer work. The view shows the same as before.
    pub(super) fn shift_base(&mut self, change: &Change, what: &str) -> Result<()> {
        let store = &self.runner.project.store;
        let work = tree::chain([&change.inverse(), &self.work], &store.packs())?;
        self.view.iter_mut().try_for_each(|view| view.shift_base(change, store))?;
        self.save(&work, None, Some(what))
    }

    /// The part of `change` that starts from what the scratch's base holds.
    pub(super) fn on_base(&self, change: &Change) -> Result<Change> {
        let files = self
            .view
            .as_ref()
            .map(|view| Ok::<_, Error>((view.snapshot(&self.runner.project)?, view)))
            .transpose()?;
        let mut fitting = BTreeSet::new();
        for (path, delta) in change.files() {
            let below = match (self.work.files().get(path), &files) {
                (Some(own), _) => own.before(),
                (_, Some((files, view))) => {
                    Tree::of(files).with(&view.delta).entry(path).context("read the scratch's base")?
                }
                _ => continue,
            };
            fitting.extend((below == delta.before()).then_some(path));
        }
        Ok(change.only(|path| fitting.contains(path)))
    }

    pub(super) fn hosts(&self) -> Option<HostBook> {
        Some(HostBook::in_folder(
            &self.scratches().folder(self.name.as_ref().filter(|_| self.note.is_some())?).ok()?,
        ))
    }

    fn scratches(&self) -> Scratches<'a> {
        Scratches(&self.runner.project.store)
    }

    pub fn policy(&self) -> Result<Policy> {
        let (accepted, drafts) = (Accepted::These(self.accepted.clone()), self.line.drafts());
        Ok(Policy { accepted, drafts, ..Policy::new(&self.runner.project, &self.terms)? })
    }

    pub fn change(&self) -> Change {
        self.work.clone()
    }

    /// An attempt that has left the scratch as it was.
    pub(super) fn untouched(&self) -> Attempt {
        Attempt { scratch: self.name.clone(), ..Attempt::of(self.change()) }
    }

    /// Saves work, and gives the scratch's name if it is kept. Only a named scratch keeps work that holds a secret.
    pub fn keep(&mut self, Saving { work, outcome, verdict, what }: Saving<'_>) -> Result<Option<String>> {
        let green = verdict.and_then(Verdict::green);
        let wanted = match self.keep {
            Keep::Named(_) => true,
            Keep::Green if green.is_none() => false,
            Keep::Unnamed | Keep::Green => {
                !work.is_empty() && oracle::leaks(self.runner, work, &self.terms.blockers)?.is_empty()
            }
            Keep::Nothing => false,
        };
        if !wanted {
            return Ok(None);
        }
        let is_new = self.note.is_none() || work.digest() != self.work.digest();
        if let Some(view) = self.view.as_mut().filter(|_| is_new) {
            view.state.phase = ViewPhase::Behind;
        }
        let green_on =
            green.and_then(|green| green.base().content(&Change::default(), &self.runner.project.store));
        let what = what.filter(|_| is_new || outcome != Outcome::Unverified || what != Some("edits"));
        if let Some(verdict) = verdict.filter(|verdict| self.shows && verdict.has_passed()) {
            self.shown = verdict.holds().filter_map(|finding| finding.id).collect();
        }
        let summary = verdict.map(Verdict::summary);
        self.save(work, Some(Note { verdict: outcome, green_on, summary, ..Note::default() }), what)
            .map(|()| self.name.clone())
    }

    /// Saves the view's state and the line beside the same work.
    pub(super) fn save_view(&mut self) -> Result<()> {
        self.save(&self.change(), self.note.clone(), None)
    }

    /// `judged` says how the work stands. Without, it has no verdict.
    fn save(&mut self, work: &Change, judged: Option<Note>, what: Option<&str>) -> Result<()> {
        let (runner, scratches) = (self.runner, self.scratches());
        let name = self.name.take().map_or_else(|| scratches.reserve(), Ok)?;
        let stored =
            self.note.as_ref().filter(|_| !self.terms.once.reset_policy).map(|note| note.options.clone());
        let options = runner.options.without_secrets(&runner.masker).over(stored.unwrap_or_default());
        if matches!(self.keep, Keep::Named(_)) {
            self.terms.blockers.note_secrets(runner.masker.granted());
        }
        let (terms, blockers, line) =
            (self.terms.clone(), self.terms.blockers.clone(), Some(self.line.clone()));
        let note = Note {
            terms,
            options,
            prepared: self.prepared,
            blockers,
            line,
            shown: self.shown.clone(),
            accepted: self.accepted.clone(),
            ..judged.unwrap_or_default()
        };
        let what = what.map(|what| runner.masker.text(what));
        scratches.save(self.name.insert(name), work, &note, self.view.as_ref(), what.as_deref())?;
        (self.work, self.note) = (work.clone(), Some(note));
        // The work is safe, whatever becomes of the clearing up.
        self.bases.take().inspect(|bases| scratches.prune_bases(bases, true));
        Ok(())
    }

    /// Keeps the change of an attempt that has not landed.
    pub(super) fn file(&mut self, attempt: Attempt) -> Attempt {
        let (Some(work), outcome) = (&attempt.change, attempt.outcome()) else { return attempt };
        let what = if outcome == Outcome::Unverified { "edits" } else { "verdict" };
        match self.keep(Saving { work, outcome, verdict: Some(&attempt.verdict), what: Some(what) }) {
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
        Ok(Self { line: self.line.clone(), ..Self::open(self.runner, keep, self.terms.clone())? })
    }

    /// `part` of the work is in the project now, so it is no longer a difference. Says whether the scratch stays, as it
    /// does while it has more: other work, a command that runs, a stash or another branch.
    pub fn shed(&mut self, part: &Change, landed: Option<&Landed>) -> Result<bool> {
        let Some(name) = self.name.clone().filter(|_| self.note.is_some()) else { return Ok(false) };
        let (part, has_side_work) =
            (self.on_base(part)?, self.view.as_ref().is_some_and(|view| view.state.side_work));
        let is_all = self.work.differences(&part).is_empty() && !self.is_running();
        if is_all && !has_side_work {
            self.put_away(&landed.map_or(Reason::Discarded, |landed| Reason::Landed(landed.id.clone())))?;
            return Ok(false);
        } else if is_all {
            self.runner.control.warn(format!("scratch `{name}` stays, since it has git work that did not land; `sandbox discard {name}` puts it away"));
        }
        self.stay_after(&part, landed).map(|()| true)
    }

    /// The scratch goes on from a landing. If that went to another branch, its line does.
    pub fn stay_after(&mut self, part: &Change, landed: Option<&Landed>) -> Result<()> {
        self.terms.blockers.unresolved.retain(|unresolved| !part.has(unresolved.path()));
        self.line.landed.extend(part.paths().cloned());
        if let Some(landed) = landed {
            let head = self.runner.project.head();
            let branch = landed.branch.clone().or(head.branch);
            if branch != self.line.place().branch || self.line.switched.is_some() {
                (self.line.home, self.line.switched) =
                    (Head { branch, commit: self.line.place().commit.clone() }, None);
            }
        }
        self.shift_base(
            &self.on_base(part)?,
            &landed.map_or("landing".into(), |landed| format!("landing {}", landed.id)),
        )
    }

    /// A scratch without a view has nothing that its landing's record lacks.
    pub fn put_away(&mut self, reason: &Reason) -> Result<()> {
        let Some(name) = self.name.clone() else { return Ok(()) };
        match self.view.take() {
            None if self.work.is_empty()
                || *reason != Reason::Discarded && !matches!(self.keep, Keep::Named(_)) =>
            {
                self.scratches().remove(&name)
            }
            view => {
                self.scratches().put_away(&name, reason)?;
                if let Some(view) = view.filter(|view| !view.state.ignored_work.is_empty()) {
                    let paths = text::some(&view.state.ignored_work);
                    self.runner.control.warn(format!(
                        "ignored files do not land: {paths}; `sandbox restore {name}` brings them back"
                    ));
                }
            }
        }
        (self.work, self.note, self.lock) = Default::default();
        Ok(())
    }
}
