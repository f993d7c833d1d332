//! `commit`: lands kept scratches, at once if a green still holds, and else after their checks.

mod finish;
mod one;
mod own_commits;
mod ready;
mod several;

pub(super) use finish::finish;
pub(crate) use one::{land, land_if_green_holds};
pub(super) use ready::ready;
pub(crate) use several::{Committed, NamedReport, all_names, several};
