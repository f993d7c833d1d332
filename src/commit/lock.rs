//! The project's lock, and all that its holder can do to the project.

use std::fs::{File, TryLockError};
use std::ops::ControlFlow;
use std::ops::ControlFlow::{Break, Continue};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::git::{Committer, HostGit, RefMove, Target};
use super::intent::{Intent, Outline};
use super::land::survey;
use super::landings::{Landings, PastLanding};
use super::record::{FolderChanges, Provenance, Purpose};
use super::ticket::Arrival;
use crate::oracle::Green;
use crate::project::Project;
use crate::project::store::Shelf;
use crate::scratch::Drift;
use crate::support::control::Control;
use crate::support::error::{Context, Result};
use crate::support::{files, lock};
use crate::tree::{Change, RelPath};

/// The lock on a project's root folder. Whoever holds it has seen that no commit is left half done.
pub(crate) struct Lock<'a> {
    project: &'a Project,
    file: File,
}

/// Where a change went when it landed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Landed {
    /// What `sandbox undo` takes.
    pub id: String,
    /// The git commit that `-m` or `--branch` made.
    pub commit: Option<String>,
    /// The branch that got it, if that is not checked out. The project's files were then left alone.
    pub branch: Option<String>,
}

impl Landed {
    pub fn new(id: &str, provenance: &Provenance) -> Self {
        let (commit, branch) = provenance.git.clone().map(|git| (git.commit, git.branch)).unzip();
        Self { id: id.into(), commit, branch: branch.flatten() }
    }
}

/// Finishes or rolls back an interrupted commit, and says what it did.
pub(crate) fn recover(project: &Project, control: &Control) -> Result<Option<String>> {
    let mut wait = lock::Wait::new(control);
    // The intent may be that of a live holder, who goes on to judge the next batch without letting go.
    while !files::names(&project.store.path(Shelf::Commit)).is_empty() {
        if let (lock, true) = Lock::open(project)? {
            return lock.settle();
        }
        wait.pause("the project", || Lock::holder(project))?;
    }
    Ok(None)
}

impl<'a> Lock<'a> {
    pub fn take(project: &'a Project, control: &Control) -> Result<Self> {
        let (lock, is_ours) = Self::open(project)?;
        if !is_ours {
            lock::take(&lock.file, "the project", control)?;
        }
        lock.settle().map(|_| lock)
    }

    /// `None` while another holds it.
    pub fn try_take(project: &'a Project) -> Result<Option<Self>> {
        match Self::open(project)? {
            (lock, true) => lock.settle().map(|_| Some(lock)),
            _ => Ok(None),
        }
    }

    /// The id of the process that holds it.
    pub fn holder(project: &Project) -> Option<u32> {
        lock::holder(&project.root.folder(&RelPath::ROOT).ok()?.into())
    }

    /// Also says whether the lock was free, and is now ours.
    fn open(project: &'a Project) -> Result<(Self, bool)> {
        let mut file = File::from(project.root.folder(&RelPath::ROOT).context("open the project")?);
        let mut tried = file.try_lock();
        if matches!(tried, Err(TryLockError::Error(_))) {
            // Network file systems may not lock a folder.
            file = File::open(project.store.shelf(Shelf::Commit)?).context("open the state folder")?;
            tried = file.try_lock();
        }
        match tried {
            Err(TryLockError::Error(error)) => Err(error).context("take a lock"),
            tried => Ok((Self { project, file }, tried.is_ok())),
        }
    }

    fn settle(&self) -> Result<Option<String>> {
        Intent::find(self.project, &self.file)?.map(|mut intent| intent.settle()).transpose()
    }

    /// Lands the change that was verified, or says how the target has left the green's base behind. The change is the sum
    /// of `arrivals`, each of which starts from the one before it and gets its own undo record and git commit.
    pub fn land(
        &self,
        green: &Green,
        arrivals: &[Arrival],
        target: &Target,
    ) -> Result<ControlFlow<Vec<Landed>, Drift>> {
        let (base, is_checkout) = (green.base(), *target == Target::Checkout);
        let wants_git = arrivals.iter().any(|arrival| arrival.request.message.is_some());
        let git = wants_git.then(|| HostGit::open(self.project)).transpose()?;
        let committer = git.as_ref().map(|git| Committer::new(git, target)).transpose()?;
        let mut drift = if is_checkout { base.drift() } else { base.disturbance() }?;
        if let Some((name, committer)) = target.branch().zip(committer.as_ref())
            && committer.tip() != base.commit.as_ref()
        {
            drift.files.insert(RelPath::ROOT.join(format!("the branch {name}")));
        }
        if !drift.is_empty() {
            return Ok(Continue(drift));
        }
        let files = if is_checkout { green.change().clone() } else { Change::default() };
        self.write_landings(&files, survey(&self.project.root, &files, None)?, arrivals, committer).map(Break)
    }

    fn write_landings(
        &self,
        change: &Change,
        folders: FolderChanges,
        arrivals: &[Arrival],
        mut committer: Option<Committer<'_>>,
    ) -> Result<Vec<Landed>> {
        let (mut parts, mut receipts) = (Vec::new(), Vec::new());
        let ids = Landings(&self.project.store).next_ids(arrivals.len());
        for (Arrival { change, request, .. }, id) in arrivals.iter().zip(&ids) {
            let git = match (&mut committer, &request.message) {
                (Some(committer), Some(message)) => committer.add(
                    &Landings(&self.project.store).before(&request.along, change)?,
                    &request.commits,
                    message,
                )?,
                _ => None,
            };
            let provenance = Provenance { git, ..request.provenance.clone() };
            receipts.push(Landed::new(id, &provenance));
            parts.push(Outline {
                provenance,
                ..Outline::new(id, Purpose::Commit, change, folders.of(change))
            });
        }
        let refs = committer.and_then(Committer::finish);
        let tickets =
            arrivals.iter().zip(&ids).filter_map(|(arrival, id)| Some((arrival.ticket.clone()?, id.clone())));
        let tickets = tickets.collect();
        let id = ids.first().map_or("", String::as_str);
        let outline = match arrivals {
            [Arrival { ticket: None, .. }] if !change.is_empty() => {
                Outline { change: change.clone(), folders, ..parts.remove(0) }
            }
            _ => Outline::new(id, Purpose::Batch(tickets), change, folders),
        };
        self.write(Outline { refs, ..outline }, parts).map(|()| receipts)
    }

    /// For `apply --root`: the folder is the caller's own scratch, so no green is asked for.
    pub fn edit_in_place(&self, change: &Change) -> Result<()> {
        self.write_unrecorded(change, Purpose::InPlace, None, None)
    }

    /// Takes a landing back by `change`, and says what that did in git.
    pub fn undo(&self, landing: &PastLanding, change: &Change) -> Result<Option<String>> {
        // Another undo may have come first.
        Landings(&self.project.store).pick(Some(&landing.id))?;
        let (refs, told) = match &landing.provenance.git {
            Some(made) => {
                made.take_back(&HostGit::open(self.project)?).map(|(refs, told)| (refs, Some(told)))?
            }
            None => (None, None),
        };
        self.write_unrecorded(change, Purpose::Undo(landing.id.clone()), Some(&landing.folders), refs)
            .map(|()| told)
    }

    fn write_unrecorded(
        &self,
        change: &Change,
        purpose: Purpose,
        undone: Option<&FolderChanges>,
        refs: Option<RefMove>,
    ) -> Result<()> {
        if change.is_empty() && undone.is_none() {
            return Ok(());
        }
        let folders = survey(&self.project.root, change, undone)?;
        let id = crate::support::units::unique_name();
        self.write(Outline { refs, ..Outline::new(&id, purpose, change, folders) }, Vec::new())
    }

    fn write(&self, outline: Outline, parts: Vec<Outline>) -> Result<()> {
        outline.change.outwait_bytecode(&self.project.root);
        Intent::write(self.project, &self.file, outline, parts)?.carry_out()
    }
}
