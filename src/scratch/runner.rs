//! What it takes to start fenced commands in a project: its grants, their secrets, and the best fence to be had.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::base::Base;
use super::tier_choice::TierChoice;
use crate::fence::{AllowList, Backend, Grants, Job, KeyRelay, Network, Program, Tier};
use crate::project::profile::Profile;
use crate::project::secrets::{self, Veiled};
use crate::project::{Options, Project};
use crate::support::control::Control;
use crate::support::digest::{Digest, Hasher};
use crate::support::error::Result;
use crate::support::mask::Masker;
use crate::support::parallel::locked;
use crate::support::text;
use crate::support::units::Span;
use crate::tree::{RelPath, Repository, Root};

#[derive(Clone)]
pub(crate) struct Runner {
    pub project: Project,
    pub control: Control,
    pub options: Options,
    pub profile: Profile,
    pub grants: Grants,
    pub masker: Arc<Masker>,
    /// Paths in the project that no command sees, besides those that the profile hides.
    pub concealed: Vec<RelPath>,
    /// Ignored files whose secret values no command sees.
    pub veiled: Vec<RelPath>,
    /// No command runs past this.
    pub deadline: Option<Instant>,
    /// Shared by all clones, so that a tier which failed is not tried again.
    pub(super) choice: Arc<Mutex<TierChoice>>,
}

/// Grants for the command that makes a change, which never reach the checks.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OwnGrants {
    /// In place of the checks' profile.
    pub profile: Option<String>,
    pub env: Vec<String>,
    pub allow_hosts: Vec<String>,
    /// Ignored files of the project that hold secrets.
    pub secret_files: Vec<RelPath>,
}

fn git_config(folder: &std::path::Path) -> Option<Veiled> {
    Veiled::git_config(&Root::open(folder).ok()?, &RelPath::ROOT.join("config"))
}

impl Runner {
    pub fn new(project: Project, options: Options, control: Control) -> Result<Self> {
        let Project { host, root, config, .. } = &project;
        let options = options.anchored(host)?;
        let name = options.profile.as_ref().or(config.profile.as_ref()).or(config.fence.extends.as_ref());
        let profile = Profile::load(name.map_or("default", String::as_str), root.path())?
            .with(config.fence.clone())
            .with(options.grants());
        let grants = Self::resolve(&profile, &project)?;
        Ok(Self {
            masker: Arc::new(Masker::new(grants.secrets())),
            choice: Arc::new(Mutex::new(TierChoice::first(&options, &project)?)),
            concealed: Vec::new(),
            veiled: Vec::new(),
            deadline: None,
            project,
            control,
            options,
            profile,
            grants,
        })
    }

    fn resolve(profile: &Profile, Project { host, root, .. }: &Project) -> Result<Grants> {
        let mut grants = profile.resolve(host, root.path())?;
        AllowList::new(&grants.allow_hosts)?;
        // A repository that lies outside the project shows as it is, so its config gets a copy in its place.
        if let Some(Repository { common, .. }) =
            Repository::around(root.path()).filter(|repository| !repository.common.starts_with(root.path()))
        {
            grants.copies.extend(git_config(&common).map(|config| (common.join("config"), config.text)));
        }
        Ok(grants)
    }

    /// The project's ignored files that hold secret values.
    pub fn secret_files(&self) -> Result<Vec<RelPath>> {
        let mut files = self.base()?.ignored();
        files.retain(|path| {
            secrets::may_hold_secrets(path) && Veiled::file(&self.project.root, path).is_some()
        });
        Ok(files)
    }

    /// The same runner for one of several jobs, which can be stopped alone and has its own warnings.
    pub fn branch(&self) -> Result<Self> {
        Ok(Self { control: self.control.branch()?, ..self.clone() })
    }

    /// The same runner with layers that are copies, in which nothing that happens on the host can show.
    pub fn in_copies(&self) -> Self {
        let mut choice = locked(&self.choice).clone();
        choice.backend = Backend::Copy;
        Self { choice: Arc::new(Mutex::new(choice)), ..self.clone() }
    }

    /// The same runner with other grants.
    pub fn with_profile(&self, profile: Profile) -> Result<Self> {
        let grants = Self::resolve(&profile, &self.project)?;
        let secrets = [self.masker.granted(), &grants.secrets()].concat();
        Ok(Self { masker: Arc::new(Masker::new(secrets)), profile, grants, ..self.clone() })
    }

    /// A runner for the command that makes a change. From here on, this one knows that command's secrets too.
    pub fn split_off(&mut self, own: &OwnGrants) -> Result<Self> {
        let profile = match &own.profile {
            Some(name) => Profile::load(name, &self.project.host.cwd)?
                .with(self.project.config.fence.clone())
                .with(self.options.grants()),
            None => self.profile.clone(),
        };
        let more =
            Profile { env: own.env.clone(), allow_hosts: own.allow_hosts.clone(), ..Profile::default() };
        let (mut maker, root) = (self.with_profile(profile.with(more))?, &self.project.root);
        let files = own.secret_files.iter().filter_map(|path| Veiled::file(root, path));
        let config = Repository::around(root.path()).and_then(|repository| git_config(&repository.common));
        let values = files.chain(config).flat_map(|veiled| veiled.secrets).map(String::into_bytes);
        maker.masker = Arc::new(Masker::new(maker.masker.granted().iter().cloned().chain(values).collect()));
        maker.veiled = own.secret_files.clone();
        maker.veiled.retain(|path| !maker.grants.read.contains(&root.path().join(path.as_path())));
        self.masker = maker.masker.clone();
        Ok(maker)
    }

    /// Says which API keys enter its fence after all.
    pub fn key_notices(&self) -> Vec<String> {
        let mut notices =
            self.profile.keys_inside(&self.grants, &self.project.host, self.project.root.path());
        if self.grants.network == Network::Host || locked(&self.choice).tier != Tier::Namespaces {
            let names = self.grants.relays.iter().flat_map(KeyRelay::variables);
            notices.extend(
                names.map(|name| format!("{name} enters the fence, which has no network of its own")),
            );
        }
        notices
    }

    /// Says what its commands do not see.
    pub fn veil_notice(&self) -> Option<String> {
        let first = self.veiled.first()?;
        Some(format!(
            "the agent sees {} without the secret values; `--read {}` shows them",
            text::some(&self.veiled),
            text::quote(&first.to_string())
        ))
    }

    /// The warnings so far, without secrets.
    pub fn warnings(&self) -> Vec<String> {
        self.control.warnings().iter().map(|warning| self.masker.text(warning)).collect()
    }

    /// The source with its rules, not yet walked.
    pub fn glance(&self) -> Base {
        Base::of(&self.project)
    }

    pub fn base(&self) -> Result<Base> {
        self.glance().walk()
    }

    /// Names all that bears on a command's result, apart from the command itself and the files that it sees.
    pub fn circumstances(&self) -> Digest {
        let (Self { grants, options, .. }, config) = (self, &self.project.config);
        let mut hasher = Hasher::default();
        hasher.field(env!("CARGO_PKG_VERSION")).field(grants.digest().0).value(&self.hidden());
        hasher
            .value(&(
                &config.setup,
                &config.ignore,
                &config.warm,
                options.clean,
                options.timeout,
                &options.via,
            ))
            .finish()
    }

    /// The paths of the project that no command or edit may see.
    pub fn hidden(&self) -> Vec<RelPath> {
        let root = &self.project.root;
        let hidden = self.grants.hide.iter().filter_map(|path| RelPath::within(root.path(), path));
        let exists = |path: &RelPath| !path.is_root() && root.stat(path).is_ok_and(|stat| stat.is_some());
        hidden.chain(self.concealed.iter().cloned()).filter(exists).collect()
    }

    /// The flag wins over a command's own limit, and that over the profile's.
    fn time_limit(&self, own: Option<Span>) -> Option<Duration> {
        let own = self.options.timeout.or(own).or(self.grants.limits.time).and_then(Span::limit);
        own.into_iter()
            .chain(self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())))
            .min()
    }

    pub fn job(&self, program: Program, own_limit: Option<Span>) -> Job {
        Job { time: self.time_limit(own_limit), ..Job::new(program) }
    }
}
