//! `undo`.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Context, Exit, render, stop_on_signals};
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

pub(super) fn run(context: &Context) -> Result<Exit> {
    stop_on_signals(context)?;
    let project = context.project_and_news()?;
    let change = Lock::take(&project.root, &project.store, &context.cancel)?.undo()?;
    let done = Undone { schema: SCHEMA, change: ChangeReport::of(&change) };
    context.console.show(&done, || format!("{}the last commit is undone\n", render::files(&done.change)));
    Ok(Exit::Green)
}
