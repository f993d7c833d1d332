//! The start of every operation: find the project, settle an interrupted commit, and get ready to run commands.

use std::path::Path;

use crate::commit;
use crate::project::config::Config;
use crate::project::{Options, Project};
use crate::scratch::Runner;
use crate::support::control::Control;
use crate::support::error::Result;
use crate::support::host::Host;

pub(crate) fn open_project(host: Host, named: Option<&Path>, control: &Control) -> Result<Project> {
    let project = Project::find(host, named, control)?;
    recover(&project, control)?;
    project.store.sweep();
    Ok(project)
}

/// A process that lives long calls this again before each piece of work.
pub(crate) fn recover(project: &Project, control: &Control) -> Result<()> {
    let news = commit::recover(project, control)?;
    news.into_iter().for_each(|news| control.warn_now(news));
    Ok(())
}

/// A runner under the project's own config.
pub(crate) fn open_runner(project: Project, options: Options, control: &Control) -> Result<Runner> {
    let config = project.read_config()?;
    open_runner_with(project, config, options, control)
}

pub(crate) fn open_runner_with(
    project: Project,
    config: Config,
    options: Options,
    control: &Control,
) -> Result<Runner> {
    Runner::new(project.configured(config, options.trust_config, control)?, options, control.clone())
}
