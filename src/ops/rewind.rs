//! `rewind`: takes a scratch's source back to a checkpoint. That is one more checkpoint, so nothing is lost by it.

use schemars::JsonSchema;
use serde::Serialize;

use super::note::Note;
use super::report::{ChangeReport, SCHEMA};
use super::slot::{Keep, Saving, Slot};
use crate::project::policy::Terms;
use crate::scratch::{Runner, Scratches};
use crate::support::error::{Error, ErrorCode, Result};
use crate::tree::Change;

/// What `sandbox rewind --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Rewound {
    schema: u32,
    pub scratch: String,
    /// The checkpoint that it left.
    pub from: String,
    /// The one that it went to; none if it went back to before its first.
    pub to: Option<String>,
    /// What the scratch holds now.
    pub change: ChangeReport,
}

/// Without `to`, it goes to the newest checkpoint that holds other work.
pub(crate) fn rewind(runner: &Runner, name: &str, to: Option<&str>) -> Result<Rewound> {
    let mut slot = Slot::open(runner, Keep::Named(name), Terms::default())?.existing()?;
    let kept =
        Scratches(&runner.project.store).load::<Note>(name)?.ok_or_else(|| Scratches::missing(Some(name)))?;
    let mut checkpoints = kept.checkpoints().flatten().peekable();
    let from = checkpoints.peek().map(|newest| newest.number.to_string()).unwrap_or_default();
    let found = checkpoints.find(|checkpoint| match to {
        Some(id) => checkpoint.number.to_string() == id.trim(),
        None => checkpoint.change.digest() != kept.change.digest(),
    });
    let hint = format!("`sandbox log {name}` lists its checkpoints");
    let (to, change) = match (found, to) {
        (Some(checkpoint), _) => (Some(checkpoint.number.to_string()), checkpoint.change),
        (None, None) if !kept.change.is_empty() => (None, Change::default()),
        (None, None) => {
            return Err(Error::new(
                ErrorCode::CheckpointNotFound,
                format_args!("scratch `{name}` has nothing to go back to"),
                hint,
            ));
        }
        (None, Some(id)) => {
            return Err(Error::new(
                ErrorCode::CheckpointNotFound,
                format_args!("scratch `{name}` has no checkpoint `{id}`"),
                hint,
            ));
        }
    };
    let what = format!("rewind to {}", to.as_deref().unwrap_or("the start"));
    slot.keep(Saving::unverified(&change, &what))?;
    Ok(Rewound { schema: SCHEMA, scratch: name.into(), from, to, change: ChangeReport::of(&change) })
}
