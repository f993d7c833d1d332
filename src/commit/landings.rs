//! The landings that can still be undone, read from their undo records. It only reads.

use std::time::Duration;

use super::record::{CommitRecord, FolderChanges, Provenance, RECORD};
use crate::project::store::{Shelf, Store};
use crate::project::stored;
use crate::support::error::{Error, Result};
use crate::support::{files, text};
use crate::tree::{Change, Delta};
use crate::{ErrorCode, tree};

pub(crate) struct PastLanding {
    pub id: String,
    /// Since the Unix epoch.
    pub time: Duration,
    pub change: Change,
    pub provenance: Provenance,
    pub(super) folders: FolderChanges,
}

impl PastLanding {
    /// Whether it went to a branch, and left the project's files alone.
    pub fn is_branch(&self) -> bool {
        self.provenance.git.as_ref().is_some_and(|git| git.branch.is_some())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Landings<'a>(pub &'a Store);

impl Landings<'_> {
    /// Oldest first. They also sort so.
    pub fn ids(self) -> Vec<String> {
        files::names(&self.0.path(Shelf::Undo))
    }

    pub fn has(self, id: &str) -> bool {
        self.ids().iter().any(|known| known == id)
    }

    /// Those from this time on. An id starts with the time of its landing.
    pub fn since(self, time: Duration) -> Vec<String> {
        let start = format!("{:014x}", time.as_micros());
        self.ids().into_iter().filter(|id| *id > start).collect()
    }

    /// Ids for so many new landings. They follow the last one even if the clock is set back.
    pub(super) fn next_ids(self, count: usize) -> Vec<String> {
        let number = |id: &String| u128::from_str_radix(id, 16).unwrap_or(0);
        let first =
            number(&crate::support::units::unique_name()).max(self.ids().last().map_or(0, number) + 1);
        (first..).take(count).map(|number| format!("{number:020x}")).collect()
    }

    pub fn load(self, id: &str) -> Result<Option<PastLanding>> {
        let folder = self.0.path(Shelf::Undo).join(id);
        let Some(CommitRecord { change, provenance, folders, .. }) = stored::load(&folder.join(RECORD))?
        else {
            return Ok(None);
        };
        let written = folder.join(RECORD).metadata().and_then(|meta| meta.modified());
        let time =
            written.ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok()).unwrap_or_default();
        Ok(Some(PastLanding { id: id.to_owned(), time, change: change.open(&folder)?, provenance, folders }))
    }

    /// The landings with these ids and then `change`, as one change.
    pub fn before(self, ids: &[String], change: &Change) -> Result<Change> {
        let earlier =
            ids.iter().map(|id| self.pick(Some(id)).map(|past| past.change)).collect::<Result<Vec<_>>>()?;
        tree::chain(earlier.iter().chain([change]), &self.0.packs())
    }

    /// The newest landing without a git commit that `change` goes straight on from, in each file that the two share.
    pub fn leading_to(self, change: &Change, older_than: Option<&String>) -> Option<String> {
        let ids = self.ids().into_iter().rev().filter(|id| older_than.is_none_or(|newer| id < newer));
        let shares =
            |past: &PastLanding| !past.is_branch() && past.change.paths().any(|path| change.has(path));
        let past = ids.filter_map(|id| self.load(&id).ok()?).find(shares)?;
        let joins = |(path, delta): (_, &Delta)| {
            change.files().get(path).is_none_or(|next| next.before() == delta.after())
        };
        (past.provenance.git.is_none() && past.change.files().iter().all(joins)).then_some(past.id)
    }

    /// The landing with this id, or else the newest.
    pub fn pick(self, id: Option<&str>) -> Result<PastLanding> {
        let ids = self.ids().into_iter().rev().filter(|known| id.is_none_or(|id| id == known));
        ids.filter_map(|id| self.load(&id).transpose()).next().unwrap_or_else(|| {
            let (message, hint) = match id {
                None => ("there is no landing to undo".into(), "`undo` takes back what `--commit` landed"),
                Some(id) => (
                    format!("there is no landing `{}` to undo", text::visible(id)),
                    "`sandbox log` lists them",
                ),
            };
            Err(Error::new(ErrorCode::NothingToUndo, message, hint))
        })
    }
}
