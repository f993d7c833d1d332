//! The only code that changes a project's files: all or nothing, under a lock, and safe against a crash and
//! against an edit made meanwhile.

mod conflict;
mod intent;
mod land;
mod recover;
mod stage;

use std::fs::File;

pub(crate) use conflict::conflict;
use intent::{Intent, Purpose, Record};

use crate::oracle::Green;
use crate::project::Project;
use crate::project::store::{Shelf, Store};
use crate::project::stored;
use crate::support::control::Control;
use crate::support::error::{Context, Error, Result};
use crate::support::{files, text};
use crate::tree::{Change, RelPath, Root};

/// The lock on a project's root folder. Whoever holds it has seen that no commit is left half done.
pub(crate) struct Lock<'a> {
    root: &'a Root,
    store: &'a Store,
    _file: File,
}

/// Finishes or rolls back an interrupted commit, and says what it did.
pub(crate) fn recover(project: &Project, control: &Control) -> Result<Option<String>> {
    if files::names(&project.store.path(Shelf::Commit)).is_empty() {
        return Ok(None);
    }
    Lock::take_and_tell(project, control).map(|(_, told)| told)
}

impl<'a> Lock<'a> {
    pub fn take(project: &'a Project, control: &Control) -> Result<Self> {
        Self::take_and_tell(project, control).map(|(lock, _)| lock)
    }

    fn take_and_tell(project: &'a Project, control: &Control) -> Result<(Self, Option<String>)> {
        let (root, store) = (&*project.root, &project.store);
        let mut file = File::from(root.folder(&RelPath::ROOT).context("open the project")?);
        if matches!(file.try_lock(), Err(std::fs::TryLockError::Error(_))) {
            // Network file systems may not lock a folder.
            file = File::open(store.shelf(Shelf::Commit)?).context("open the state folder")?;
        }
        crate::support::lock::take(&file, "the project", control)?;
        let told = Intent::find(root, store)?.map(Intent::settle).transpose()?;
        Ok((Self { root, store, _file: file }, told))
    }

    /// Lands the change that was verified, and keeps what it replaces for `undo`.
    pub fn land(&self, green: &Green) -> Result<()> {
        self.write(green.change(), Purpose::Commit, None)
    }

    /// For `apply --root`: the folder is the caller's own scratch, so no green is asked for.
    pub fn edit_in_place(&self, change: &Change) -> Result<()> {
        self.write(change, Purpose::InPlace, None)
    }

    /// Takes back the last commit, and gives the change that did so.
    pub fn undo(&self) -> Result<Change> {
        let shelf = self.store.path(Shelf::Undo);
        let last =
            files::names(&shelf).into_iter().rfind(|name| shelf.join(name).join(intent::RECORD).exists());
        let nothing = || {
            Error::refused(
                "nothing_to_undo",
                "there is no commit to undo",
                "`undo` takes back what `--commit` landed",
            )
        };
        let name = last.ok_or_else(nothing)?;
        let record: Record = stored::load(&shelf.join(&name).join(intent::RECORD))?.ok_or_else(nothing)?;
        let change = record.change.clone().open(&shelf.join(&name))?.inverse();
        let changed = change.conflicts(self.root)?;
        if !changed.is_empty() {
            let message = format!("conflict: {} changed since the commit", text::some(changed));
            return Err(Error::conflict(
                "conflict",
                message,
                "nothing was undone; take those edits back first",
            ));
        }
        self.write(&change, Purpose::Undo(name), Some(&record)).map(|()| change)
    }

    fn write(&self, change: &Change, purpose: Purpose, undone: Option<&Record>) -> Result<()> {
        if change.is_empty() {
            return Ok(());
        }
        let folders = land::survey(self.root, change, undone)?;
        change.outwait_bytecode(self.root);
        Intent::write(self.root, self.store, change, purpose, folders)?.carry_out()
    }
}
