//! `gc`.

use super::Exit;
use super::invocation::Invocation;
use crate::support::error::Result;

#[derive(clap::Args)]
pub(super) struct GcArgs {}

pub(super) fn run(context: &Invocation, _args: &GcArgs) -> Result<Exit> {
    context.project()?.store.prune();
    Ok(Exit::Green)
}
