//! `undo`: takes a landing back.

use schemars::JsonSchema;
use serde::Serialize;

use super::{ChangeReport, SCHEMA};
use crate::commit::Lock;
use crate::project::Project;
use crate::support::control::Control;
use crate::support::error::Result;

/// What `sandbox undo --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Undone {
    schema: u32,
    /// What the undo did to the project.
    pub change: ChangeReport,
}

pub(crate) fn undo(project: &Project, control: &Control) -> Result<Undone> {
    let change = Lock::take(project, control)?.undo()?;
    Ok(Undone { schema: SCHEMA, change: ChangeReport::of(&change) })
}
