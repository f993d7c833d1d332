//! `commit`: lands kept scratches, at once if a green still holds, and else after their checks.

mod one;
mod ready;
mod several;

pub(crate) use one::{land, land_if_green_holds};
pub(super) use ready::ready;
pub(crate) use several::{NamedReport, all_names, several};
