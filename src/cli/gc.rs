//! `gc`.

use indicatif::HumanBytes;

use super::Status;
use super::invocation::Invocation;
use crate::ops::gc::{Collected, GcFlags, gc};
use crate::project::store::Store;
use crate::support::error::Result;
use crate::support::text;

#[derive(clap::Args)]
pub(super) struct GcArgs {
    #[command(flatten)]
    flags: GcFlags,
}

pub(super) fn run(context: &Invocation, args: &GcArgs) -> Result<Status> {
    // With --all the caller may stand anywhere, as in the folder that holds the state folder.
    let project =
        context.project().map(Some).or_else(|error| if args.flags.all { Ok(None) } else { Err(error) })?;
    let collected = gc(
        &Store::locate(&context.host)?,
        project.as_ref().map(|project| &project.store),
        args.flags,
        &context.control,
    )?;
    context.console.show(&collected, || table(&collected));
    Ok(Status::Green)
}

fn table(collected: &Collected) -> String {
    let freed = if collected.dry_run { "can be freed" } else { "freed" };
    let row = |kind: &str, bytes: u64, freed_bytes: u64| {
        let note =
            if freed_bytes > 0 { format!("  {} {freed}", HumanBytes(freed_bytes)) } else { String::new() };
        format!("{kind:<16}{:>11}{note}\n", HumanBytes(bytes).to_string())
    };
    let kinds = collected.kinds.iter().filter(|kind| kind.bytes > 0);
    let rows: String = kinds.map(|kind| row(kind.kind, kind.bytes, kind.freed_bytes)).collect();
    let total = row("total", collected.total_bytes, collected.freed_bytes);
    format!("state folder: {}\n{rows}{total}", text::visible(&collected.state_dir))
}
