//! `init`.

use schemars::JsonSchema;
use serde::Serialize;

use super::hook::InstalledHook;
use super::invocation::Invocation;
use super::{Status, question};
use crate::ops;
use crate::ops::SCHEMA;
use crate::project::config::FILE;
use crate::project::init::{FirstConfig, Steps};
use crate::support::error::Result;
use crate::support::text;

#[derive(clap::Args)]
pub(super) struct InitArgs {
    /// Also add the stop hook to this agent's settings in the project; an existing sandbox.toml stays
    #[arg(long, value_name = "PRESET")]
    hook: Option<String>,
    /// Say yes beforehand: try the steps that let a change add a dependency, and trust them and their registries
    #[arg(long)]
    trust: bool,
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
    /// The registries that the steps for dependencies and the agents may reach; none if those steps are off.
    registries: Vec<String>,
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
        registries: Vec::new(),
        hook,
    };
    if done.hook.is_some() && path.exists() {
        context.console.show(&done, || told);
        return Ok(Status::Green);
    }
    let draft = FirstConfig::draft(&project)?;
    (done.checks, done.warnings) = (draft.checks(), draft.caveats());
    context.stop_on_signals()?;
    let is_trusted = args.trust || ask(context, &draft)?;
    if !is_trusted {
        draft.write(&project, Steps::Off)?;
    } else if let Some(failure) = ops::init::write_trusted(&project, &draft, &context.control)? {
        done.warnings.push(format!(
            "the steps for dependencies stand in comments, since {}",
            text::visible(failure.trim())
        ));
    } else {
        done.registries = draft.registries();
    }
    context.console.show(&done, || {
        let mut text = match &done.checks[..] {
            [] => format!("wrote {FILE}; no toolchain was recognised, so add a [[check]] to it\n"),
            checks => format!("wrote {FILE}, which checks with `{}`\n", checks.join("` and `")),
        };
        text.extend(done.warnings.iter().map(|warning| format!("note: {warning}\n")));
        if !done.registries.is_empty() {
            text += &format!(
                "a change can add a dependency, and agents can reach {}\n",
                text::visible(&done.registries.join(", "))
            );
        }
        if !is_trusted && !draft.neighbours.is_empty() {
            text += "it names dependencies outside the project; `sandbox trust` lets the checks read them\n";
        }
        text += &told;
        text + "next: `sandbox check --project` tries the checks in the fence, on the tree as it stands\n"
    });
    Ok(Status::Green)
}

/// The one question. Without a terminal the answer is no.
fn ask(context: &Invocation, draft: &FirstConfig) -> Result<bool> {
    if !draft.has_steps() || !question::can_ask(context) {
        return Ok(false);
    }
    let reads = if draft.neighbours.is_empty() {
        String::new()
    } else {
        format!(", and the checks read {}", draft.neighbours.join(", "))
    };
    let registries = draft.registries().join(", ");
    context.console.print(&text::visible(&format!(
        "To add a dependency, the install steps and the agents have to reach {registries}{reads}.\nThe steps are tried first, in the fence.\n"
    )));
    let answer = question::ask_for_line(context, "Trust them? [y/N] ").unwrap_or_default().to_lowercase();
    context.control.cancel.check().map(|()| ["y", "yes"].contains(&&*answer))
}
