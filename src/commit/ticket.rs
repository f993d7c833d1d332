//! The queue's files. A change that waits to land has a ticket: a workroom that its caller holds, and a link to it on
//! the queue's shelf. The name of one file there is its state, so that each step is atomic and needs no free space.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::git::OwnCommits;
use super::record::Provenance;
use crate::project::store::{Shelf, Store, Workroom};
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::{files, units};
use crate::tree::{Change, StoredChange};

const REQUEST: &str = "request.json";
const REFUSAL: &str = "refusal.json";
const WAITING: &str = "waiting";
/// The holder is landing it, so its caller can no longer withdraw it.
const CLAIMED: &str = "claimed";
/// The landing's id follows.
const LANDED: &str = "landed-";

/// A change on its way into the project.
#[derive(Clone, Default)]
pub(crate) struct Arrival {
    pub change: Change,
    pub request: Request,
    /// The name of its ticket, if it has one.
    pub ticket: Option<String>,
}

/// How it is to land.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Request {
    pub provenance: Provenance,
    /// It was named by its digest, so no merge may alter it.
    pub exact: bool,
    /// With a message, it also becomes a git commit.
    pub message: Option<String>,
    pub commits: OwnCommits,
    /// The ids of earlier landings that made no git commit, and that this one's takes along. Oldest first.
    pub along: Vec<String>,
}

pub(crate) enum TicketAnswer {
    /// With the landing's id.
    Landed(String),
    Refused(Rival),
}

/// What a change was not green beside.
#[derive(Serialize, Deserialize)]
pub(crate) enum Rival {
    /// Another change of the same run, by its name.
    Change(String),
    /// The project as it was at this time since the Unix epoch.
    Tree(Duration),
}

/// It counts for as long as this value lives.
pub(crate) struct Ticket {
    pub name: String,
    link: PathBuf,
    room: Workroom,
}

impl Ticket {
    pub fn answer(&self) -> Option<TicketAnswer> {
        let names = files::names(self.room.path());
        let landed = names.iter().find_map(|name| name.strip_prefix(LANDED));
        let refusal = || serde_json::from_slice(&fs::read(self.room.path().join(REFUSAL)).ok()?).ok();
        landed.map(|id| TicketAnswer::Landed(id.into())).or_else(|| refusal().map(TicketAnswer::Refused))
    }

    /// Says whether it was in time.
    pub fn withdraw(&self) -> bool {
        fs::remove_file(self.room.path().join(WAITING)).is_ok()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.link);
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Queue<'a>(pub &'a Store);

impl Queue<'_> {
    /// Tells the holder, for as long as the file is open, that a change is in its first run and may soon join.
    pub fn announce(self) -> Option<File> {
        File::open(self.0.shelf(Shelf::Queue).ok()?).ok().filter(|shelf| shelf.lock_shared().is_ok())
    }

    pub fn expects_more(self) -> bool {
        File::open(self.0.path(Shelf::Queue)).is_ok_and(|shelf| is_held(&shelf))
    }

    /// Changes with the same `kind` are judged alike, so they can share a run.
    pub fn post(self, kind: Digest, arrival: &Arrival) -> Result<Ticket> {
        let (room, name) = (self.0.workroom()?, format!("{}-{}", kind.short(), units::unique_name()));
        let (link, change) = (self.0.shelf(Shelf::Queue)?.join(&name), arrival.change.put(room.path())?);
        let write = || {
            fs::write(room.path().join(REQUEST), serde_json::to_vec(&(change, &arrival.request))?)?;
            File::create_new(room.path().join(WAITING))?;
            symlink(room.path(), &link)
        };
        write().context("join the queue")?;
        Ok(Ticket { name, link, room })
    }

    /// The tickets of this kind, oldest first, whether or not they still count.
    pub fn names(self, kind: Digest) -> Vec<String> {
        let mut names = files::names(&self.0.path(Shelf::Queue));
        names.retain(|name| name.starts_with(&kind.short()));
        names
    }

    /// The changes of this kind whose callers still wait. Only the holder of the project's lock may ask, since it
    /// takes back the claims of an earlier holder and clears away the tickets of callers that are gone.
    pub fn waiting(self, kind: Digest) -> Vec<Arrival> {
        for link in files::names(&self.0.path(Shelf::Queue)).iter().map(|name| self.room(name)) {
            if !File::open(&link).is_ok_and(|room| is_held(&room)) {
                let _ = fs::remove_file(link);
            }
        }
        let read = |name: String| {
            let room = self.room(&name);
            let _ = step(&room, CLAIMED, WAITING);
            if !room.join(WAITING).exists() || room.join(REFUSAL).exists() {
                return None;
            }
            let (change, request): (StoredChange, _) =
                serde_json::from_slice(&fs::read(room.join(REQUEST)).ok()?).ok()?;
            Some(Arrival { change: change.open(&room).ok()?, request, ticket: Some(name) })
        };
        self.names(kind).into_iter().filter_map(read).collect()
    }

    /// Claims all of these tickets, or none if one has been withdrawn or its caller is gone.
    pub fn claim(self, arrivals: &[Arrival]) -> bool {
        let rooms: Vec<_> =
            arrivals.iter().flat_map(|arrival| &arrival.ticket).map(|name| self.room(name)).collect();
        let claim = |room: &PathBuf| {
            File::open(room).is_ok_and(|room| is_held(&room)) && step(room, WAITING, CLAIMED).is_ok()
        };
        let claimed = rooms.iter().all(claim);
        if !claimed {
            rooms.iter().for_each(|room| drop(step(room, CLAIMED, WAITING)));
        }
        claimed
    }

    pub fn refuse(self, ticket: &str, beside: &Rival) -> Result<()> {
        let write = || files::replace(&self.room(ticket).join(REFUSAL), &serde_json::to_vec(beside)?, false);
        unless_gone(write()).context("answer a ticket of the queue")
    }

    /// Part of closing an intent, so that whoever finishes a landing also tells its callers.
    pub(super) fn tell_landed(self, ticket: &str, id: &str) -> io::Result<()> {
        unless_gone(step(&self.room(ticket), CLAIMED, &format!("{LANDED}{id}")))
    }

    fn room(self, ticket: &str) -> PathBuf {
        self.0.path(Shelf::Queue).join(ticket)
    }
}

fn is_held(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

fn step(room: &Path, from: &str, to: &str) -> io::Result<()> {
    fs::rename(room.join(from), room.join(to))
}

fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
