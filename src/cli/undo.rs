//! `undo`.

use super::invocation::Invocation;
use super::{Exit, render};
use crate::ops;
use crate::support::error::Result;

#[derive(clap::Args)]
pub(super) struct UndoArgs {}

pub(super) fn run(context: &Invocation, _args: &UndoArgs) -> Result<Exit> {
    context.stop_on_signals()?;
    let done = ops::undo(&context.project()?, &context.control)?;
    context.console.show(&done, || format!("{}the last commit is undone\n", render::files(&done.change)));
    Ok(Exit::Green)
}
