//! `commit`.

use super::console::Tone;
use super::invocation::Invocation;
use super::{Status, render};
use crate::ops;
use crate::ops::land::NamedReport;
use crate::project::policy::PolicyFlags;
use crate::project::{Options, Project};
use crate::scratch::Scratches;
use crate::support::error::{Error, Result};

#[derive(clap::Args)]
pub(super) struct CommitArgs {
    /// The scratches, which land in this order [default: the newest]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[arg(long, value_name = "NAME", conflicts_with = "names", hide = true)]
    scratch: Option<String>,
    /// Land every scratch that holds a change, but for what `undo` took back
    #[arg(long, conflicts_with_all = ["names", "scratch", "digest"])]
    all: bool,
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

pub(super) fn commit(context: &Invocation, args: CommitArgs) -> Result<Status> {
    context.stop_on_signals()?;
    args.landing.check()?;
    let project = context.project()?;
    if args.all || args.names.len() > 1 {
        return several(context, &project, args);
    }
    let name =
        Scratches(&project.store).pick(args.names.first().or(args.scratch.as_ref()).map(String::as_str))?;
    let (runner, terms) = context.judging(project, Some(&name), args.policy, args.options)?;
    let report = ops::land(&runner, &name, terms, &args.landing, args.digest.as_deref());
    render::show(context.console, &report);
    Ok(Status::of_report(&report))
}

/// It exits as the first scratch that did not land would have.
fn several(context: &Invocation, project: &Project, args: CommitArgs) -> Result<Status> {
    if args.digest.is_some() {
        return Err(Error::usage("--digest names the change of one scratch", "commit that one by itself"));
    }
    let terms = context.terms(project, args.policy);
    let mut scratches: Vec<(String, _)> = Vec::new();
    for name in if args.all { ops::land::all_names(project)? } else { args.names } {
        if scratches.iter().all(|(known, _)| *known != name) {
            let options = ops::recalled_options(project, Some(&name), args.options.clone(), &terms)?;
            scratches.push((name, context.runner(project.clone(), options)?.branch()?));
        }
    }
    let done = ops::land::several(&scratches, &terms, &args.landing)?;
    if context.console.json {
        context.console.print_json(&done);
    } else {
        for NamedReport { name, report } in &done.scratches {
            context
                .console
                .print(&(context.console.out.paint(Tone::Faint, &format!("scratch {name}")) + "\n"));
            render::show(context.console, report);
        }
    }
    let mut exits = done.scratches.iter().map(|scratch| Status::of_report(&scratch.report));
    Ok(exits.find(|exit| *exit != Status::Green).unwrap_or(Status::Green))
}
