//! The project's lock, and all that its holder can do to the project.

use std::fs::{File, TryLockError};

use super::git::{BranchView, Committer, GitLanding, HostGit, RefMove};
use super::intent::{Intent, Outline};
use super::land::survey;
use super::landings::{Landings, PastLanding};
use super::record::{FolderChanges, Provenance, Purpose};
use super::ticket::Arrival;
use crate::ErrorCode;
use crate::oracle::Green;
use crate::project::Project;
use crate::project::store::Shelf;
use crate::support::control::Control;
use crate::support::error::{Context, Error, Result};
use crate::support::{files, lock};
use crate::tree::{Change, RelPath};

/// The lock on a project's root folder. Whoever holds it has seen that no commit is left half done.
pub(crate) struct Lock<'a> {
    project: &'a Project,
    file: File,
}

/// One change has landed.
pub(crate) struct Receipt {
    pub id: String,
    pub git: Option<GitLanding>,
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

    /// Lands the change that was verified. It is the sum of `arrivals`, each of which starts from the one before it
    /// and gets its own undo record and git commit.
    pub fn land(&self, green: &Green, arrivals: &[Arrival]) -> Result<Vec<Receipt>> {
        let folders = survey(&self.project.root, green.change(), None)?;
        let wants_git = arrivals.iter().any(|arrival| arrival.wish.message.is_some());
        let git = wants_git.then(|| HostGit::open(self.project)).transpose()?;
        let committer = git.as_ref().map(|git| Committer::new(git, None)).transpose()?;
        self.write_landings(green.change(), folders, arrivals, committer)
    }

    /// Makes a branch of a change, and leaves the project's files alone. The green has to be for the branch's `view`.
    pub fn make_branch(
        &self,
        green: &Green,
        arrival: &Arrival,
        view: BranchView<'_>,
    ) -> Result<Option<Receipt>> {
        if view.change.digest() != green.change().digest() {
            return Err(Error::new(
                ErrorCode::NotJudged,
                "the branch is not what was judged",
                "report this as a bug",
            ));
        }
        let (nothing, arrivals) = (Change::default(), std::slice::from_ref(arrival));
        Ok(self.write_landings(&nothing, FolderChanges::default(), arrivals, Some(view.committer))?.pop())
    }

    fn write_landings(
        &self,
        change: &Change,
        folders: FolderChanges,
        arrivals: &[Arrival],
        mut committer: Option<Committer<'_>>,
    ) -> Result<Vec<Receipt>> {
        let (mut parts, mut receipts) = (Vec::new(), Vec::new());
        let ids = Landings(&self.project.store).next_ids(arrivals.len());
        for (Arrival { change, wish, .. }, id) in arrivals.iter().zip(&ids) {
            let git = match (&mut committer, &wish.message) {
                (Some(committer), Some(message)) => committer.add(change, &wish.commits, message)?,
                _ => None,
            };
            let provenance = Provenance { git: git.clone(), ..wish.provenance.clone() };
            parts.push(Outline {
                provenance,
                ..Outline::new(id, Purpose::Commit, change, folders.of(change))
            });
            receipts.push(Receipt { id: id.clone(), git });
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
