//! What one fence shows and allows, with every path and variable filled in. Plain data.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::proxy::KeyRelay;
use super::witness::Witness;
use crate::support::digest::{Digest, Hasher};
use crate::support::units::{Size, Span};

/// Which network a command sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Network {
    /// A private loopback and nothing else.
    #[default]
    None,
    /// The host's own network.
    Host,
}

/// Bounds on one command. Zero is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limits {
    pub time: Option<Span>,
    pub memory: Option<Size>,
    pub processes: Option<u64>,
    pub file_size: Option<Size>,
    pub output: Option<Size>,
    pub scratch: Option<Size>,
}

impl Limits {
    /// These limits, and `other`'s where these are silent.
    pub fn or(self, other: Self) -> Self {
        Self {
            time: self.time.or(other.time),
            memory: self.memory.or(other.memory),
            processes: self.processes.or(other.processes),
            file_size: self.file_size.or(other.file_size),
            output: self.output.or(other.output),
            scratch: self.scratch.or(other.scratch),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub logins: Vec<PathBuf>,
    pub cache: Vec<PathBuf>,
    pub hide: Vec<PathBuf>,
    pub env: BTreeMap<OsString, OsString>,
    /// They take keys out of `env`, where the command has a network of its own.
    pub relays: Vec<KeyRelay>,
    pub network: Network,
    pub allow_hosts: Vec<String>,
    pub forward_ports: Vec<u16>,
    pub limits: Limits,
    /// Files of the host, each with the text that a command finds in its place.
    pub copies: BTreeMap<PathBuf, String>,
    pub drop_root: bool,
    /// Hears what a failed command was denied. That slows each of its look-ups down.
    pub witness: Option<Witness>,
}

impl Grants {
    /// Names the variables and the tools' settings that a command gets, but for those which differ from one terminal to
    /// the next.
    pub fn settings_digest(&self) -> Digest {
        const COSMETIC: [&str; 5] = ["TERM", "COLORTERM", "NO_COLOR", "SHELL", "CARGO_TERM_COLOR"];
        let mut hasher = Hasher::default();
        for (name, value) in self.env.iter().filter(|(name, _)| !COSMETIC.iter().any(|other| name == other)) {
            hasher.field(name.as_encoded_bytes()).field(value.as_encoded_bytes());
        }
        for (path, text) in &self.copies {
            hasher.field(path.as_os_str().as_encoded_bytes()).field(text);
        }
        hasher.finish()
    }

    /// Names all of them.
    pub fn digest(&self) -> Digest {
        let Self {
            read,
            write,
            logins,
            cache,
            hide,
            env: _,
            relays: _,
            network,
            allow_hosts,
            forward_ports,
            limits,
            copies: _,
            drop_root,
            witness,
        } = self;
        let paths = [read, write, logins, cache, hide]
            .map(|paths| Vec::from_iter(paths.iter().map(|path| path.as_os_str())));
        let rest = (paths, network, allow_hosts, forward_ports, limits, drop_root, witness.is_some());
        Hasher::default().field(self.settings_digest().0).value(&rest).finish()
    }
}
