//! What every verb is given: the host, the console, and a control that shows progress there.

use std::path::PathBuf;
use std::sync::Arc;

use super::console::Console;
use super::progress::Progress;
use crate::ops;
use crate::project::policy::{PolicyFlags, Terms, warn_of_idle_globs};
use crate::project::{Options, Project};
use crate::scratch::Runner;
use crate::support::control::Control;
use crate::support::error::Result;
use crate::support::host::Host;

pub(super) struct Invocation {
    pub host: Host,
    /// The value of `-C`.
    pub folder: Option<PathBuf>,
    pub console: Console,
    pub control: Control,
}

impl Invocation {
    pub fn new(folder: Option<PathBuf>, console: Console) -> Result<Self> {
        let mut control = Control::new()?;
        control.observer = Arc::new(Progress::new(console));
        Ok(Self { host: Host::of_this_process()?, folder, console, control })
    }

    pub fn project(&self) -> Result<Project> {
        ops::open_project(self.host.clone(), self.folder.as_deref(), &self.control)
    }

    /// For a verb that writes logs, and so also prunes the old ones.
    pub fn runner(&self, project: Project, options: Options) -> Result<Runner> {
        ops::prune(&project);
        ops::open_runner(project, options, &self.control)
    }

    /// For a verb that judges: the runner with the grants that `scratch` remembers, and the flags' terms.
    pub fn judging(
        &self,
        project: Project,
        scratch: Option<&str>,
        flags: PolicyFlags,
        options: Options,
    ) -> Result<(Runner, Terms)> {
        let terms = self.terms(&project, flags);
        let options = ops::recalled_options(&project, scratch, options, &terms)?;
        Ok((self.runner(project, options)?, terms))
    }

    pub fn terms(&self, project: &Project, flags: PolicyFlags) -> Terms {
        warn_of_idle_globs(project, flags.protect.iter().map(String::as_str), &self.control);
        Terms::of(flags, &project.cwd)
    }

    /// Makes Ctrl-C and its kin a stop request, so that the work ends in order. Until then they end the process.
    pub fn stop_on_signals(&self) -> Result<()> {
        self.control.cancel.on_signals(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])
    }
}
