//! `schema`, `completions` and `man`: descriptions of the program, made from its own types.

use std::path::PathBuf;

use schemars::Schema;

use super::invocation::Invocation;
use super::json_schema::{input, output};
use super::{Status, batch, check, init, journal, trust};
use crate::loops;
use crate::ops::{self, Report, RunReport};
use crate::support::error::{Context as _, Error, Result};

#[derive(clap::Args)]
pub(super) struct SchemaArgs {
    /// Such as `config` or `apply`
    name: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct CompletionsArgs {
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub(super) struct ManArgs {
    /// The folder to write them in
    #[arg(value_name = "DIR")]
    pages: PathBuf,
}

type Named = (&'static str, fn() -> Schema);

const SCHEMAS: &[Named] = &[
    ("config", input::<crate::project::config::Config>),
    ("profile", input::<crate::project::profile::Profile>),
    ("user-config", input::<crate::project::user_config::UserConfig>),
    ("task", input::<loops::Task>),
    ("batch-job", input::<batch::BatchJob>),
    ("apply", output::<Report>),
    ("run", output::<RunReport>),
    ("check", output::<check::Diagnosis>),
    ("init", output::<init::Initialised>),
    ("trust", output::<trust::Trusted>),
    ("list", output::<ops::Listing>),
    ("show", output::<ops::Receipt>),
    ("tell", output::<ops::comments::Commented>),
    ("allow", output::<ops::agent::steering::Allowed>),
    ("stop", output::<ops::agent::steering::Steered>),
    ("diff", output::<ops::Diff>),
    ("log", output::<ops::History>),
    ("landings", output::<ops::undo::LandingLog>),
    ("commit-several", output::<ops::commit::Committed>),
    ("gc", output::<ops::gc::Collected>),
    ("hook", output::<ops::hook::HookAnswer>),
    ("rewind", output::<ops::Rewound>),
    ("discard", output::<ops::discard::Discarded>),
    ("restore", output::<ops::discard::Restored>),
    ("undo", output::<ops::Undone>),
    ("batch", output::<batch::Answer>),
    ("batch-base", output::<batch::BaseDigest>),
    ("loop", output::<loops::Ledger>),
    ("feedback", output::<loops::Feedback>),
    ("taskstate", output::<loops::TaskState>),
    ("handoff-request", output::<loops::Handoff>),
    ("replay", output::<loops::Replay>),
    ("campaign", output::<loops::CampaignReport>),
    ("journal-status", output::<journal::JournalStatus>),
    ("journal-records", output::<journal::Records>),
];

pub(super) fn schema(context: &Invocation, args: &SchemaArgs) -> Result<Status> {
    let names: Vec<_> = SCHEMAS.iter().map(|(name, _)| *name).collect();
    let Some(name) = &args.name else {
        context.console.show(&serde_json::json!({"schemas": names}), || names.join("\n") + "\n");
        return Ok(Status::Green);
    };
    let unknown = || Error::usage(format_args!("there is no schema `{name}`"), "`sandbox schema` lists them");
    let schema = SCHEMAS.iter().find(|(known, _)| known == name).ok_or_else(unknown)?.1();
    context.console.show(&schema, || format!("{:#}\n", schema.as_value()));
    Ok(Status::Green)
}

pub(super) fn completions(
    context: &Invocation,
    args: &CompletionsArgs,
    mut program: clap::Command,
) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, "sandbox", &mut script);
    context.console.print(&String::from_utf8_lossy(&script));
    Ok(Status::Green)
}

pub(super) fn man(ManArgs { pages }: &ManArgs, program: clap::Command) -> Result<Status> {
    let write = std::fs::create_dir_all(pages).and_then(|()| clap_mangen::generate_to(program, pages));
    write.map(|()| Status::Green).context(format_args!("write in {}", pages.display()))
}
