//! A task's authority. It narrows the fence, and never widens it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fence::{AllowList, Network};
use crate::project::profile::Profile;
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::tree::Globs;

/// All that the fence grants, none of it, or only what a list names.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a list of strings")]
pub(super) enum Grant {
    Whole(bool),
    Only(Vec<String>),
}

impl Grant {
    pub fn is_none(&self) -> bool {
        self.list().is_some_and(<[_]>::is_empty)
    }

    /// `None` where nothing is narrowed.
    pub fn list(&self) -> Option<&[String]> {
        match self {
            Self::Whole(true) => None,
            Self::Whole(false) => Some(&[]),
            Self::Only(list) => Some(list),
        }
    }

    pub fn globs(&self) -> Result<Option<Globs>> {
        self.list().map(Globs::new).transpose()
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Authority {
    /// The project's files that the fixer sees.
    pub read: Grant,
    /// The project's files that a change may touch.
    pub write: Grant,
    /// Whether commands may run at all.
    pub exec: bool,
    /// The allowed hosts that stay allowed.
    pub network: Grant,
    /// The granted variables that still pass.
    pub secrets: Grant,
    /// Whether write grants and forwarded ports still reach the host.
    pub deploy: bool,
}

impl Default for Authority {
    fn default() -> Self {
        let whole = || Grant::Whole(true);
        Self { read: whole(), write: whole(), exec: true, network: whole(), secrets: whole(), deploy: true }
    }
}

impl Authority {
    pub fn validate(&self) -> Result<(), String> {
        self.read.globs().map_err(|error| format!("read: {error}"))?;
        self.write.globs().map_err(|error| format!("write: {error}"))?;
        AllowList::new(self.network.list().unwrap_or_default())
            .map(drop)
            .map_err(|error| format!("network: {error}"))
    }

    pub fn narrow(&self, runner: &Runner) -> Result<Runner> {
        let mut profile = runner.profile.clone();
        let mut config = runner.project.config.clone();
        if let Some(hosts) = self.network.list() {
            if profile.network.replace(Network::None) == Some(Network::Host) {
                profile.allow_hosts = hosts.to_vec();
            }
            let steps = config
                .prepare
                .iter_mut()
                .map(|step| &mut step.allow_hosts)
                .chain(config.setup.iter_mut().map(|step| &mut step.allow_hosts));
            steps
                .chain([&mut profile.allow_hosts])
                .for_each(|allowed| allowed.retain(|host| hosts.contains(host)));
            profile.forward_ports.clear();
        }
        if let Some(names) = self.secrets.list() {
            let ordinary = Profile::load("default", runner.project.root.path())?.env;
            profile.env.retain(|entry| {
                ordinary.contains(entry) || names.iter().any(|name| entry.split('=').next() == Some(name))
            });
        }
        if !self.deploy {
            (profile.write, profile.forward_ports) = (Vec::new(), Vec::new());
        }
        let mut narrowed = runner.with_profile(profile)?;
        narrowed.project.config = config;
        Ok(narrowed)
    }

    /// Takes the source that may not be read out of the fixer's view.
    pub fn conceal(&self, fixer: &mut Runner) -> Result<()> {
        if let Some(readable) = self.read.globs()? {
            let base = fixer.base()?;
            fixer.concealed.extend(base.files().into_iter().filter(|path| !readable.matches(path)));
            fixer.concealed.push(crate::tree::RelPath::ROOT.join(".git"));
        }
        Ok(())
    }
}
