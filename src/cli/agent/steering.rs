//! The verbs for an agent that is at work: `--detach`, `attach`, `stop`, `allow` and `tell`.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use crate::cli::exit::Status;
use crate::cli::invocation::Invocation;
use crate::cli::receipt;
use crate::ops::agent::steering::{self, Steered};
use crate::ops::agent::{Activity, AgentStatus, Tmux};
use crate::ops::{Receipt, comments};
use crate::project::Project;
use crate::scratch::Scratches;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::text;

#[derive(clap::Args)]
pub(in crate::cli) struct AttachArgs {
    /// The agent's scratch [default: the newest in which one is at work]
    name: Option<String>,
}

#[derive(clap::Args)]
pub(in crate::cli) struct StopArgs {
    /// The agent's scratch
    name: String,
}

#[derive(clap::Args)]
pub(in crate::cli) struct AllowArgs {
    /// The agent's scratch
    name: String,
    /// Without a port, 443 and 80
    #[arg(value_name = "HOST[:PORT]", required = true)]
    hosts: Vec<String>,
    /// Take the grant back, and close its connections
    #[arg(long)]
    revoke: bool,
}

#[derive(clap::Args)]
pub(in crate::cli) struct TellArgs {
    /// The agent's scratch
    name: String,
    /// What to say; `-` reads it from standard input
    #[arg(required = true, allow_hyphen_values = true)]
    text: String,
}

pub(super) fn activity(project: &Project, name: &str) -> Activity {
    AgentStatus::read(&Scratches(&project.store).place(name)).unwrap_or_default().activity
}

/// Starts this command again under tmux, and waits until its agent runs.
pub(super) fn detach(context: &Invocation, project: &Project, name: &str) -> Result<Status> {
    let (tmux, folder) = (Tmux::of(project, name)?, Scratches(&project.store).folder(name)?);
    if tmux.is_running() {
        return Err(Error::usage(
            format_args!("a detached agent is at work in {name} already"),
            format_args!("`sandbox attach {name}` joins it"),
        ));
    }
    tmux.start(std::env::args_os().skip(1))?;
    // A program that cannot start says so within moments.
    let mut rounds_at_work = 0;
    while rounds_at_work < 5 && tmux.is_running() {
        rounds_at_work += usize::from(activity(project, name) != Activity::Ended);
        context.control.cancel.sleep(Duration::from_millis(40))?;
    }
    let (running, status) = (rounds_at_work == 5, AgentStatus::read(&folder));
    if let Some(error) = status.and_then(|status| status.error()).filter(|_| !running) {
        return Err(error);
    } else if !running && Receipt::find(project, Some(name)).is_err() {
        return Err(Error::new(
            ErrorCode::AgentNotFound,
            "the detached agent did not start",
            "run it without --detach to see why",
        ));
    }
    context.console.show(&Steered::new(name.into(), running), || match running {
        true => format!("the agent works in scratch {name}; `sandbox attach {name}` joins it, and `sandbox list` shows how it stands\n"),
        false => format!("the agent has ended already; `sandbox show {name}` says how\n"),
    });
    Ok(Status::Green)
}

pub(in crate::cli) fn attach(context: &Invocation, args: &AttachArgs) -> Result<Status> {
    let project = context.project()?;
    let scratches = Scratches(&project.store);
    let at_work = || scratches.names().into_iter().find(|name| activity(&project, name) != Activity::Ended);
    join(context, &project, &scratches.pick(args.name.clone().or_else(at_work).as_deref())?)
}

pub(super) fn join(context: &Invocation, project: &Project, name: &str) -> Result<Status> {
    let (tmux, console) = (Tmux::of(project, name), context.console);
    let Some(tmux) = tmux.ok().filter(Tmux::is_running) else {
        return Err(match activity(project, name) {
            Activity::Ended => Error::usage(
                format_args!("no agent is at work in {name}"),
                format_args!(
                    "`sandbox review {name}` shows its work, and `sandbox agent --scratch {name}` resumes it"
                ),
            ),
            _ => Error::usage(
                format_args!("the agent of {name} is not detached"),
                "go to the terminal on which it was started",
            ),
        });
    };
    if !io::stdin().is_terminal() {
        return Err(Error::usage(
            "`attach` needs a terminal",
            format_args!("`sandbox tell {name} TEXT` reaches the agent without one"),
        ));
    }
    tmux.attach()?;
    if tmux.is_running() {
        console.print(&format!("the agent works on; `sandbox attach {name}` joins it again\n"));
        return Ok(Status::Green);
    }
    let receipt = Receipt::find(project, Some(name))?;
    console.print(&receipt::with_files(console.out, &receipt, receipt::FEW_FILES));
    AgentStatus::read(&Scratches(&project.store).place(name))
        .and_then(|status| status.error())
        .inspect(|error| console.error(error));
    if receipt.landing.is_none() {
        console.print(&format!("the agent has ended; `sandbox review {name}` goes through its work\n"));
    }
    receipt.mark_shown(project, &context.control).map(|()| Status::Green)
}

pub(in crate::cli) fn stop(context: &Invocation, StopArgs { name }: &StopArgs) -> Result<Status> {
    let done = steering::stop(&context.project()?, name, &context.control)?;
    let did = if done.running { "stopped the agent of" } else { "no agent was at work in" };
    context.console.show(&done, || {
        format!("{did} {name}; its work is kept, and `sandbox agent --scratch {name}` resumes it\n")
    });
    Ok(Status::Green)
}

pub(in crate::cli) fn allow(
    context: &Invocation,
    AllowArgs { name, hosts, revoke }: &AllowArgs,
) -> Result<Status> {
    let done = steering::allow(&context.project()?, name, hosts, *revoke)?;
    context.console.show(&done, || {
        done.warnings.iter().for_each(|warning| context.console.warn(warning));
        format!(
            "the agent of {name} may {} reach {}\n",
            if *revoke { "no longer" } else { "now" },
            text::some(hosts)
        )
    });
    Ok(Status::Green)
}

pub(in crate::cli) fn tell(context: &Invocation, TellArgs { name, text }: &TellArgs) -> Result<Status> {
    let (project, mut bytes) = (context.project()?, text.clone().into_bytes());
    if text == "-" {
        bytes.clear();
        io::stdin().take(1 << 20).read_to_end(&mut bytes).context("read the comment")?;
    }
    let done = comments::tell(&project, name, &String::from_utf8_lossy(&text::decode_input(&bytes)))?;
    context.console.show(&done, || match activity(&project, name) {
        Activity::Working => format!("the agent of {name} gets it when it wants to stop\n"),
        Activity::Waiting => {
            format!("the agent of {name} waits for a prompt, and gets it when it next wants to stop\n")
        }
        Activity::Ended => format!("the agent gets it at its next start: `sandbox agent --scratch {name}`\n"),
    });
    Ok(Status::Green)
}
