//! `undo`.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Exit, Invocation, render};
use crate::commit::Lock;
use crate::ops::{ChangeReport, SCHEMA};
use crate::support::error::Result;

/// What `sandbox undo --json` prints.
#[derive(Serialize, JsonSchema)]
pub(super) struct Undone {
    schema: u32,
    /// What the undo did to the project.
    change: ChangeReport,
}

pub(super) fn run(context: &Invocation) -> Result<Exit> {
    context.stop_on_signals()?;
    let project = context.project()?;
    let change = Lock::take(&project.root, &project.store, &context.control.cancel)?.undo()?;
    let done = Undone { schema: SCHEMA, change: ChangeReport::of(&change) };
    context.console.show(&done, || format!("{}the last commit is undone\n", render::files(&done.change)));
    Ok(Exit::Green)
}
