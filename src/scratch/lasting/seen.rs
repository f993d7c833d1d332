//! Remembers what a view's own files hold by their stamps, so that only those which a command wrote are read again.
//! It is a cache: without it, everything is compared by content.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use super::workspace::Workspace;
use crate::support::{files, units};
use crate::tree::{Entry, RelPath, Stamp};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Holds {
    /// The same as the snapshot.
    Original,
    Entry(Entry),
}

pub(super) struct Seen {
    path: PathBuf,
    files: BTreeMap<RelPath, ([u64; 5], Holds)>,
    since: Duration,
    changed: bool,
}

impl Seen {
    pub fn load(view: &Workspace) -> Self {
        let path = view.files_of(view.state.backend).with_extension("seen-1");
        let files = std::fs::read(&path).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
        Self { path, files: files.unwrap_or_default(), since: units::now(), changed: false }
    }

    pub fn get(&self, path: &RelPath, stat: &Stat) -> Option<Holds> {
        self.files.get(path).filter(|(stamp, _)| *stamp == Stamp::of(stat).numbers()).map(|(_, holds)| *holds)
    }

    /// A stamp that a write could still leave as it is says nothing, so it is not kept.
    pub fn note(&mut self, path: &RelPath, stat: &Stat, holds: Holds) {
        let stamp = Stamp::of(stat);
        if !stamp.is_recent(self.since) {
            let known = (stamp.numbers(), holds);
            self.changed |= self.files.insert(path.clone(), known) != Some(known);
        }
    }

    /// Drops the claim that a file is the snapshot's, which may now be another.
    pub fn doubt(&mut self, path: &RelPath) {
        if self.files.get(path).is_some_and(|(_, holds)| *holds == Holds::Original) {
            self.changed |= self.files.remove(path).is_some();
        }
    }

    pub fn save(&self) -> std::io::Result<()> {
        if !self.changed {
            return Ok(());
        }
        files::replace(&self.path, &postcard::to_stdvec(&self.files).map_err(std::io::Error::other)?, true)
    }
}
