//! Loops. One engine serves repair, plans and campaigns: a fixer edits a scratch inside its own fence, the change
//! is sealed and judged as in `apply`, and a pure policy decides over the journal's state.

mod authority;
mod campaign;
mod channel;
mod claim;
mod close;
mod driver;
mod fan_out;
mod feedback;
mod fixer;
mod holdout;
mod journal;
mod judge;
mod ledger;
mod operator;
mod policy;
mod preset;
mod prompt;
mod repair;
mod resume;
mod round;
mod settings;
mod start;
mod state;
mod steps;
mod task;
mod taskstate;
mod work;

pub(crate) use campaign::{CampaignReport, campaign};
pub(crate) use channel::{CHANNEL_VARIABLE, ask};
pub(crate) use claim::Claim;
pub(crate) use feedback::Feedback;
pub(crate) use journal::Journal;
pub(crate) use ledger::{Ledger, Replay};
pub(crate) use operator::notify;
pub(crate) use policy::Ending;
pub(crate) use resume::recall;
pub(crate) use settings::Settings;
pub(crate) use start::repair;
pub(crate) use state::State;
pub(crate) use task::Task;
pub(crate) use taskstate::{Handoff, TaskState};
