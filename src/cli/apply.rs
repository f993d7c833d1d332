//! `apply` and `verify`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::ci::Reports;
use super::commit;
use super::exit::Status;
use super::invocation::Invocation;
use super::proposal_file::read_proposal;
use crate::fence::{Input, Program};
use crate::ops::commit::Selection;
use crate::ops::{self, Asker, ConfigOf, Inquiry, Keep, Outcome, Report, Request, Source};
use crate::project::Options;
use crate::project::config::Config;
use crate::project::policy::{Accepted, PolicyFlags};
use crate::proposal::Format;
use crate::scratch::OwnGrants;
use crate::support::error::Result;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("source").required(true).args(["proposal", "command"])))]
pub(super) struct ApplyArgs {
    /// JSON edits, a diff, SEARCH/REPLACE blocks or an envelope; - is standard input
    #[arg(long, value_name = "FILE")]
    proposal: Option<PathBuf>,
    /// The proposal's format [default: detected]
    #[arg(long, conflicts_with = "command")]
    format: Option<Format>,
    /// Land the change if it is green
    #[arg(long)]
    commit: bool,
    #[command(flatten)]
    landing: ops::Landing,
    /// Keep the change under this name, or add to the scratch of this name
    #[arg(long, value_name = "NAME")]
    scratch: Option<String>,
    /// From now on, keep the scratch on its base when the project changes
    #[arg(long, requires = "scratch", conflicts_with = "proposal")]
    pin: bool,
    /// Edit this scratch folder of your own in place, without checks
    #[arg(long, value_name = "DIR", conflicts_with_all = ["commit", "scratch", "command", "checks", "exits", "protect"])]
    root: Option<PathBuf>,
    /// Pass a variable to CMD alone, and not to the checks
    #[arg(long, value_name = "NAME[=VALUE]", conflicts_with = "proposal")]
    command_env: Vec<String>,
    /// Allow a host to CMD alone
    #[arg(long, value_name = "HOST[:PORT]", conflicts_with = "proposal")]
    command_allow_host: Vec<String>,
    /// CMD's own profile, whose grants never reach the checks
    #[arg(long, value_name = "NAME|FILE", conflicts_with = "proposal")]
    command_profile: Option<String>,
    /// A command whose writes are the proposal
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    reports: Reports,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct VerifyArgs {
    /// The scratch to judge, on its own base
    #[arg(value_name = "NAME", conflicts_with = "from")]
    scratch: Option<String>,
    /// The revision that the change starts from, such as a pull request's base [default: judge the tree as it stands]
    #[arg(long, value_name = "REF")]
    from: Option<String>,
    /// Say yes to whatever holds the change, as a label on a pull request may
    #[arg(long, requires = "from")]
    accept: bool,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    reports: Reports,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(context: &Invocation, args: ApplyArgs) -> Result<Status> {
    let reports = args.reports.clone();
    let (landing, lands) = (args.landing.clone(), args.commit);
    let report = apply(context, args).unwrap_or_else(Report::from);
    let held = report.scratch.clone().filter(|_| lands && report.verdict == Outcome::Held);
    let status = reports.publish(context, report)?;
    held.map_or(Ok(status), |name| commit::offer_yes(context, &name, &landing, Selection::default()))
}

fn apply(context: &Invocation, args: ApplyArgs) -> Result<Report> {
    let project = ops::open_project(
        context.host.clone(),
        args.root.as_deref().or(context.folder.as_deref()),
        &context.control,
    )?;
    let proposal = args.proposal.as_deref().map(read_proposal).transpose()?;
    context.stop_on_signals()?;
    if let (Some(_), Some(proposal)) = (&args.root, &proposal) {
        let runner = ops::open_runner_with(project, Config::default(), args.options, &context.control)?;
        return Ok(ops::edit_in_place(&runner, proposal, args.format));
    }
    let (mut runner, terms) = context.judging(project, args.scratch.as_deref(), args.policy, args.options)?;
    args.reports.name_outputs(&mut runner)?;
    let source = match &proposal {
        Some(bytes) => Source::Edits(bytes, args.format),
        None => Source::Command(Program::Argv(args.command), Input::Copied),
    };
    let grants = OwnGrants {
        secret_files: Vec::new(),
        profile: args.command_profile,
        env: args.command_env,
        allow_hosts: args.command_allow_host,
    };
    let keep = args.scratch.as_deref().map_or(Keep::Unnamed, Keep::Named);
    Ok(ops::apply(
        &runner,
        &Request { source, grants, terms, keep, pin: args.pin, landing: args.landing.when(args.commit)? },
    ))
}

pub(super) fn verify(
    context: &Invocation,
    VerifyArgs { scratch, from, accept, policy, reports, options }: VerifyArgs,
) -> Result<Status> {
    context.stop_on_signals()?;
    let report = context.project().and_then(|project| {
        let terms = context.terms(&project, policy);
        ops::prune(&project);
        if let Some(name) = &scratch {
            let options = ops::recalled_options(&project, Some(name), options, &terms)?;
            let open = |whose| ops::open_runner_for(&project, name, whose, options.clone(), &context.control);
            ops::catch_up(&open(ConfigOf::Target)?, name)?;
            return Ok(ops::verify_scratch(
                &open(ConfigOf::Base)?,
                name,
                terms,
                Inquiry { asker: Asker::Outside, recalls: false },
            ));
        }
        let open = |config| {
            let mut runner = ops::open_runner_with(project.clone(), config, options, &context.control)?;
            reports.name_outputs(&mut runner).map(|()| runner)
        };
        match &from {
            Some(revision) => ops::verify_revision(
                &project,
                revision,
                (&terms, if accept { Accepted::All } else { Accepted::These(Default::default()) }),
                open,
            ),
            None => Ok(ops::verify_tree(&open(project.read_config()?)?, &terms)),
        }
    });
    reports.publish(context, report.unwrap_or_else(Report::from))
}
