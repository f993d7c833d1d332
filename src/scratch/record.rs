//! A scratch's record: the one file that says what it holds, and that is replaced in one step.

use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::lasting::ViewState;
use crate::project::{migrations, stored};
use crate::support::error::{Error, ErrorCode, Result};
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
    /// An earlier checkpoint that holds the same change. It is then stored only there.
    #[serde(default)]
    pub repeats: Option<u64>,
    /// Its lasting view, once a command has run in it, and the change from that view's snapshot to its base.
    #[serde(default)]
    pub view: Option<(ViewState, StoredChange)>,
}

impl<N> stored::Stored for ScratchRecord<N> {
    const MIGRATIONS: &[stored::Migration] = migrations::SCRATCH;
}

pub(super) fn checkpoint_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("checkpoint-{number}.json"))
}

impl<N: DeserializeOwned> ScratchRecord<N> {
    /// Reads the record or a checkpoint, with its change wherever that is stored.
    pub fn load(file: &Path) -> Result<Option<Self>> {
        let Some(mut record) = stored::load::<Self>(file)? else { return Ok(None) };
        if let Some(holder) =
            record.repeats.map(|number| checkpoint_path(file.parent().unwrap_or(file), number))
        {
            let missing = || {
                Error::new(
                    ErrorCode::DamagedState,
                    format_args!("{} is missing", holder.display()),
                    "move its folder aside",
                )
            };
            record.change = stored::load::<ScratchRecord<IgnoredAny>>(&holder)?.ok_or_else(missing)?.change;
        }
        Ok(Some(record))
    }
}
