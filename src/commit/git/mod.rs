//! Git on the host. It adds objects to the user's repository, and only a `RefMove` inside an intent touches a ref or
//! the index.

mod blobs;
pub(crate) mod checkout;
mod committer;
mod draft;
mod history;
mod host;
pub(crate) mod import;
mod ref_move;
mod target;
mod versions;

pub(crate) use committer::{Committer, GitLanding};
pub(crate) use history::OwnCommits;
pub(crate) use host::HostGit;
pub(super) use ref_move::RefMove;
pub(crate) use target::Target;
