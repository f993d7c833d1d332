//! The loop's work on disk. A change is saved as pending before the journal names it, and moves to the scratch
//! after, so whatever digest the journal ends with can be found.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, OnceLock};

use serde::de::IgnoredAny;

use crate::commit::{Landed, Landings};
use crate::fence::View;
use crate::ops::commit::land_green;
use crate::ops::steady::Judged;
use crate::ops::{Attempt, Company, Keep, Landing, Outcome, Saving, Slot, Visit};
use crate::oracle::Verdict;
use crate::project::policy::{Policy, Terms};
use crate::project::stored;
use crate::scratch::bin::Reason;
use crate::scratch::{Runner, Scratches, Stage, ViewPhase};
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::files;
use crate::support::parallel::locked;
use crate::tree::{Change, StoredChange};

const PENDING: &str = "pending.json";
/// Holds the digest of the work while the scratch holds a candidate, so that a resume after a kill goes back to it.
const BEFORE: &str = "before";

pub(super) struct Work<'a> {
    pub change: Change,
    pub name: &'a str,
    /// Candidates that run side by side share the rest.
    slot: Mutex<Slot<'a>>,
    runner: &'a Runner,
    /// The scratch had git work before the loop began. Any other is a fixer's, and goes with its round.
    keeps_git: bool,

    folder: PathBuf,
    pending: Option<Change>,
    aside: OnceLock<String>,
    /// The scratches of the candidates that were held.
    held: Mutex<Vec<String>>,
}

impl<'a> Work<'a> {
    pub fn open(runner: &'a Runner, name: &'a str, terms: Terms, folder: PathBuf) -> Result<Self> {
        fs::create_dir_all(&folder).context("make the loop's folder")?;
        let mut slot = Slot::open(runner, Keep::Named(name), terms)?;
        let mut change = slot.change();
        if let Ok(before) = fs::read_to_string(folder.join(BEFORE)) {
            let earlier = Scratches(&runner.project.store)
                .load::<IgnoredAny>(name)?
                .into_iter()
                .flat_map(|kept| kept.checkpoints());
            let mut changes =
                [Change::default()].into_iter().chain(earlier.flatten().map(|checkpoint| checkpoint.change));
            change = changes.find(|change| change.digest().to_string() == before).unwrap_or(change);
        }
        // From here on the loop's policy holds for what the scratch has already, however the loop ends.
        if !slot.change().is_empty() || !change.is_empty() {
            slot.keep(Saving::unverified(&change, "edits"))?;
        }
        let _ = fs::remove_file(folder.join(BEFORE));
        // A loop that goes on in a new run builds on its own landings too.
        let landings = Landings(&runner.project.store);
        let own = landings
            .ids()
            .into_iter()
            .filter_map(|id| landings.load(&id).ok()?)
            .filter(|past| past.provenance.scratch.as_deref() == Some(name));
        slot.line.landed.extend(own.flat_map(|past| Vec::from_iter(past.change.paths().cloned())));
        let keeps_git = slot.view.as_ref().is_some_and(|view| view.state.git_work);
        let pending = stored::load::<StoredChange>(&folder.join(PENDING))?
            .map(|stored| stored.open(&folder))
            .transpose()?;
        Ok(Self {
            change,
            name,
            slot: slot.into(),
            runner,
            keeps_git,
            folder,
            pending,
            aside: OnceLock::new(),
            held: Mutex::default(),
        })
    }

    pub fn slot(&self) -> MutexGuard<'_, Slot<'a>> {
        locked(&self.slot)
    }

    /// Runs a fixer in the scratch's view, where what it has built before is still there. Gives its candidate too.
    pub fn visit<T>(
        &self,
        fixer: &Runner,
        run: impl FnMut(&Stage<'_, View>) -> Result<T>,
    ) -> Result<(Change, T)> {
        files::replace(&self.folder.join(BEFORE), self.change.digest().to_string().as_bytes(), false)
            .context("write in the loop's folder")?;
        let mut slot = self.slot();
        for view in slot.view.iter_mut().filter(|view| view.state.git_work && !self.keeps_git) {
            (view.state.git_work, view.state.side_work, view.state.phase) = (false, false, ViewPhase::Behind);
        }
        let value = Visit { company: Company::None, ..Visit::new(fixer, "the fixer", false) }
            .pay(&mut slot, run)?
            .result?;
        Ok((slot.change(), value))
    }

    /// Takes a candidate that does not stay out of the scratch. It is still a checkpoint there.
    pub fn drop_candidate(&mut self) -> Result<()> {
        if self.slot().change().digest() != self.change.digest() {
            self.slot().keep(Saving::unverified(&self.change, "the candidate is dropped"))?;
        }
        self.clear_pending();
        Ok(())
    }

    pub fn land(&self, landing: &Landing, policy: &Policy, green: Judged) -> Result<Attempt> {
        land_green(&mut self.slot(), landing, policy, green)
    }

    /// The work has landed, so the scratch has none. It stays until the loop ends, with what was built there.
    pub fn go_on_after(&mut self, landed: Option<&Landed>) -> Result<()> {
        let work = std::mem::take(&mut self.change);

        self.slot().stay_after(&work, landed)?;
        self.drop_candidate()
    }

    pub fn pending(&self, digest: Option<Digest>) -> Option<Change> {
        self.pending.clone().filter(|change| Some(change.digest()) == digest)
    }

    pub fn set_pending(&mut self, change: &Change) -> Result<()> {
        if self.pending(Some(change.digest())).is_none() {
            stored::save(&self.folder.join(PENDING), &change.save(&self.folder)?)?;
            self.pending = Some(change.clone());
        }
        Ok(())
    }

    fn clear_pending(&mut self) {
        let _ = fs::remove_file(self.folder.join(BEFORE));
        let _ = fs::remove_file(self.folder.join(PENDING));
        for pack in files::names(&self.folder).iter().filter(|name| name.ends_with(".pack")) {
            let _ = fs::remove_file(self.folder.join(pack));
        }
        self.pending = None;
    }

    pub fn set(&mut self, change: Change, outcome: Outcome, verdict: Option<&Verdict>) -> Result<()> {
        let what = Some(if outcome == Outcome::Unverified { "edits" } else { "verdict" });
        self.slot().keep(Saving { work: &change, outcome, verdict, what })?;
        self.change = change;
        self.clear_pending();
        Ok(())
    }

    /// Keeps a candidate apart from the work, and gives its scratch's name.
    pub fn set_aside(&self, candidate: &Change) -> Result<String> {
        let name = self
            .slot()
            .aside()?
            .keep(Saving { outcome: Outcome::Conflict, ..Saving::unverified(candidate, "verdict") })?;
        let _ = fs::remove_file(self.folder.join(PENDING));
        Ok(self.aside.get_or_init(|| name.unwrap_or_default()).clone())
    }

    /// Keeps a candidate that only the user can say yes to, for their review.
    pub fn hold(&self, Judged { change, verdict }: &Judged) -> Result<()> {
        let saving =
            Saving { work: change, outcome: Outcome::Held, verdict: Some(verdict), what: Some("verdict") };
        for name in self.slot().aside()?.keep(saving)?.into_iter() {
            self.runner.control.warn(format!(
                "a candidate was held, and is kept as {name}: `sandbox review {name}` shows why"
            ));
            locked(&self.held).push(name);
        }
        Ok(())
    }

    /// The name of the scratch, if there is one.
    pub fn kept_as(&self) -> Option<String> {
        self.aside
            .get()
            .cloned()
            .or((!self.change.is_empty()).then(|| self.name.to_owned()))
            .or_else(|| locked(&self.held).last().cloned())
    }
}

impl Drop for Work<'_> {
    /// However the loop ends, its scratch holds the work and no candidate. One without work goes to the bin.
    fn drop(&mut self) {
        let mut slot = self.slot();
        if slot.change().digest() != self.change.digest()
            && slot.keep(Saving::unverified(&self.change, "the candidate is dropped")).is_err()
        {
            return;
        }
        let _ = fs::remove_file(self.folder.join(BEFORE));
        if self.change.is_empty() && !self.keeps_git {
            let _ =
                slot.put_away(&Reason::Discarded).map_err(|error| self.runner.control.warn(error.message));
        }
    }
}
