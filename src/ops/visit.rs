//! Runs a command in a scratch's lasting view. The view is brought up to date if it is idle, and joined if it is not.
//! However the command ends, what it wrote is in the scratch.

use std::path::Path;
use std::time::Duration;

use super::slot::Slot;
use crate::ErrorCode;
use crate::fence::{Backend, View};
use crate::scratch::{Runner, Scratches, Stage, ViewPhase, Workspace};
use crate::support::control::Control;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::lock::Wait;
use crate::tree::{self, Change, Tree};

/// Names the scratch for the commands in it.
const VARIABLE: &str = "SANDBOX_SCRATCH";

/// How often a view that shows ignored folders of the host is mounted before it becomes a copy.
const MOST_MOUNTS: u64 = 12;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Company {
    /// Other commands may join.
    Welcome,
    /// The scratch stays locked meanwhile.
    None,
}

#[derive(Clone, Copy)]
pub(crate) struct Visit<'a> {
    /// It has the command's grants.
    pub runner: &'a Runner,
    /// The name of the checkpoint that it leaves.
    pub what: Option<&'a str>,
    pub company: Company,
    /// From now on the scratch does not follow the project.
    pub pin: bool,
}

pub(crate) struct Visited<T> {
    pub result: Result<T>,
    /// The work as the command found it, unless another command shared the view.
    pub alone_from: Option<Change>,
}

/// Runs a command of our own in the scratch's view, with its `.git`.
pub(super) fn in_view<T>(slot: &mut Slot<'_>, work: impl FnMut(&Stage<'_, View>) -> Result<T>) -> Result<T> {
    Visit { runner: slot.runner, what: None, company: Company::None, pin: false }.pay(slot, work)?.result
}

impl<'a> Visit<'a> {
    /// One that the user has asked for.
    pub fn new(runner: &'a Runner, what: &'a str, pin: bool) -> Self {
        Self { runner, what: Some(what), company: Company::Welcome, pin }
    }

    pub fn pay<T>(
        self,
        slot: &mut Slot<'_>,
        mut work: impl FnMut(&Stage<'_, View>) -> Result<T>,
    ) -> Result<Visited<T>> {
        let mut runner = self.runner.clone();
        runner.grants.env.extend(slot.name.iter().map(|name| (VARIABLE.into(), name.into())));
        // A shell's own files may set its prompt anew, so bash is told again before it shows that.
        if let Some(name) = &slot.name {
            let again = r#"case $PS1 in "($SANDBOX_SCRATCH) "*) ;; *) PS1="($SANDBOX_SCRATCH) $PS1" ;; esac"#;
            runner.grants.env.entry("PS1".into()).or_insert(format!("({name}) \\$ ").into());
            runner.grants.env.entry("PROMPT_COMMAND".into()).or_insert(again.into());
        }
        let mut tries = 0;
        loop {
            let room = runner.project.store.workroom()?;
            let (view, is_sealed) = self.enter(slot, room.path())?;
            let entries = |slot: &Slot<'_>| slot.view.as_ref().map(Workspace::entries);
            let (before, entry, stage) =
                (is_sealed.then(|| slot.change()), entries(slot), runner.lasting_stage(view));
            if self.company == Company::Welcome {
                slot.release();
            }
            // A fence that could not be built has run nothing, and a lesser one may serve.
            let try_again = |fault: Error| {
                // The host may have been making one of its ignored folders anew, and a copy would be for good.
                tries += 1;
                let is_passing = fault.code == ErrorCode::NoOverlay
                    && !stage.layer.mounts.is_empty()
                    && tries < MOST_MOUNTS;
                if is_passing {
                    runner.control.cancel.sleep(Duration::from_millis(tries * 3))
                } else {
                    stage.fall_back(fault)
                }
            };
            let result =
                work(&stage).map(Some).or_else(|fault| { try_again }(fault).map(|()| None)).transpose();
            // Not even a stop request may keep the work from being saved.
            slot.acquire(&Control::new()?)?;
            drop(stage);
            slot.absorb(self.what.filter(|_| result.is_some())).map_err(|error| Error {
                hint: format!("what the command wrote is safe in the scratch; {}", error.hint),
                ..error
            })?;
            if let Some(result) = result {
                return Ok(Visited { result, alone_from: before.filter(|_| entries(slot) == entry) });
            }
        }
    }

    /// Also says whether the record holds all the work that the command finds.
    fn enter(self, slot: &mut Slot<'_>, room: &Path) -> Result<(View, bool)> {
        let (runner, mut wait) = (self.runner, Wait::new(&self.runner.control));
        while slot.is_running() {
            let wants_copy = runner.backend(&runner.glance()) == Backend::Copy;
            let fits = |view: &&mut Workspace| {
                view.hides_enough_for(runner) && (view.state.backend == Backend::Copy || !wants_copy)
            };
            if let Some(view) = slot.view.as_mut().filter(fits)
                && let Some(joined) = view.join(runner, room)?
            {
                view.state.pinned |= self.pin;
                return slot.save_view().map(|()| (joined, false));
            }
            slot.give_way(&mut wait)?;
        }
        // Only a command can remove what is past a limit or fills the disk, so it is let in on the view as it stands.
        let is_sealed = match slot.absorb(None) {
            Ok(()) => catch_up(slot, runner).map(|()| true)?,
            Err(error) if error.kind == ErrorKind::Stopped || self.company == Company::None => {
                return Err(error);
            }
            Err(error) => {
                runner
                    .control
                    .warn_now(format!("the scratch's last work has no checkpoint: {}", error.message));
                false
            }
        };
        let work = slot.change();
        let view = slot.view.as_mut().ok_or_else(|| Scratches::missing(slot.name.as_deref()))?;
        let mounted = view.mount(runner, &work, room)?;
        view.state.pinned |= self.pin;
        slot.save_view().map(|()| (mounted, is_sealed))
    }
}

/// Makes the view if there is none, has it follow its line, and has it show the work.
fn catch_up(slot: &mut Slot<'_>, runner: &Runner) -> Result<()> {
    let project = &runner.project;
    let backend = if slot.view.is_some() {
        follow(slot, runner)?
    } else {
        let (today, name) = (runner.base()?, slot.name.as_deref().unwrap_or_default());
        slot.view = Some(Workspace::begin(&Scratches(&project.store).folder(name)?, runner.backend(&today)));
        slot.follow(runner, &today, |_| Ok(false)).map(|()| runner.backend(&today))?
    };
    let work = slot.change();
    let Some(view) = &mut slot.view else { return Ok(()) };
    if backend == Backend::Copy {
        view.become_copy();
    }
    if view.state.phase == ViewPhase::Behind || view.is_lost() {
        view.expect(&work);
        slot.save_view()?;
        slot.view.iter_mut().try_for_each(|view| view.show(project, &work))?;
    }
    Ok(())
}

/// Between commands, moves a view to what its line holds today. It stays if it is pinned, if the line has changed its
/// files too, or if the line is not checked out and has not moved. Gives the back end that the project calls for.
pub(super) fn follow(slot: &mut Slot<'_>, runner: &Runner) -> Result<Backend> {
    let is_still = |slot: &Slot<'_>| {
        Ok::<_, Error>(!slot.line.from_ref && slot.line_today()? == (slot.line.place().clone(), false))
    };
    if slot.view.as_ref().is_none_or(|view| view.pinned().is_some()) || is_still(slot)? {
        return Ok(runner.backend(&runner.glance()));
    }
    let (today, work) = (runner.base()?, slot.change());
    let overlaps = |tree: &Tree<'_>| {
        let is_new =
            |path: &tree::RelPath| tree.entry(path).ok() != work.files().get(path).map(|delta| delta.after());
        Ok(tree::clashes(&work, tree)?.iter().any(is_new))
    };
    slot.follow(runner, &today, overlaps)?;
    slot.forget_what_the_base_has()?;
    Ok(runner.backend(&today))
}
