//! What follows each landing. None of it can fail the landing, which has happened.

use crate::oracle::Green;
use crate::scratch::{Runner, outputs};

/// The change is the project's now, so what was built with it may serve every later one.
pub(super) fn after_landing(runner: &Runner, green: &Green) {
    outputs::share_setups(&runner.project.store, green.change().digest());
    outputs::adopt(&runner.project, green.change());
}
