//! A loop's memory: typed events, the file that holds them, and the state that they add up to. Only `file` touches
//! the disk.

mod claim;
mod event;
mod file;
mod memory;
mod state;

pub(crate) use claim::Claim;
pub(crate) use event::Event;
pub(super) use event::{CampaignStart, Rejection, Round, RoundKind, Start};
pub(crate) use file::Journal;
pub(super) use memory::Memory;
pub(crate) use state::LoopState;
