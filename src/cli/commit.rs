//! `commit`.

use super::console::Tone;
use super::exit::Status;
use super::invocation::Invocation;
use super::question::Choice;
use super::render;
use crate::cli::question;
use crate::ops::commit::{NamedReport, Part, Selection, Yes, all_names, commit_each};
use crate::ops::{self, ConfigOf, Outcome};
use crate::project::Options;
use crate::project::policy::PolicyFlags;
use crate::scratch::Scratches;
use crate::support::error::{Error, Result};
use crate::tree::Globs;

#[derive(clap::Args)]
pub(super) struct CommitArgs {
    /// The scratches, which land in this order [default: the newest]
    #[arg(value_name = "NAME")]
    names: Vec<String>,

    /// Land every scratch that holds a change, but for what `undo` took back
    #[arg(long, conflicts_with_all = ["names", "digest", "only"])]
    all: bool,
    /// Refuse unless the scratch holds the change with this digest
    #[arg(long, value_name = "SHA256")]
    digest: Option<String>,
    /// Land only these files, judged by themselves; the rest stays in the scratch
    #[arg(long, value_name = "GLOB", conflicts_with = "digest")]
    only: Vec<String>,
    /// Say yes to the holds that were last shown, and to no later ones
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    landing: ops::Landing,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    options: Options,
}

/// It exits as the first scratch that did not land would have.
pub(super) fn commit(context: &Invocation, args: CommitArgs) -> Result<Status> {
    context.stop_on_signals()?;
    args.landing.check()?;
    let (project, console) = (context.project()?, context.console);
    let is_list = args.all || args.names.len() > 1;
    if is_list && (args.digest.is_some() || !args.only.is_empty() || args.landing.branch.is_some()) {
        return Err(Error::usage(
            "--digest, --only and --branch take one scratch",
            "commit that one by itself",
        ));
    }
    let names = match is_list {
        true if args.all => all_names(&project)?,
        true => args.names,
        false => vec![Scratches(&project.store).pick(args.names.first().map(String::as_str))?],
    };
    let (terms, mut scratches) = (context.terms(&project, args.policy), Vec::new());
    ops::prune(&project);
    for name in names {
        let open = || {
            let options = ops::recalled_options(&project, Some(&name), args.options.clone(), &terms)?;
            ops::open_runner_for(
                &project,
                &name,
                ConfigOf::for_landing(&args.landing),
                options,
                &context.control.branch()?,
            )
        };
        if scratches.iter().all(|(known, _)| *known != name) {
            scratches.push((name.clone(), open()));
        }
    }
    let only = Globs::new(args.only.iter().map(|path| project.rooted(path)))?;
    let part = if only.is_empty() { Part::All } else { Part::Paths(only) };
    let selection = Selection {
        part,
        accept: if args.accept { Yes::LastShown } else { Yes::None },
        ..Selection::exactly(args.digest)
    };
    let done = commit_each(&scratches, &terms, &args.landing, &selection);

    if is_list && console.json {
        console.print_json(&done);
    } else {
        for NamedReport { name, report } in &done.scratches {
            if is_list {
                console.print(&(console.out.paint(Tone::Faint, &format!("scratch {name}")) + "\n"));
            }
            render::show(console, report);
        }
    }
    if let [NamedReport { name, report }] = &done.scratches[..]
        && report.verdict == Outcome::Held
    {
        return offer_yes(context, name, &args.landing, selection);
    }
    let mut exits = done.scratches.iter().map(|scratch| Status::of_report(&scratch.report));
    Ok(exits.find(|exit| *exit != Status::Green).unwrap_or(Status::Green))
}

/// At a terminal, asks whether held work is to land all the same. The scratch remembers how it was judged.
pub(super) fn offer_yes(
    context: &Invocation,
    name: &str,
    landing: &ops::Landing,
    selection: Selection,
) -> Result<Status> {
    if !question::can_ask(context)
        || question::ask(context, "held", &[Choice::Accept, Choice::Keep]) != Choice::Accept
    {
        return Ok(Status::Held);
    }
    let selection = Selection { accept: Yes::LastShown, ..selection };
    let report =
        ops::commit::commit_as_remembered(&context.project()?, name, landing, &selection, &context.control);
    render::show(context.console, &report);
    Ok(Status::of_report(&report))
}
