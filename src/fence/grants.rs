//! What one fence shows and allows, with every path and variable filled in. Plain data.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::witness::Witness;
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
    pub cache: Vec<PathBuf>,
    pub hide: Vec<PathBuf>,
    pub env: BTreeMap<OsString, OsString>,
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
