//! `apply` and `verify`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::ci::Reports;
use super::{Exit, Invocation};
use crate::fence::{Input, Program};
use crate::ops::{self, Keep, Recipe, Report, Request, Source};
use crate::project::Options;
use crate::project::config::Config;
use crate::proposal::{self, Format};
use crate::support::error::{Error, Result};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("source").required(true).args(["proposal", "command"])))]
pub(super) struct Args {
    /// JSON edits, a diff, SEARCH/REPLACE blocks or an envelope; - is standard input
    #[arg(long, value_name = "FILE")]
    proposal: Option<PathBuf>,
    /// The proposal's format [default: detected]
    #[arg(long, conflicts_with = "command")]
    format: Option<Format>,
    /// Land the change if it is green
    #[arg(long)]
    commit: bool,
    /// Keep the change under this name, or add to the scratch of this name
    #[arg(long, value_name = "NAME")]
    scratch: Option<String>,
    /// Edit this scratch folder of your own in place, without checks
    #[arg(long, value_name = "DIR", conflicts_with_all = ["commit", "scratch", "command", "checks", "exits", "protect"])]
    root: Option<PathBuf>,
    /// A command whose writes are the proposal
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    reports: Reports,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct VerifyArgs {
    /// The revision that the change starts from, such as a pull request's base
    #[arg(long, value_name = "REF")]
    from: String,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    reports: Reports,
    #[command(flatten)]
    options: Options,
}

/// Reads a proposal, but no more of it than the limit allows.
pub(super) fn read_proposal(path: &Path) -> Result<Vec<u8>> {
    let (mut bytes, most) = (Vec::new(), proposal::SIZE_LIMIT as u64);
    let read = if path == Path::new("-") {
        io::stdin().lock().take(most + 1).read_to_end(&mut bytes)
    } else if path.metadata().is_ok_and(|meta| meta.len() > most) {
        return Err(proposal::too_large());
    } else {
        File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes))
    };
    let hint = "name a file, or - for standard input";
    read.map(|_| bytes).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            Error::refused("proposal_not_found", format_args!("proposal not found: {}", path.display()), hint)
        }
        _ => Error::refused(
            "bad_proposal",
            format_args!("cannot read the proposal {}: {error}", path.display()),
            hint,
        ),
    })
}

pub(super) fn run(context: &Invocation, args: Args) -> Result<Exit> {
    let reports = args.reports.clone();
    reports.publish(context, apply(context, args).unwrap_or_else(Report::from))
}

fn apply(context: &Invocation, args: Args) -> Result<Report> {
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
    let mut runner = context.runner(project, args.options)?;
    args.reports.name_outputs(&mut runner)?;
    let source =
        proposal.as_ref().map_or(Source::Command(Program::Argv(args.command), Input::Copied), |bytes| {
            Source::Edits(bytes, args.format)
        });
    let keep = args.scratch.as_deref().map_or(Keep::Unnamed, Keep::Named);
    Ok(ops::apply(&runner, &Request { source, recipe: args.recipe, keep, commit: args.commit }))
}

pub(super) fn verify(
    context: &Invocation,
    VerifyArgs { from, recipe, reports, options }: VerifyArgs,
) -> Result<Exit> {
    context.stop_on_signals()?;
    let report = context.project().and_then(|project| {
        ops::verify_revision(&project, &from, recipe, |config| {
            let mut runner = ops::open_runner_with(project.clone(), config, options, &context.control)?;
            project.store.prune();
            reports.name_outputs(&mut runner).map(|()| runner)
        })
    });
    reports.publish(context, report.unwrap_or_else(Report::from))
}
