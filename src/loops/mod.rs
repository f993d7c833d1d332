//! Loops. One engine serves repair, plans and campaigns: a fixer edits a scratch inside its own fence, the change
//! is sealed and judged as in `apply`, and a pure function decides over the journal's state. `repair` and `campaign`
//! each hold one loop, and the files beside them what both use.

mod authority;
mod campaign;
mod decision;
mod driver;
mod fixer;
mod journal;
mod operator;
mod out_folder;
mod repair;
mod round_result;
mod screening;
mod settings;
mod task;
mod taskstate;
mod terms;
mod trial;
mod work;

pub(crate) use campaign::{CampaignReport, campaign};
pub(crate) use decision::Ending;
pub(crate) use fixer::{CHANNEL_VARIABLE, ask};
pub(crate) use journal::{Claim, Event, Journal, LoopState};
pub(crate) use operator::notify;
pub(crate) use repair::{Feedback, Ledger, Replay, recall, repair};
pub(crate) use settings::Settings;
pub(crate) use task::Task;
pub(crate) use taskstate::{Handoff, TaskState};
