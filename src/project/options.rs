//! The flags that shape the fence. A kept scratch stores them, but for the permissions.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::fence::Network;
use crate::project::profile::Profile;
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::host::Host;
use crate::support::mask::Masker;
use crate::support::units::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BackendChoice {
    /// An overlay where one can serve, else a copy
    Auto,
    Overlay,
    Copy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LeastTier {
    Namespaces,
    Landlock,
    None,
}

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Fence")]
pub(crate) struct Options {
    /// default, strict, networked, an agent's profile, or a file
    #[arg(long, value_name = "NAME|FILE")]
    pub profile: Option<String>,
    /// Time limit for each command, such as 90s or 10m; 0 is none
    #[arg(long, value_name = "DUR")]
    pub timeout: Option<Span>,
    /// Hide ignored files, as in a fresh checkout
    #[arg(long)]
    pub clean: bool,
    /// Make a host path readable
    #[arg(long, value_name = "PATH")]
    pub read: Vec<String>,
    /// Let writes to a path outside the project reach the host
    #[arg(long, value_name = "PATH")]
    pub write: Vec<String>,
    /// Pass or set a variable
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// Which network commands see
    #[arg(long)]
    pub network: Option<Network>,
    /// Allow one host, through a proxy
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<String>,
    /// Make a port of the host's loopback reachable
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub forward_port: Vec<u16>,
    /// How the scratch is made
    #[arg(long)]
    pub backend: Option<BackendChoice>,
    /// Hand each command, as one argument, to another sandbox, in a copy
    #[arg(long, value_name = "WRAPPER")]
    pub via: Option<String>,
    /// Run without a fence where none can be had
    #[arg(long)]
    #[serde(skip)]
    pub allow_unsafe_host: bool,
    /// Refuse a lesser fence than this
    #[arg(long, value_name = "TIER")]
    #[serde(skip)]
    pub require_tier: Option<LeastTier>,
    /// Let sandbox.toml widen the fence this once
    #[arg(long)]
    #[serde(skip)]
    pub trust_config: bool,
}

impl Options {
    /// Makes the paths absolute, so that they mean the same from any folder.
    pub fn anchored(mut self, host: &Host) -> Result<Self> {
        for (flag, paths) in [("--read", &mut self.read), ("--write", &mut self.write)] {
            for path in paths {
                let below_home = path.strip_prefix("~/").zip(host.home()).map(|(rest, home)| home.join(rest));
                let full: PathBuf =
                    below_home.unwrap_or_else(|| host.cwd.join(&*path)).components().collect();
                if !full.exists() {
                    return Err(Error::new(
                        ErrorCode::BadGrant,
                        format_args!("{flag} {path}: not found"),
                        "name a path that exists",
                    ));
                }
                *path = full.to_string_lossy().into_owned();
            }
        }
        if let Some(name) = self
            .profile
            .as_mut()
            .filter(|name| !Profile::is_built_in(name) && host.cwd.join(Path::new(name)).exists())
        {
            *name = host.cwd.join(&*name).to_string_lossy().into_owned();
        }
        if self.via.as_deref().is_some_and(crate::project::config::runs_nothing) {
            return Err(Error::usage(
                "--via is empty",
                "name a wrapper, such as `docker run --rm -v \"$PWD:/w\" -w /w IMAGE sh -c`",
            ));
        }
        Ok(self)
    }

    /// Whether the choice of back end is left to us.
    pub fn picks_backend(&self) -> bool {
        matches!(self.backend, None | Some(BackendChoice::Auto))
    }

    /// Grants given as flags need no trust.
    pub fn grants(&self) -> Profile {
        Profile {
            read: self.read.clone(),
            write: self.write.clone(),
            env: self.env.clone(),
            network: self.network,
            allow_hosts: self.allow_host.clone(),
            forward_ports: self.forward_port.clone(),
            ..Profile::default()
        }
    }

    /// The form that may be stored: a secret's value is left to the environment.
    pub fn without_secrets(&self, masker: &Masker) -> Self {
        let safe = |entry: &String| match entry.split_once('=') {
            Some((name, value)) if masker.text(value) != value => name.to_owned(),
            _ => entry.clone(),
        };
        Self { env: self.env.iter().map(safe).collect(), ..self.clone() }
    }

    /// These flags on top of stored ones.
    pub fn over(self, mut stored: Self) -> Self {
        fn both<T: PartialEq>(mut first: Vec<T>, second: Vec<T>) -> Vec<T> {
            first.retain(|item| !second.contains(item));
            first.extend(second);
            first
        }
        // A path that has gone since must not keep the scratch from being judged.
        for paths in [&mut stored.read, &mut stored.write] {
            paths.retain(|path| Path::new(path).exists());
        }
        Self {
            profile: self.profile.or(stored.profile),
            timeout: self.timeout.or(stored.timeout),
            clean: self.clean || stored.clean,
            read: both(stored.read, self.read),
            write: both(stored.write, self.write),
            env: both(stored.env, self.env),
            network: self.network.or(stored.network),
            allow_host: both(stored.allow_host, self.allow_host),
            forward_port: both(stored.forward_port, self.forward_port),
            backend: self.backend.or(stored.backend),
            via: self.via.or(stored.via),
            ..self
        }
    }
}
