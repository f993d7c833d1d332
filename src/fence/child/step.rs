//! Turns a failed step of the helper's set-up into a fault that names it.

use std::fmt::Display;

use crate::fence::spec::{Fault, FaultKind};

pub(super) trait OrFault<T> {
    /// `action` completes the sentence "cannot …".
    fn step(self, stage: FaultKind, action: impl Display) -> Result<T, Fault>;
}

impl<T, E: Display> OrFault<T> for Result<T, E> {
    fn step(self, stage: FaultKind, action: impl Display) -> Result<T, Fault> {
        self.map_err(|error| Fault { stage, message: format!("cannot {action}: {error}") })
    }
}
