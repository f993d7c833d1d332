//! The only code that changes a project's files, refs or index: all or nothing, under a lock, and safe against a
//! crash and against an edit made meanwhile.

mod conflict;
mod git;
mod intent;
mod land;
mod landings;
mod lock;
mod record;
mod recover;
mod side_effects;
mod stage;
mod ticket;

pub(crate) use conflict::{conflict, inseparable};
pub(crate) use git::{Committer, HostGit, OwnCommits, Target, checkout, import};
pub(crate) use landings::{Landings, PastLanding};
pub(crate) use lock::{Landed, Lock, recover};
pub(crate) use record::Provenance;
pub(crate) use side_effects::{left_behind, side_effects};
pub(crate) use ticket::{Arrival, Queue, Request, Rival, Ticket, TicketAnswer};
