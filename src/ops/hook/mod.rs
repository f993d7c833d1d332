//! An agent's stop hook: what to answer when it wants to stop, and how the hook gets into its settings.

mod answer;
mod install;

pub(crate) use answer::{Assessment, HookAnswer, Mark, StopEvent, verify_against_head};
pub(crate) use install::install;
