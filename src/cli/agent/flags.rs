//! The flags of `agent`, and which of their grants are the agent's alone.

use crate::cli::invocation::Invocation;
use crate::fence::PublishedPort;
use crate::ops::Landing;
use crate::ops::agent::Assignment;
use crate::project::policy::PolicyFlags;
use crate::project::profile::Profile;
use crate::project::{Options, Project};
use crate::scratch::OwnGrants;

const OWN_GRANTS: &str =
    "Here --env, --allow-host and --profile are the agent's alone, and never reach the checks.";

#[derive(clap::Args, Default)]
#[command(after_help = OWN_GRANTS)]
pub(in crate::cli) struct AgentArgs {
    /// claude-code, codex, gemini, aider or opencode [default: what last worked in the scratch]
    preset: Option<String>,
    /// Work in the scratch of this name, or go on there [default: a new one]
    #[arg(long, value_name = "NAME")]
    pub(super) scratch: Option<String>,
    /// Let it work on without this terminal; `sandbox attach` joins it
    #[arg(long)]
    pub(super) detach: bool,
    /// Start a new scratch from this branch or commit, without your uncommitted work
    #[arg(long, value_name = "REF")]
    from: Option<String>,
    /// Land a green without asking
    #[arg(long)]
    pub(super) commit: bool,
    #[command(flatten)]
    pub(super) landing: Landing,
    /// Start a new conversation, although the scratch has one
    #[arg(long, requires = "preset")]
    fresh: bool,
    /// From now on, keep the scratch on its base when the project changes
    #[arg(long)]
    pin: bool,
    /// Make a port of the fence reachable on the host's loopback
    #[arg(long, value_name = "[HOST_PORT:]PORT")]
    publish: Vec<PublishedPort>,
    /// Pass a variable to the checks too
    #[arg(long, value_name = "NAME[=VALUE]")]
    check_env: Vec<String>,
    /// Allow a host to the checks too
    #[arg(long, value_name = "HOST[:PORT]")]
    check_allow_host: Vec<String>,

    /// More arguments for the preset's program, or without a preset any command
    #[arg(last = true, value_name = "ARGS")]
    args: Vec<String>,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    options: Options,
}

impl AgentArgs {
    pub(super) fn for_scratch(name: String) -> Self {
        Self { scratch: Some(name), ..Self::default() }
    }

    pub(super) fn assignment(self, context: &Invocation, project: &Project, attended: bool) -> Assignment {
        let mut options = self.options;
        let grants = OwnGrants {
            secret_files: Vec::new(),
            // A profile that only narrows the fence holds for the checks too.
            profile: options.profile.take_if(|name| !Profile::is_narrow(name)),
            env: std::mem::replace(&mut options.env, self.check_env),
            allow_hosts: std::mem::replace(&mut options.allow_host, self.check_allow_host),
        };
        let Self { preset, args, scratch, from, pin, fresh, publish, landing, .. } = self;
        let terms = context.terms(project, self.policy);
        Assignment {
            preset,
            args,
            scratch,
            from,
            pin,
            fresh,
            attended,
            publish,
            landing,
            grants,
            options,
            terms,
        }
    }
}
