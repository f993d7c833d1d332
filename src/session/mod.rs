//! A session: one project with its config, its grants and the best fence that this host can give.

mod options;
mod project;
mod stage;
mod way;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub(crate) use options::Options;
pub(crate) use project::Project;
pub(crate) use stage::Stage;
use way::Way;

use crate::fence::{AllowList, Grants};
use crate::project::config::{self, Config};
use crate::project::profile::Profile;
use crate::project::trust::Wishes;
use crate::scratch::Base;
use crate::support::cancel::Cancel;
use crate::support::error::Result;
use crate::support::mask::Masker;
use crate::support::parallel::locked;
use crate::tree::{Ignores, RelPath};

/// Hears what is going on, to show progress.
pub(crate) trait Observer: Send + Sync {
    fn started(&self, _what: &str) {}
    fn finished(&self, _what: &str) {}
    /// Output of a command that is the proposal.
    fn output(&self, _bytes: &[u8]) {}
    /// A line about a loop's round.
    fn round(&self, _line: &str) {}
}

/// An observer that shows nothing.
pub(crate) struct Quiet;

impl Observer for Quiet {}

#[derive(Clone)]
pub(crate) struct Session {
    pub project: Project,
    /// Without the keys that are not trusted.
    pub config: Config,
    pub options: Options,
    pub profile: Profile,
    pub grants: Grants,
    pub masker: Arc<Masker>,
    pub ignores: Ignores,
    /// Paths in the project that no command sees, besides those that the profile hides.
    pub concealed: Vec<RelPath>,
    /// No command runs past this.
    pub deadline: Option<std::time::Instant>,
    pub cancel: Cancel,
    pub observer: Arc<dyn Observer>,
    way: Arc<Mutex<Way>>,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Session {
    /// Reads the config from the real tree, never from a scratch.
    pub fn open(project: Project, options: Options, cancel: Cancel) -> Result<Self> {
        let config = project.config()?;
        Self::with_config(project, config, options, cancel)
    }

    pub fn with_config(
        project: Project,
        mut config: Config,
        options: Options,
        cancel: Cancel,
    ) -> Result<Self> {
        let (host, top) = (&project.host, project.root.path());
        let options = options.anchored(host)?;
        let mut warnings = Vec::from_iter(project.recovered.clone());
        let wishes = Wishes::of(&config, top)?;
        if !options.trust_config && !wishes.are_trusted(&project.store)? {
            let wished = crate::support::text::visible(&wishes.lines.join("; "));
            warnings.push(format!(
                "{} widens the fence, which has no effect until you run `sandbox trust`: {wished}",
                config::FILE
            ));
            config = wishes.without;
        }
        let name = options.profile.as_ref().or(config.profile.as_ref()).or(config.fence.extends.as_ref());
        let profile = Profile::load(name.map_or("default", String::as_str), top)?
            .with(config.fence.clone())
            .with(options.grants());
        let grants = profile.resolve(host, top)?;
        AllowList::new(&grants.allow_hosts)?;
        let ignores = Ignores {
            global: project.global_ignores(),
            patterns: config.ignore.clone(),
            ..Ignores::default()
        };
        Ok(Self {
            masker: Arc::new(Masker::new(grants.secrets())),
            way: Arc::new(Mutex::new(Way::first(&options, &project)?)),
            warnings: Arc::new(Mutex::new(warnings)),
            observer: Arc::new(Quiet),
            concealed: Vec::new(),
            deadline: None,
            project,
            config,
            options,
            profile,
            grants,
            ignores,
            cancel,
        })
    }

    /// The same session for one of several jobs, which can be stopped alone and has its own warnings.
    pub fn branch(&self) -> Result<Self> {
        Ok(Self {
            cancel: self.cancel.inner()?,
            warnings: Arc::new(Mutex::new(self.warnings())),
            ..self.clone()
        })
    }

    /// The same session with other grants.
    pub fn with_profile(&self, profile: Profile) -> Result<Self> {
        let grants = profile.resolve(&self.project.host, self.project.root.path())?;
        AllowList::new(&grants.allow_hosts)?;
        let secrets = [self.masker.granted(), &grants.secrets()].concat();
        Ok(Self { masker: Arc::new(Masker::new(secrets)), profile, grants, ..self.clone() })
    }

    /// Names a report or a journal, which is neither change nor drift. Gives its absolute path.
    pub fn name_output(&mut self, path: &std::path::Path) -> Result<PathBuf> {
        let path = self.project.host.resolve(path);
        match RelPath::within(self.project.root.path(), &path) {
            Some(inner) if inner.is_root() => {
                return Err(crate::support::error::Error::usage(
                    "the project itself cannot hold the output",
                    "name a folder inside it or elsewhere",
                ));
            }
            inner => self.ignores.outputs.extend(inner),
        }
        Ok(path)
    }

    pub fn warn(&self, warning: String) {
        let mut warnings = locked(&self.warnings);
        if !warnings.contains(&warning) && warnings.len() < 100 {
            warnings.push(warning);
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let warnings = locked(&self.warnings);
        warnings.iter().map(|warning| self.masker.text(warning)).collect()
    }

    /// The source with its rules, not yet walked.
    pub fn glance(&self) -> Base {
        Base::unwalked(self.project.root.clone(), self.ignores.clone())
    }

    pub fn base(&self) -> Result<Base> {
        self.glance().walk()
    }
}
