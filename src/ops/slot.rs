//! The scratch that an operation works on: what it holds and remembers, and what it is to hold afterwards.

use serde::{Deserialize, Serialize};

use super::attempt::{Attempt, Outcome};
use crate::commit;
use crate::oracle::{self, GreenRecord};
use crate::project::policy::{Policy, Terms};
use crate::project::{Options, Project};
use crate::scratch::{Base, Kept, KeptLock, Runner, Scratches};
use crate::support::digest::Digest;
use crate::support::error::Result;
use crate::tree::Change;

/// What a kept scratch remembers besides its change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Note {
    pub verdict: Outcome,
    pub green: Option<GreenRecord>,
    pub terms: Terms,
    /// The checks' grants.
    pub options: Options,
    /// Names the change and the `[[prepare]]` steps that last ran on it.
    #[serde(default)]
    pub prepared: Option<Digest>,
}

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
    runner: &'a Runner,
    keep: Keep<'a>,
    name: Option<String>,
    kept: Option<Kept<Note>>,
    /// The given terms on top of the remembered ones.
    pub terms: Terms,
    pub(super) prepared: Option<Digest>,
    _lock: Option<KeptLock>,
}

/// The flags for the fence, on top of those that the scratch remembers, if it exists.
pub(crate) fn recalled_options(
    project: &Project,
    name: Option<&str>,
    given: Options,
    terms: &Terms,
) -> Result<Options> {
    let name = name.filter(|_| !terms.once.reset_policy);
    let kept = name.map(|name| Scratches(&project.store).load::<Note>(name)).transpose()?.flatten();
    Ok(given.over(kept.map(|kept| kept.note.options).unwrap_or_default()))
}

impl<'a> Slot<'a> {
    pub fn open(runner: &'a Runner, keep: Keep<'a>, terms: Terms) -> Result<Self> {
        let Keep::Named(name) = keep else {
            return Ok(Self { runner, keep, name: None, kept: None, terms, prepared: None, _lock: None });
        };
        let scratches = Scratches(&runner.project.store);
        let lock = scratches.lock(name, &runner.control.cancel)?;
        let kept = scratches.load::<Note>(name)?;
        let (terms, loosened) =
            terms.over(kept.as_ref().map(|kept| kept.note.terms.clone()).unwrap_or_default());
        for how in loosened {
            runner.control.warn(format!("the policy that scratch `{name}` remembers is loosened: {how}"));
        }
        let prepared = kept.as_ref().and_then(|kept| kept.note.prepared);
        Ok(Self { runner, keep, name: Some(name.to_owned()), kept, terms, prepared, _lock: Some(lock) })
    }

    /// Opens a scratch that has to exist.
    pub(super) fn reopen(runner: &'a Runner, name: &'a str, terms: Terms) -> Result<Self> {
        let slot = Self::open(runner, Keep::Named(name), terms)?;
        if slot.kept.is_some() { Ok(slot) } else { Err(Scratches::missing(Some(name))) }
    }

    fn scratches(&self) -> Scratches<'a> {
        Scratches(&self.runner.project.store)
    }

    pub fn policy(&self) -> Result<Policy> {
        Policy::new(&self.runner.project, &self.terms)
    }

    /// What the scratch held when it was opened.
    pub fn change(&self) -> Change {
        self.kept.as_ref().map(|kept| kept.change.clone()).unwrap_or_default()
    }

    pub(super) fn green(&self) -> Option<&GreenRecord> {
        self.kept.as_ref()?.note.green.as_ref()
    }

    /// An attempt that has left the scratch as it was.
    pub(super) fn untouched(&self) -> Attempt {
        Attempt { scratch: self.name.clone(), ..Attempt::of(self.change()) }
    }

    /// The change to build on, if it still fits the base.
    pub(super) fn earlier(&self, base: &Base) -> Result<Change> {
        let change = self.change();
        let clashes = change.conflicts(base.root())?;
        if clashes.is_empty() { Ok(change) } else { Err(commit::conflict(&clashes)) }
    }

    /// Saves a change, and gives the scratch's name if it is kept. One that holds a secret is never stored.
    pub fn keep(
        &mut self,
        change: &Change,
        verdict: Outcome,
        green: Option<GreenRecord>,
    ) -> Result<Option<String>> {
        let wanted = match self.keep {
            Keep::Named(_) => true,
            Keep::Unnamed => !change.is_empty(),
            Keep::Green => green.is_some() && !change.is_empty(),
            Keep::Nothing => false,
        };
        if !wanted || !oracle::leaks(self.runner, change)?.is_empty() {
            return Ok(None);
        }
        let name = self.name.take().map_or_else(|| self.scratches().reserve(), Ok)?;
        let stored = self
            .kept
            .as_ref()
            .filter(|_| !self.terms.once.reset_policy)
            .map(|kept| kept.note.options.clone());
        let options =
            self.runner.options.without_secrets(&self.runner.masker).over(stored.unwrap_or_default());
        let note = Note { verdict, green, terms: self.terms.clone(), options, prepared: self.prepared };
        self.scratches().save(self.name.insert(name), change, &note)?;
        Ok(self.name.clone())
    }

    /// Keeps an attempt's change, or lets the scratch go once it has landed.
    pub(super) fn file(&mut self, attempt: Attempt) -> Attempt {
        if attempt.committed {
            self.remove();
            return Attempt { scratch: None, ..attempt };
        }
        let Some(change) = &attempt.change else { return attempt };
        match self.keep(change, attempt.outcome(), attempt.green.clone()) {
            Ok(scratch) => Attempt { scratch: scratch.or(attempt.scratch), ..attempt },
            Err(error) => attempt.failed(error),
        }
    }

    /// A slot for work that must not take the place of this one's.
    pub fn aside(&self) -> Result<Self> {
        let keep =
            if matches!(self.keep, Keep::Named(_) | Keep::Unnamed) { Keep::Unnamed } else { Keep::Nothing };
        Self::open(self.runner, keep, self.terms.clone())
    }

    pub fn remove(&self) {
        self.name.iter().for_each(|name| self.scratches().remove(name));
    }
}
