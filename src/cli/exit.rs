//! Every exit code.

use crate::ops::{Outcome, Report};
use crate::support::error::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Green = 0,
    /// Or an edit did not apply.
    Red = 1,
    Refused = 2,
    /// It needs a person: held, escalated, stalled or capped; for `check`, no isolation.
    Held = 3,
    /// For `replay`, a mismatch.
    BudgetSpent = 4,
    Stopped = 5,
    Fault = 6,
    Conflict = 7,
}

/// `run` gives its command's code, so its own fault needs one that commands leave free.
pub(super) const RUN_FAULT: u8 = 125;

pub(super) const HELP: &str = "Exit codes: 0 green, 1 red, 2 refused, 3 held, escalated or no isolation, 4 budget spent, \
    5 stopped, 6 fault, 7 conflict. `run` exits with its command's code.";

impl Status {
    pub fn of_error(error: &Error) -> Self {
        match error.kind {
            ErrorKind::Refused => Self::Refused,
            ErrorKind::Fault => Self::Fault,
            ErrorKind::Conflict => Self::Conflict,
            ErrorKind::Stopped => Self::Stopped,
        }
    }

    pub fn of_report(report: &Report) -> Self {
        match report.verdict {
            Outcome::Green | Outcome::Unverified => Self::Green,
            Outcome::Unchanged | Outcome::Held if report.passed => Self::Green,
            Outcome::Held => Self::Held,
            Outcome::Red | Outcome::Unchanged => Self::Red,
            Outcome::Refused | Outcome::Fault | Outcome::Conflict => {
                report.error.as_ref().map_or(Self::Fault, Self::of_error)
            }
        }
    }
}
