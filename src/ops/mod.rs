//! What a user can do, a file each. The command line, MCP, batches, the library and the loops all call these, and
//! they return values: nothing here touches the terminal. `apply` shows the data path from end to end.

mod apply;
mod attempt;
mod base_digest;
mod diagnose;
mod diff;
mod discard;
pub(crate) mod gc;
mod in_place;
pub(crate) mod land;
mod landed;
mod landing;
mod list;
mod open;
mod prepare;
mod propose;
mod rebase;
mod report;
mod run;
mod settle;
mod slot;
pub(crate) mod undo;
mod verify;

pub(crate) use apply::{Request, apply};
pub use attempt::Outcome;
pub(crate) use base_digest::content_digest;
pub(crate) use diagnose::{ProjectDiagnosis, diagnose_project};
pub(crate) use diff::{Diff, load_scratch};
pub(crate) use discard::Discarded;
pub(crate) use in_place::edit_in_place;
pub(crate) use land::{land, land_if_green_holds};
pub(crate) use landing::Landing;
pub(crate) use list::{Listed, Listing};
pub(crate) use open::{open_project, open_runner, open_runner_with, recover};
pub(crate) use prepare::prepare;
pub(crate) use propose::{Proposed, Source, edits, seal};
pub(crate) use rebase::rebase;
pub use report::Report;
pub(crate) use report::{ChangeReport, FileKind, SCHEMA};
pub(crate) use run::{RunReport, run};
pub(crate) use settle::settle;
pub(crate) use slot::{Keep, Note, Slot, recalled_options};
pub(crate) use undo::{Undone, undo};
pub(crate) use verify::{since_revision, verify_revision, verify_tree};
