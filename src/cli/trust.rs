//! `trust`.

use schemars::JsonSchema;
use serde::Serialize;

use super::Status;
use super::invocation::Invocation;
use crate::ops::SCHEMA;
use crate::project::trust::{self, Widening};
use crate::support::error::Result;
use crate::support::text;

#[derive(clap::Args)]
pub(super) struct TrustArgs {
    /// Withdraw the trust
    #[arg(long)]
    revoke: bool,
}

/// What `sandbox trust --json` prints.
#[derive(Serialize, JsonSchema)]
pub(super) struct Trusted {
    schema: u32,
    /// The keys that now widen the fence.
    trusted: Vec<String>,
    digest: Option<String>,
}

pub(super) fn run(context: &Invocation, args: &TrustArgs) -> Result<Status> {
    let project = context.project()?;
    let widening =
        if args.revoke { None } else { Some(Widening::of(&project.read_config()?, project.root.path())?) };
    let digest = widening.as_ref().map(Widening::digest);
    trust::record(&project.store, digest)?;
    let done = Trusted {
        schema: SCHEMA,
        trusted: widening.map(|widening| widening.lines).unwrap_or_default(),
        digest: digest.map(String::from),
    };
    context.console.show(&done, || match &done.trusted[..] {
        [] => "sandbox.toml does not widen the fence\n".into(),
        lines => format!("trusted, until any of it changes:\n  {}\n", text::visible(&lines.join("\n  "))),
    });
    Ok(Status::Green)
}
