//! `log NAME`: a scratch's checkpoints, newest first.

use schemars::JsonSchema;
use serde::Serialize;

use super::attempt::Outcome;
use super::note::Note;
use super::report::SCHEMA;
use crate::project::Project;
use crate::scratch::Scratches;
use crate::support::error::Result;
use crate::support::units;

/// What `sandbox log NAME --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct History {
    schema: u32,
    pub scratch: String,
    pub checkpoints: Vec<CheckpointReport>,
    /// Checkpoints that could not be read.
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct CheckpointReport {
    /// What `sandbox rewind --to` takes.
    pub id: String,
    pub saved: String,
    /// What led to it: a command, which starts with `$`, edits, a verdict, a rebase or a rewind.
    pub what: String,
    pub verdict: Outcome,
    pub digest: String,
    pub files: usize,
}

pub(crate) fn history(project: &Project, name: &str) -> Result<History> {
    let kept = Scratches(&project.store).load::<Note>(name)?.ok_or_else(|| Scratches::missing(Some(name)))?;
    let mut history =
        History { schema: SCHEMA, scratch: name.into(), checkpoints: Vec::new(), warnings: Vec::new() };
    for checkpoint in kept.checkpoints() {
        match checkpoint {
            Ok(checkpoint) => history.checkpoints.push(CheckpointReport {
                id: checkpoint.number.to_string(),
                saved: units::timestamp(checkpoint.saved),
                what: checkpoint.what,
                verdict: checkpoint.note.verdict,
                digest: checkpoint.change.digest().to_string(),
                files: checkpoint.change.files().len(),
            }),
            Err(error) => history.warnings.push(error.message),
        }
    }
    Ok(history)
}
