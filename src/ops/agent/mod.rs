//! `agent`: one command at work in a lasting scratch, on the user's terminal. It can ask for verdicts meanwhile, and
//! only the user lands what it has made.

mod conversations;
mod notices;
mod session;
mod status;
pub(crate) mod steering;
mod supervisor;
mod tmux;

pub(crate) use session::{Agent, Assignment, Ended, is_conflict};
pub(crate) use status::{Activity, AgentStatus};
pub(crate) use supervisor::{AGENT_CHANNEL, Answer, Question, announce};
pub(crate) use tmux::{DETACHED, Tmux};
