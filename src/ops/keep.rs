//! Keeps a change that did not land, as a scratch.

use serde::{Deserialize, Serialize};

use super::judge::leaks;
use super::{Keep, Outcome, Plan, Recipe, Report};
use crate::commit;
use crate::oracle::GreenRecord;
use crate::project::Options;
use crate::scratch::{Base, Kept, KeptLock, Runner, Scratches};
use crate::support::error::Result;
use crate::tree::Change;

/// What a kept scratch remembers besides its change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Note {
    pub verdict: Outcome,
    pub green: Option<GreenRecord>,
    pub recipe: Recipe,
    pub options: Options,
}

/// The scratch that a command works on, locked once it has a name.
pub(crate) struct Slot<'a> {
    runner: &'a Runner,
    keep: Keep<'a>,
    name: Option<String>,
    kept: Option<Kept<Note>>,
    recipe: Recipe,
    lock: Option<KeptLock>,
}

impl<'a> Slot<'a> {
    pub fn open(runner: &'a Runner, keep: Keep<'a>, recipe: Recipe) -> Result<Self> {
        let recipe = Recipe { cwd: runner.project.cwd.clone(), ..recipe };
        let mut slot = Self { runner, keep, name: None, kept: None, recipe, lock: None };
        if let Keep::Named(name) = keep {
            slot.lock = Some(slot.scratches().lock(name, &runner.control.cancel)?);
            slot.kept = slot.scratches().load(name)?;
            slot.name = Some(name.to_owned());
            slot.recipe =
                slot.recipe.over(slot.kept.as_ref().map(|kept| kept.note.recipe.clone()).unwrap_or_default());
        }
        Ok(slot)
    }

    fn scratches(&self) -> Scratches<'a> {
        Scratches(&self.runner.project.store)
    }

    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// What the scratch held when it was opened.
    pub fn change(&self) -> Change {
        self.kept.as_ref().map(|kept| kept.change.clone()).unwrap_or_default()
    }

    /// The change to build on, if it still fits the base.
    pub fn earlier(&self, base: &Base) -> Result<Change> {
        let change = self.change();
        fits(&change, base).map(|()| change)
    }

    /// Saves the change with the report's verdict. One that holds a secret is never stored.
    pub fn keep(&mut self, change: &Change, green: Option<GreenRecord>, report: &mut Report) -> Result<()> {
        let wanted = match self.keep {
            Keep::Named(_) => true,
            Keep::Unnamed => !change.is_empty(),
            Keep::Green => green.is_some() && !change.is_empty(),
            Keep::Nothing => false,
        };
        if !wanted || !leaks(self.runner, change)?.is_empty() {
            return Ok(());
        }
        let name = self.name.take().map_or_else(|| self.scratches().reserve(), Ok)?;
        let options = self.runner.options.without_secrets(&self.runner.masker);
        let note = Note { verdict: report.verdict, green, recipe: self.recipe.clone(), options };
        self.scratches().save(self.name.insert(name), change, &note)?;
        report.scratch.clone_from(&self.name);
        Ok(())
    }

    /// Keeps the half-done work of a command that failed, but never in place of a named scratch.
    pub(super) fn keep_aside(&self, change: &Change, earlier: &Change, report: &mut Report) -> Result<()> {
        if change.differences(earlier).is_empty() || !matches!(self.keep, Keep::Named(_) | Keep::Unnamed) {
            return Ok(());
        }
        report.sealed(change);
        let recipe = self.recipe.clone();
        Self { keep: Keep::Unnamed, name: None, kept: None, lock: None, recipe, runner: self.runner }
            .keep(change, None, report)
    }

    pub fn remove(&self, report: &mut Report) {
        self.name.iter().for_each(|name| self.scratches().remove(name));
        report.scratch = None;
    }

    /// Opens a scratch that has to exist.
    pub(super) fn reopen(
        runner: &'a Runner,
        name: &'a str,
        recipe: Recipe,
        report: &mut Report,
    ) -> Result<(Self, Plan, Kept<Note>)> {
        let mut slot = Self::open(runner, Keep::Named(name), recipe)?;
        let kept = slot.kept.take().ok_or_else(|| Scratches::missing(Some(name)))?;
        report.scratch = Some(name.to_owned());
        report.sealed(&kept.change);
        let plan = Plan::new(runner, &slot.recipe)?;
        Ok((slot, plan, kept))
    }
}

pub(super) fn fits(change: &Change, base: &Base) -> Result<()> {
    let clashes = change.conflicts(base.root())?;
    if clashes.is_empty() { Ok(()) } else { Err(commit::conflict(&clashes)) }
}
