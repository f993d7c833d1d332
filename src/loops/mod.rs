//! Loops. One driver serves repair, plans and campaigns: a fixer edits a scratch inside its own fence, the change
//! is sealed and judged as in `apply`, and a pure function decides over the journal's state. `repair` and `campaign`
//! each hold one loop, `compat` the files and names of other tools, and the rest what both loops use.

mod authority;
mod campaign;
mod compat;
mod decision;
mod driver;
mod fixer;
mod handoff;
mod holdout;
mod journal;
mod operator;
mod out_folder;
mod repair;
mod round_result;
mod screening;
mod settings;
mod setup;
mod state_files;
mod task;
mod taskstate;
mod terms;

mod work;

pub(crate) use campaign::{CampaignReport, campaign};
pub(crate) use compat::grind::{JOURNAL_VARIABLE, Notice};
pub(crate) use decision::Ending;
pub(crate) use fixer::{CHANNEL_VARIABLE, ask};
pub(crate) use handoff::Handoff;
pub(crate) use journal::{Claim, Event, Journal, LoopState};
pub(crate) use operator::notify;
pub(crate) use repair::{Feedback, Ledger, Replay, recall, repair};
pub(crate) use settings::{BUDGET, FIXER, Settings};
pub(crate) use task::Task;
pub(crate) use taskstate::TaskState;
