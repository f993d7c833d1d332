//! `commit`.

use super::invocation::Invocation;
use super::scratches::Name;
use super::{Exit, render};
use crate::ops;
use crate::project::Options;
use crate::project::policy::PolicyFlags;
use crate::scratch::Scratches;
use crate::support::error::Result;

#[derive(clap::Args)]
pub(super) struct CommitArgs {
    #[command(flatten)]
    name: Name,
    /// Refuse unless the scratch holds the change with this digest
    #[arg(long, value_name = "SHA256")]
    digest: Option<String>,
    #[command(flatten)]
    landing: ops::Landing,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    options: Options,
}

pub(super) fn commit(context: &Invocation, args: CommitArgs) -> Result<Exit> {
    context.stop_on_signals()?;
    let project = context.project()?;
    let name = Scratches(&project.store).pick(args.name.given())?;
    let (runner, terms) = context.judging(project, Some(&name), args.policy, args.options)?;
    let report = ops::land(&runner, &name, terms, &args.landing, args.digest.as_deref());
    render::show(context.console, &report);
    Ok(Exit::of_report(&report))
}
