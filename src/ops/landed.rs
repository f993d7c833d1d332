//! What follows each landing. None of it can fail the landing, which has happened.

use crate::oracle::Green;
use crate::scratch::Runner;

pub(super) fn after_landing(_runner: &Runner, _green: &Green) {}
