//! `undo`.

use super::invocation::Invocation;
use super::{Exit, render};
use crate::ops;
use crate::support::error::Result;

pub(super) fn run(context: &Invocation) -> Result<Exit> {
    context.stop_on_signals()?;
    let done = ops::undo(&context.project()?, &context.control)?;
    context.console.show(&done, || format!("{}the last commit is undone\n", render::files(&done.change)));
    Ok(Exit::Green)
}
