//! Git on the host, for `-m` and `--branch`. It adds objects to the user's repository, and only a `RefMove` inside
//! an intent touches a ref or the index.

mod blobs;
mod committer;
mod draft;
mod history;
mod host;
mod import;
mod ref_move;
mod uncommitted;
mod versions;

pub(crate) use committer::{Committer, GitLanding};
pub(crate) use host::HostGit;
pub(super) use ref_move::RefMove;
pub(crate) use uncommitted::BranchView;
