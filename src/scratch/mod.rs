//! Scratches: a layer that shows the project with a change on top, the runner that starts fenced commands there, the
//! seal that turns what they wrote back into a `Change`, and the scratches that are kept. It reads the project and
//! writes only the state folder.

mod base;
pub(crate) mod bin;
mod checkpoints;
mod copy;
mod copying;
mod hosts;
mod kept;
mod lasting;
mod layer;
mod originals;
mod outlets;
pub(crate) mod outputs;
mod overlay;
mod record;
mod runner;
pub(crate) mod runs;
mod setup;
mod spec;
mod stage;
mod tier_choice;
mod written;

pub(crate) use base::{Base, Drift};
pub(crate) use hosts::HostBook;
pub(crate) use kept::{Kept, KeptLock, Scratches};
pub(crate) use lasting::{Bases, ViewPhase, Workspace, snapshot};
pub(crate) use layer::{Layer, Sealed, Tampering};
pub(crate) use originals::save_originals_during;
pub(crate) use runner::{OwnGrants, Runner};
pub(crate) use spec::LayerSpec;
pub(crate) use stage::Stage;
