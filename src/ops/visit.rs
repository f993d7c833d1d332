//! Runs a command in a scratch's lasting view. The view is brought up to date if it is idle, and joined if it is not.
//! However the command ends, what it wrote is in the scratch.

use super::slot::Slot;
use crate::fence::{Backend, Lasting, View};
use crate::scratch::{Runner, Scratches, Stage, ViewPhase, Workspace};
use crate::support::control::Control;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::lock::Wait;
use crate::tree::Change;

#[derive(Clone, Copy)]
pub(crate) struct Visit<'a> {
    /// It has the command's grants.
    pub runner: &'a Runner,
    /// The name of the checkpoint that it leaves. With none, the scratch stays locked, and nobody can join.
    pub what: Option<&'a str>,
    /// From now on the scratch does not follow the project.
    pub pin: bool,
}

pub(crate) struct Visited<T> {
    pub result: Result<T>,
    /// The work as the command found it, unless another command shared the view.
    pub alone_from: Option<Change>,
}

impl Slot<'_> {
    /// Runs `work` in the scratch's own view, with its `.git`, and keeps the scratch locked meanwhile.
    pub(super) fn in_view<T>(&mut self, work: impl FnMut(&Stage<'_, View>) -> Result<T>) -> Result<T> {
        self.visit(Visit { runner: self.runner, what: None, pin: false }, work)?.result
    }

    pub(super) fn visit<T>(
        &mut self,
        visit: Visit<'_>,
        mut work: impl FnMut(&Stage<'_, View>) -> Result<T>,
    ) -> Result<Visited<T>> {
        loop {
            let (mut runner, room) = (visit.runner.clone(), visit.runner.project.store.workroom()?);
            let (lasting, is_sealed) = self.enter(visit)?;
            let view = self.view.as_ref().ok_or_else(|| Scratches::missing(self.name.as_deref()))?;
            runner.grants.read.extend(view.shown(&runner));
            let (before, entries) = (is_sealed.then(|| self.change()), view.entries());
            let stage = runner.lasting_stage(view.state.backend, lasting, room.path());
            if visit.what.is_some() {
                self.release();
            }
            // A fence that could not be built has run nothing, and a lesser one may serve.
            let result =
                work(&stage).map(Some).or_else(|fault| stage.fall_back(fault).map(|()| None)).transpose();
            if visit.what.is_some() {
                // Not even a stop request may keep the work from being saved.
                self.acquire(&Control::new()?)?;
            }
            drop(stage);
            self.absorb(visit.what.filter(|_| result.is_some())).map_err(|error| Error {
                hint: format!("what the command wrote is safe in the scratch; {}", error.hint),
                ..error
            })?;
            if let Some(result) = result {
                let is_alone = self.view.as_ref().is_some_and(|view| view.entries() == entries);
                return Ok(Visited { result, alone_from: before.filter(|_| is_alone) });
            }
        }
    }

    /// Also says whether the record holds all the work that the command finds.
    fn enter(&mut self, Visit { runner, what, pin }: Visit<'_>) -> Result<(Lasting, bool)> {
        let mut wait = Wait::new(&runner.control);
        while self.is_running() {
            let wants_copy = runner.backend(&runner.glance()) == Backend::Copy;
            let fits = |view: &&mut Workspace| {
                view.hides(&runner.hidden()) && (view.state.backend == Backend::Copy || !wants_copy)
            };
            if let Some(view) = self.view.as_mut().filter(fits)
                && let Some(lasting) = view.join()?
            {
                view.state.pinned |= pin;
                return self.save_view().map(|()| (lasting, false));
            }
            self.give_way(&mut wait)?;
        }
        self.view
            .iter()
            .filter(|view| view.state.phase == ViewPhase::Open)
            .try_for_each(Workspace::settle)?;
        // Only a command can remove what is past a limit or fills the disk, so it is let in on the view as it stands.
        let is_sealed = match self.absorb(None) {
            Ok(()) => self.catch_up(runner).map(|()| true)?,
            Err(error) if error.kind == ErrorKind::Stopped || what.is_none() => return Err(error),
            Err(error) => {
                runner
                    .control
                    .warn_now(format!("the scratch's last work has no checkpoint: {}", error.message));
                false
            }
        };
        let view = self.view.as_mut().ok_or_else(|| Scratches::missing(self.name.as_deref()))?;
        let lasting = view.mount(runner, &self.work)?;
        view.state.pinned |= pin;
        self.save_view().map(|()| (lasting, is_sealed))
    }

    /// Makes the view if there is none, moves it to today's tree unless it stays, and has it show the work.
    fn catch_up(&mut self, runner: &Runner) -> Result<()> {
        let (project, name) = (&runner.project, self.name.as_deref().unwrap_or_default());
        let stays =
            self.view.as_ref().map(|view| view.stays(&self.work, &project.root)).transpose()?.flatten();
        let today = if stays.is_some() { runner.glance() } else { runner.base()? };
        let backend = runner.backend(&today);
        if self.view.is_none() {
            self.view = Some(Workspace::begin(&Scratches(&project.store).folder(name)?, backend));
        }
        if stays.is_none() {
            self.follow(runner, &today)?;
        }
        let Some(view) = &mut self.view else { return Ok(()) };
        if backend == Backend::Copy {
            view.become_copy();
        }
        if view.state.phase == ViewPhase::Behind {
            view.expect(&self.work);
            self.save_view()?;
            self.view.iter_mut().try_for_each(|view| view.show(project, &self.work))?;
        }
        Ok(())
    }
}
