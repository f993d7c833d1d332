//! Judges a change by a policy: runs checks, evaluates exits, and gathers evidence. `judge` is the way in, and only
//! `verdict` can make a `Green`. It writes only the state folder.

mod check;
mod command;
mod count;
mod evidence;
mod exits;
mod flaky;
mod guard;
mod hints;
mod holdout;
mod judge;
mod layer;
mod log;
mod secrets;
mod setup;
mod step;
mod verdict;
mod veto;

pub(crate) use check::{CheckResult, CheckRun};
pub(crate) use command::{Ran, hints_after, run_logged, run_watched};
pub(crate) use evidence::Evidence;
pub(crate) use exits::ExitRun;
pub(crate) use guard::{Guard, GuardReport};
pub(crate) use holdout::blinded;
pub(crate) use judge::{PROTECTED, SECRET_IN_CHANGE, TEST_TAMPER, judge, screen};
pub(crate) use secrets::leaks;
pub(crate) use step::failed_step;
pub(crate) use verdict::{Binding, Colour, Green, GreenRecord, Verdict};
