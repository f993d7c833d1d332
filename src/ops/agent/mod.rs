//! `agent`: one command at work in a lasting scratch, on the user's terminal. It can ask for verdicts meanwhile, and
//! only the user lands what it has made.

mod conversations;
mod session;
mod supervisor;

pub(crate) use session::{Agent, Assignment, Ended, is_conflict};
pub(crate) use supervisor::{AGENT_CHANNEL, Question};
