//! `hook` on the host, and `init --hook`. The hook always exits with 0, since an agent takes a 2 for an order to go on,
//! and nothing would bound that.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::invocation::Invocation;
use super::{Status, agent, stop_event};
use crate::ops;
use crate::ops::hook::{HookAnswer, install, verify_against_head};
use crate::project::policy::PolicyFlags;
use crate::project::presets::Preset;
use crate::project::store::Shelf;
use crate::project::{Options, Project};
use crate::support::error::Result;
use crate::support::host::Host;
use crate::tree::Repository;

#[derive(clap::Args)]
pub(super) struct HookArgs {
    /// claude-code, codex or gemini
    preset: String,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(context: &Invocation, args: HookArgs) -> Result<Status> {
    Preset::stop_hook(&args.preset)?;
    context.console.print_json(&answer(context, args).unwrap_or_else(|error| HookAnswer::of_error(&error)));
    Ok(Status::Green)
}

fn answer(context: &Invocation, HookArgs { policy, options, .. }: HookArgs) -> Result<HookAnswer> {
    let (event, Invocation { host, folder, control, .. }) = (stop_event::read()?, context);
    context.stop_on_signals()?;
    let cwd = agents_folder(host, event.cwd.as_deref().map_or(host.cwd.clone(), |cwd| host.resolve(cwd)));
    let mut project = ops::open_project(Host { cwd, ..host.clone() }, folder.as_deref(), control)?;
    // The agent's folder changes as it works, and must not move a check that a flag gives.
    project.cwd = Default::default();
    ops::prune(&project);
    let report = verify_against_head(&project, context.terms(&project, policy), options, control);
    event.answer(agent::assessment(&report), &project.store.shelf(Shelf::Logs)?)
}

/// The event's folder follows the agent's `cd`, even into a submodule. Only another worktree of its project is a place of work.
fn agents_folder(host: &Host, shell: PathBuf) -> PathBuf {
    let Some(start) =
        ["CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"].iter().find_map(|name| host.path_var(name))
    else {
        return shell;
    };
    match Repository::around(start).zip(Repository::around(&shell)) {
        Some((own, now)) if own.common == now.common && own.top != now.top => {
            now.top.join(start.strip_prefix(&own.top).unwrap_or(Path::new("")))
        }
        _ => start.into(),
    }
}

/// What `init --hook` did.
#[derive(Serialize, JsonSchema)]
pub(super) struct InstalledHook {
    /// The agent's settings, from the project's root.
    file: String,
    /// Whether the hook is new there.
    added: bool,
}

impl InstalledHook {
    pub fn new(project: &Project, preset: &str) -> Result<Self> {
        let hook = Preset::stop_hook(preset)?;
        Ok(Self { added: install(project, preset, &hook)?, file: hook.file })
    }

    pub fn text(&self) -> String {
        let did = if self.added { "added the stop hook to" } else { "the stop hook is already in" };
        format!(
            "{did} {}; it judges the tree against HEAD, by the sandbox.toml that is committed there\n",
            self.file
        )
    }
}
