//! Judges a change by a policy: runs checks, evaluates exits, and gathers evidence. `judge` is the way in, and only
//! it makes a `Green`. It writes only the state folder.

mod blockers;
mod check;
mod command;
mod drafts;
mod evidence;
mod exits;
mod finding;

mod comparison;
mod guard;
mod hints;
mod holdout;
mod judge;
mod known;
mod layer;
mod log;
mod trials;

mod needs;
mod programs;
mod remembered;
mod runs_on_host;
mod setup;
mod step;
mod test_output;
mod tests;
mod verdict;
mod veto;

pub(crate) use blockers::{leaks, require_resolved};
pub(crate) use check::{CheckResult, CheckRun};
pub(crate) use command::{Ran, hints_after, run_logged, run_watched};
pub(crate) use comparison::learn_base;
pub(crate) use evidence::Evidence;
pub(crate) use exits::ExitRun;
pub(crate) use finding::{Finding, FindingKind, GuardReport, Status};
pub(crate) use guard::is_prose;
pub(crate) use holdout::{blinded, blinded_by};
pub(crate) use judge::{forbidden, judge};
pub(crate) use remembered::VerdictMemory;
pub(crate) use runs_on_host::written as runs_on_host;
pub(crate) use step::failed_step;
pub(crate) use verdict::{CheckSummary, Colour, Green, Proof, Summary, Verdict};
