//! The library's way in to the main job.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::fence::{Input, Program};
use crate::ops::{self, Keep, Report, Request, Source};
use crate::project::policy::{PolicyFlags, Terms};
use crate::project::{Options, Project};
use crate::support::control::Control;
use crate::support::error::Result;
use crate::support::host::Host;
use crate::support::units::Span;

/// A change to try.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Proposal {
    /// JSON edits, a diff, SEARCH/REPLACE blocks or an envelope. The format is detected.
    Edits(Vec<u8>),
    /// A program and its arguments. What it writes in the project is the change.
    Command(Vec<OsString>),
}

/// A project, and how to judge changes to it. What is not set here comes from its `sandbox.toml`, and the
/// environment is read as the command line reads it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sandbox {
    project: PathBuf,
    policy: PolicyFlags,
    options: Options,
    helper: Option<PathBuf>,
    state: Option<PathBuf>,
}

impl Sandbox {
    /// For the project in this folder.
    pub fn new(project: impl Into<PathBuf>) -> Self {
        Self {
            project: project.into(),
            policy: PolicyFlags::default(),
            options: Options::default(),
            helper: None,
            state: None,
        }
    }

    /// Adds a shell command as a check, beside the configured ones. It starts at the project's root.
    pub fn check(mut self, command: impl Into<String>) -> Self {
        self.policy.checks.push(command.into());
        self
    }

    /// Chooses a built-in profile by name, or a profile file.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.options.profile = Some(name.into());
        self
    }

    /// Limits the time of each command.
    pub fn timeout(mut self, time: Duration) -> Self {
        self.options.timeout = Some(Span::from(time));
        self
    }

    /// Keeps scratches, logs and undo records here.
    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.state = Some(folder.into());
        self
    }

    /// Names a `sandbox` binary of the same version as the fence's helper, for a program that cannot call
    /// [`init`](crate::init).
    pub fn helper(mut self, binary: impl Into<PathBuf>) -> Self {
        self.helper = Some(binary.into());
        self
    }

    /// Judges a proposal and keeps it as a scratch. The project is not written.
    pub fn verify(&self, proposal: &Proposal) -> Report {
        self.attempt(proposal, false).unwrap_or_else(Report::from)
    }

    /// Judges a proposal, and lands it if it is green.
    pub fn commit(&self, proposal: &Proposal) -> Report {
        self.attempt(proposal, true).unwrap_or_else(Report::from)
    }

    fn attempt(&self, proposal: &Proposal, commit: bool) -> Result<Report> {
        let mut host = Host::of_this_process()?;
        host.helper = match &self.helper {
            Some(helper) => helper.clone(),
            None if crate::fence::can_be_helper() => host.helper,
            // Running this program again would run its `main`, and not the helper.
            None => {
                return Err(crate::Error::usage(
                    "this program has not called `sandbox::init()`",
                    "call it first in `main`, or name a helper",
                ));
            }
        };
        host.vars.extend(self.state.iter().map(|state| ("SANDBOX_STATE_DIR".into(), state.into())));
        let control = Control::new()?;
        let project =
            Project { cwd: Default::default(), ..ops::open_project(host, Some(&self.project), &control)? };
        ops::prune(&project);
        let source = match proposal {
            Proposal::Edits(bytes) => Source::Edits(bytes, None),
            Proposal::Command(argv) if argv.is_empty() => {
                return Err(crate::Error::usage("the command is empty", "name a program"));
            }
            Proposal::Command(argv) => Source::Command(Program::Argv(argv.clone()), Input::Null),
        };
        let request = Request {
            source,
            grants: Default::default(),
            terms: Terms::of(self.policy.clone(), &project.cwd),
            keep: Keep::Unnamed,
            pin: false,
            landing: commit.then(Default::default),
        };
        Ok(ops::apply(&ops::open_runner(project, self.options.clone(), &control)?, &request))
    }
}
