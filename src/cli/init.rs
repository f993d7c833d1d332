//! `init`.

use schemars::JsonSchema;
use serde::Serialize;

use super::Exit;
use super::invocation::Invocation;
use crate::ops::SCHEMA;
use crate::project::config::FILE;
use crate::project::init::{FirstConfig, write_first_config};
use crate::support::error::Result;

/// What `sandbox init --json` prints.
#[derive(Serialize, JsonSchema)]
pub(super) struct Initialised {
    schema: u32,
    path: String,
    /// The commands of the checks that it wrote.
    checks: Vec<String>,
    /// Says which of them only build.
    warnings: Vec<String>,
}

pub(super) fn run(context: &Invocation) -> Result<Exit> {
    let FirstConfig { path, checks, caveats, needs_trust } = write_first_config(&context.project()?)?;
    let done =
        Initialised { schema: SCHEMA, path: path.to_string_lossy().into_owned(), checks, warnings: caveats };
    context.console.show(&done, || {
        let mut text = match &done.checks[..] {
            [] => format!("wrote {FILE}; no toolchain was recognised, so add a [[check]] to it\n"),
            checks => format!("wrote {FILE}, which checks with `{}`\n", checks.join("` and `")),
        };
        text.extend(done.warnings.iter().map(|warning| format!("note: {warning}\n")));
        if needs_trust {
            text += "it names dependencies outside the project; `sandbox trust` lets the checks read them\n";
        }
        text + "next: `sandbox check --project` tries the checks in the fence, on the tree as it stands\n"
    });
    Ok(Exit::Green)
}
