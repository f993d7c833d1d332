//! What a user can do, a file each. The command line, MCP, batches, the library and the loops all call these, and
//! they return values: nothing here touches the terminal. `apply` shows the data path from end to end.

pub(crate) mod agent;
mod apply;
mod attempt;
mod attention;
mod base_digest;
pub(crate) mod comments;
pub(crate) mod commit;
mod diagnose;
mod diff;
pub(crate) mod difftool;
pub(crate) mod discard;
pub(crate) mod gc;
pub(crate) mod hook;
mod in_place;
pub(crate) mod init;
pub(crate) mod land;
mod landing;
mod line;
mod list;
mod log;
mod note;
mod open;
mod own_commits;
mod prepare;
mod propose;
mod rebase;
mod receipt;
mod report;
pub(crate) mod review;
mod rewind;
mod run;
mod slot;
pub(crate) mod steady;
mod switch;
pub(crate) mod undo;
mod verify;
mod verify_scratch;
mod visit;

pub(crate) use apply::{Request, apply};
pub(crate) use attempt::Attempt;
pub use attempt::Outcome;
pub(crate) use attention::Attention;
pub(crate) use base_digest::content_digest;
pub(crate) use diagnose::{ProjectDiagnosis, diagnose_project};
pub(crate) use diff::{Diff, FileStat};
pub(crate) use in_place::edit_in_place;
pub(crate) use landing::Landing;
pub(crate) use list::{InBin, Listed, Listing, ScratchState};
pub(crate) use log::{History, history};
pub(crate) use note::{load_scratch, recalled_options};
pub(crate) use open::{
    ConfigOf, all_projects, open_as_remembered, open_project, open_runner, open_runner_for, open_runner_with,
    prune, recover,
};
pub(crate) use prepare::prepare;
pub(crate) use propose::{Proposed, Source, edits, seal};
pub(crate) use rebase::rebase;
pub(crate) use receipt::{Receipt, ReceiptFile};
pub use report::Report;
pub(crate) use report::{ChangeReport, FileKind, SCHEMA};
pub(crate) use rewind::{Rewound, rewind};
pub(crate) use run::{RunReport, Venue, run};
pub(crate) use slot::{Keep, Saving, Slot};
pub(crate) use undo::{Undone, undo};
pub(crate) use verify::{since_revision, verify_revision, verify_tree};
pub(crate) use verify_scratch::{Asker, Inquiry, catch_up, verify_scratch};
pub(crate) use visit::{Company, Visit};
