//! Build outputs: those of the host, and those that landed greens and set-up steps have left.
//!
//! A build tool trusts an output by its time. So a verdict starts only from the outputs of tools that record what they read, which the host or a landed green
//! built, and whatever may differ from what they were built from has to look newer than they do. This folder reads
//! the project, and writes only the state folder.

mod aftermath;
mod dates;
mod elsewhere;
pub(super) mod gather;
mod kept;
mod merge;
mod objects;
mod origin;
mod orphans;
mod redate;
mod role;
mod shelf;
mod sight;
mod start;
mod survey;

pub(crate) use aftermath::Disturbance;
pub(crate) use dates::Dates;
pub(super) use dates::{age, modified, set_date};
pub(crate) use elsewhere::TARGET_VARIABLE;
pub(crate) use kept::KeptOutputs;
pub(crate) use role::Doubt;
pub(super) use role::OutputRole;
pub(crate) use shelf::adopt;
pub(super) use sight::is_within;
pub(crate) use sight::{Sight, content_digest, packages_mark};
pub(crate) use start::{LayerPlan, WarmStart, tier};
pub(super) use survey::OutputSurvey;

pub(crate) use super::setup::{SetupResult, share_setups};
