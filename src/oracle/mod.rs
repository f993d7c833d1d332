//! Judges a change: runs checks, evaluates exits, and gathers evidence. Only `verdict` can make a `Green`.
//! It writes nothing but logs.

mod check;
mod count;
mod evidence;
mod exits;
mod guard;
mod hints;
mod log;
mod verdict;

pub(crate) use check::{Bench, CheckResult, CheckRun, Ran, run_check};
pub(crate) use count::tests_counted;
pub(crate) use evidence::Evidence;
pub(crate) use exits::{ExitRun, Subject, evaluate};
pub(crate) use guard::Guard;
pub(crate) use hints::{hints, suggests_folder_rename, suggests_network_failure};
pub(crate) use log::{Log, LogWriter};
pub(crate) use verdict::{Binding, Colour, Green, GreenRecord, Verdict};
