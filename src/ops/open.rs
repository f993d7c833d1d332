//! The start of every operation: find the project, settle an interrupted commit, and get ready to run commands.

use std::path::Path;

use super::landing::Landing;
use super::line::Line;
use super::note::{Note, recalled_options};
use crate::commit;
use crate::project::config::Config;
use crate::project::policy::Terms;
use crate::project::store::Store;
use crate::project::{Options, Project, config};
use crate::scratch::{Runner, Scratches, Workspace};
use crate::support::control::Control;
use crate::support::document;
use crate::support::error::{Context, Result};
use crate::support::host::Host;
use crate::tree::{Mode, RelPath, Tree};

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

/// Whose config is to judge a scratch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ConfigOf {
    Project,
    /// That of its base, which no edit of the user's and none of the scratch's can alter.
    Base,
    /// The project's while its branch is checked out, and else its base's.
    Target,
}

impl ConfigOf {
    pub fn for_landing(landing: &Landing) -> Self {
        if landing.here { Self::Project } else { Self::Target }
    }
}

/// Where the scratch's base has no config, the project's stands in.
pub(crate) fn open_runner_for(
    project: &Project,
    name: &str,
    whose: ConfigOf,
    options: Options,
    control: &Control,
) -> Result<Runner> {
    let kept = (whose != ConfigOf::Project)
        .then(|| Scratches(&project.store).load::<Note>(name))
        .transpose()?
        .flatten();
    let is_away = |line: &Line| line.switched.is_some() || !line.is_checked_out(&project.head());
    let view = kept
        .filter(|kept| whose == ConfigOf::Base || kept.note.line.as_ref().is_some_and(is_away))
        .and_then(|kept| kept.view);
    let read = |view: Workspace| {
        Tree::of(&view.snapshot(project)?)
            .with(&view.delta)
            .read(&RelPath::ROOT.join(config::FILE))
            .context("read the scratch's base")
    };
    let config = match view.map(read).transpose()?.flatten().filter(|file| file.mode != Mode::Link) {
        Some(file) => Config::parse(&document::decode(config::FILE, &file.bytes)?)?,
        None => project.read_config()?,
    };
    open_runner_with(project.clone(), config, options, control)
}

/// The same with the grants that the scratch remembers, and no others.
pub(crate) fn open_as_remembered(
    project: &Project,
    name: &str,
    whose: ConfigOf,
    control: &Control,
) -> Result<Runner> {
    let options = recalled_options(project, Some(name), Options::default(), &Terms::default())?;
    open_runner_for(project, name, whose, options, control)
}

pub(crate) fn open_runner_with(
    project: Project,
    config: Config,
    options: Options,
    control: &Control,
) -> Result<Runner> {
    Runner::new(project.configured(config, options.trust_config, control)?, options, control.clone())
}

/// Clears away what is old. Each verb that adds to the state folder does this.
pub(crate) fn prune(project: &Project) {
    project.store.prune();
    Scratches(&project.store).prune();
}

/// Each project that has work in the state folder, and that is still where it was.
pub(crate) fn all_projects(host: &Host, control: &Control) -> Result<Vec<Project>> {
    let stores = Store::all(&Store::locate(host)?).into_iter().filter(|store| store.origin().is_dir());
    Ok(stores.flat_map(|store| Project::find(host.clone(), Some(store.origin()), control)).collect())
}
