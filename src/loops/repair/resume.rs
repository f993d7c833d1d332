//! Finds the repair or plan that `--resume` goes on with, and the flags that it was started with.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::loops::out_folder::own_folder;
use crate::loops::{Journal, LoopState, Settings};
use crate::project::store::Shelf;
use crate::project::{Options, Project, stored};
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::support::files;

pub(super) const JOURNAL: &str = "journal.jsonl";
const FLAGS: &str = "flags.json";

/// They are in the state folder, since `--out` may be where a fixer or a pull request can put files.
#[derive(Serialize, Deserialize)]
struct LoopFlags {
    settings: Settings,
    options: Options,
    cwd: PathBuf,
}

impl stored::Stored for LoopFlags {}

pub(super) fn remember(runner: &Runner, settings: &Settings, id: &str, out: PathBuf) -> Result<()> {
    let hidden =
        Options { env: settings.fixer_env.clone(), ..Options::default() }.without_secrets(&runner.masker);
    let settings = Settings { out: Some(out), fixer_env: hidden.env, ..settings.clone() };
    let flags = LoopFlags {
        settings,
        options: runner.options.without_secrets(&runner.masker),
        cwd: runner.project.host.cwd.clone(),
    };
    // A path that JSON cannot hold only means that the flags have to be given again.
    serde_json::to_vec(&flags).map_or(Ok(()), |_| stored::save(&own_folder(runner, id)?.join(FLAGS), &flags))
}

/// Completes the flags of a `--resume`: the ledger's folder, and if no fixer or check is named, all the rest.
pub(crate) fn recall(
    project: &mut Project,
    settings: Settings,
    options: Options,
) -> Result<(Settings, Options)> {
    if !settings.resume || settings.journal.is_some() {
        return Ok((settings, options));
    }
    let (shelf, mut state) = (project.store.path(Shelf::Loops), LoopState::detailed());
    let id = match &settings.out {
        Some(out) => Journal::open_to_read(&project.host.resolve(out).join(JOURNAL))
            .and_then(|journal| journal.catch_up(&mut state))
            .ok()
            .and(state.id),
        None => files::names(&shelf).into_iter().rfind(|id| shelf.join(id).join(FLAGS).exists()),
    };
    let id = id.filter(|id| crate::scratch::Scratches::check_name(id).is_ok());
    let Some(flags) =
        id.map(|id| stored::load::<LoopFlags>(&shelf.join(id).join(FLAGS))).transpose()?.flatten()
    else {
        return Ok((settings, options));
    };
    if settings.has_fixer() || settings.task.is_some() || settings.visible_commands().next().is_some() {
        return Ok((Settings { out: flags.settings.out, ..settings }, options));
    }
    project.cwd = crate::tree::RelPath::within(project.root.path(), &flags.cwd).unwrap_or_default();
    project.host.cwd = flags.cwd;
    let Settings { max_time, max_attempts, max_tokens, escalate_after, commit, message, .. } = settings;
    let message = if message.is_empty() { flags.settings.message.clone() } else { message };
    let commit = commit || flags.settings.commit;
    Ok((
        Settings {
            max_time,
            max_attempts,
            max_tokens,
            escalate_after,
            commit,
            message,
            resume: true,
            ..flags.settings
        },
        options.over(flags.options),
    ))
}
