//! A repair, and a plan, which is a repair with steps: the baseline, then the fixer and the checks until the decision
//! ends it. `course` is the loop itself.

mod close;
mod course;
mod fan_out;
mod feedback;
mod ledger;
mod replay;
mod results;
mod resume;
mod round;
mod start;
mod task_file;

pub(crate) use feedback::Feedback;
pub(crate) use ledger::Ledger;
pub(crate) use replay::Replay;
pub(crate) use resume::recall;
pub(crate) use start::repair;

use self::feedback::Ratchet;
use super::Task;
use super::driver::Driver;
use crate::oracle::CheckRun;
use crate::project::policy::Policy;
use crate::tree::Change;

const VACUOUS: &str = "vacuous";

struct Repair<'a> {
    driver: Driver<'a>,
    goal: Policy,
    task: Option<&'a Task>,
    feedback: Feedback,
    ratchet: Ratchet,
    /// The id of the commit that `--base` names, or of HEAD. Empty without one.
    base_commit: String,
    /// The tree against `--base`.
    since_base: Option<Change>,
    /// The last candidate, and the fixer's last request.
    last: (Option<Change>, Option<String>),
    /// The last results of the goal's checks.
    results: Vec<CheckRun>,
}
