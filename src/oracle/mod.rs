//! Judges a change: runs checks, evaluates exits, and gathers evidence. Only `verdict` can make a `Green`.
//! It writes nothing but logs.

mod check;
mod command;
mod count;
mod evidence;
mod exits;
mod guard;
mod hints;
mod log;
mod verdict;

pub(crate) use check::{CheckResult, CheckRun, run_check};
pub(crate) use command::{Ran, hints_after, run_logged, run_watched};
pub(crate) use count::tests_counted;
pub(crate) use evidence::Evidence;
pub(crate) use exits::{ExitRun, Subject, evaluate};
pub(crate) use guard::Guard;
pub(crate) use hints::suggests_network_failure;
pub(crate) use log::Log;
pub(crate) use verdict::{Binding, Colour, Green, GreenRecord, Verdict};
