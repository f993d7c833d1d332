//! The policy: all that says how a change is judged. Flags and loops give its `Terms`, which a scratch stores. The
//! config is read afresh each time, and the two together make the `Policy`. Nothing here runs a command.

mod blockers;
mod flags;
mod resolved;
mod shell_files;
mod terms;

pub(crate) use blockers::{Blockers, SecretMark};
pub(crate) use flags::{GuardFlags, PolicyFlags, RunFlags, matches_any, warn_of_idle_globs};
pub(crate) use resolved::{Accepted, Drafts, Policy};
pub(crate) use shell_files::{files_named, scripts_named};
pub(crate) use terms::{CheckChoice, GivenCheck, Holdout, Terms};
