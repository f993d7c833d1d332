//! What the proxy has been asked for, and who follows that while a command runs. Plain data.

use std::collections::BTreeSet;
use std::fmt::Debug;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MOST_NOTED: usize = 50;

/// The hosts that commands have asked the proxy for, each as `HOST:PORT`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Hosts {
    pub reached: BTreeSet<String>,
    /// Those that have not been reached since.
    pub refused: BTreeSet<String>,
}

/// Follows the proxy while its command runs.
pub(crate) trait Doorkeeper: Debug + Send + Sync {
    /// The further hosts that are allowed at this moment.
    fn allowed(&self) -> Vec<String>;
    /// Hears of each host once, and again when its answer changes.
    fn note(&self, hosts: &Hosts);
}

impl Hosts {
    /// Takes in what was asked for later.
    pub fn add(&mut self, later: &Self) {
        self.refused.retain(|host| !later.reached.contains(host));
        for (own, more) in [(&mut self.reached, &later.reached), (&mut self.refused, &later.refused)] {
            own.extend(more.iter().take(MOST_NOTED.saturating_sub(own.len())).cloned());
        }
    }
}
