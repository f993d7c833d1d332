//! From a sealed change to a verdict on a tree that stood still, and on to its landing: at once, through the queue, or
//! onto a branch.

mod batch;
mod bisect;
mod branch;
mod conclude;
mod entrant;
mod judged;
mod queue;
mod watch;

pub(super) use bisect::side_by_side;
pub(super) use conclude::{conclude, enter, judge_and_land, land_entrant};
pub(super) use entrant::Entrant;
pub(super) use judged::green_today;
pub(crate) use judged::{is_judged_source, settle};
pub(super) use queue::Queued;
pub(super) use watch::Watch;
