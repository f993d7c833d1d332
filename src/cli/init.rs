//! `init`.

use schemars::JsonSchema;
use serde::Serialize;

use super::Status;
use super::hook::InstalledHook;
use super::invocation::Invocation;
use crate::ops::SCHEMA;
use crate::project::config::FILE;
use crate::project::init::{FirstConfig, write_first_config};
use crate::support::error::Result;

#[derive(clap::Args)]
pub(super) struct InitArgs {
    /// Also add the stop hook to this agent's settings in the project; an existing sandbox.toml stays
    #[arg(long, value_name = "PRESET")]
    hook: Option<String>,
}

/// What `sandbox init --json` prints.
#[derive(Serialize, JsonSchema)]
pub(super) struct Initialised {
    schema: u32,
    path: String,
    /// The commands of the checks that it wrote.
    checks: Vec<String>,
    /// Says which of them only build.
    warnings: Vec<String>,
    /// Only with `--hook`.
    #[serde(skip_serializing_if = "Option::is_none")]
    hook: Option<InstalledHook>,
}

pub(super) fn run(context: &Invocation, args: &InitArgs) -> Result<Status> {
    let project = context.project()?;
    let hook = args.hook.as_deref().map(|preset| InstalledHook::new(&project, preset)).transpose()?;
    let (told, path): (String, _) =
        (hook.iter().map(InstalledHook::text).collect(), project.root.path().join(FILE));
    let mut done = Initialised {
        schema: SCHEMA,
        path: path.to_string_lossy().into_owned(),
        checks: Vec::new(),
        warnings: Vec::new(),
        hook,
    };
    if done.hook.is_some() && path.exists() {
        context.console.show(&done, || told);
        return Ok(Status::Green);
    }
    let FirstConfig { checks, caveats, needs_trust } = write_first_config(&project)?;
    (done.checks, done.warnings) = (checks, caveats);
    context.console.show(&done, || {
        let mut text = match &done.checks[..] {
            [] => format!("wrote {FILE}; no toolchain was recognised, so add a [[check]] to it\n"),
            checks => format!("wrote {FILE}, which checks with `{}`\n", checks.join("` and `")),
        };
        text.extend(done.warnings.iter().map(|warning| format!("note: {warning}\n")));
        if needs_trust {
            text += "it names dependencies outside the project; `sandbox trust` lets the checks read them\n";
        }
        text += &told;
        text + "next: `sandbox check --project` tries the checks in the fence, on the tree as it stands\n"
    });
    Ok(Status::Green)
}
