//! A scratch's record: the one file that says what it holds, and that is replaced in one step.

use serde::{Deserialize, Serialize};

use super::lasting::ViewState;
use crate::project::{migrations, stored};
use crate::tree::StoredChange;

pub(super) const RECORD: &str = "scratch.json";

/// The note is its keeper's business.
#[derive(Serialize, Deserialize)]
pub(super) struct ScratchRecord<N> {
    /// Microseconds since the Unix epoch.
    pub saved: u64,
    pub change: StoredChange,
    pub note: N,
    /// The number of the checkpoint that it is, or that it follows.
    #[serde(default)]
    pub checkpoint: u64,
    /// What led to that checkpoint.
    #[serde(default)]
    pub what: String,
    /// Its lasting view, once a command has run in it, and the change from that view's snapshot to its base.
    #[serde(default)]
    pub view: Option<(ViewState, StoredChange)>,
}

impl<N> stored::Stored for ScratchRecord<N> {
    const MIGRATIONS: &[stored::Migration] = migrations::SCRATCH;
}
