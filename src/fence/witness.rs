//! What the fence kept from the commands that failed. Plain data, which never grants anything.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Serialize;

use crate::support::parallel::locked;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub(crate) struct Denials {
    /// Paths that the host has and the fence does not show.
    pub hidden: BTreeSet<PathBuf>,
    /// Paths that the profile's `hide` list covers.
    pub credentials: BTreeSet<PathBuf>,
    /// Folders that you may write to and the command may not.
    pub read_only: BTreeSet<PathBuf>,
    /// What was asked of the proxy and refused, as `HOST:PORT`.
    pub hosts: BTreeSet<String>,
    /// Ports of the host's loopback on which a server listens.
    pub ports: BTreeSet<u16>,
    /// Whether a command tried to reach the network without the proxy.
    pub network: bool,
}

/// Gathers denials. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Witness(Arc<Mutex<Denials>>);

impl Witness {
    pub fn denials(&self) -> Denials {
        locked(&self.0).clone()
    }

    pub(super) fn note(&self, add: impl FnOnce(&mut Denials)) {
        add(&mut locked(&self.0));
    }
}

/// Grants are hashed by this form, which must not change while the commands run.
impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Witness")
    }
}
