//! Where a change is to land.

use serde::Serialize;

use super::checkout::base_of;
use super::host::HostGit;
use crate::scratch::{Base, Runner};
use crate::support::error::Result;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) enum Target {
    /// The project's files, and for a git commit the branch that is checked out.
    Checkout,
    /// A branch that is not checked out. If it does not exist, it is made at `start`.
    Branch { name: String, start: Option<String> },
}

impl Target {
    pub fn branch(&self) -> Option<&str> {
        match self {
            Self::Checkout => None,
            Self::Branch { name, .. } => Some(name),
        }
    }

    /// The commit that a new one would lie on.
    pub fn tip(&self, git: &HostGit<'_>) -> Result<Option<String>> {
        match self {
            Self::Checkout => git.resolve("HEAD"),
            Self::Branch { name, start } => Ok(git.tip(name)?.or(start.clone())),
        }
    }

    /// What it holds, where the project is `today`.
    pub fn base(&self, runner: &Runner, today: Base) -> Result<Base> {
        match self {
            Self::Checkout => Ok(today),
            Self::Branch { .. } => {
                base_of(runner, self.tip(&HostGit::open(&runner.project)?)?.as_deref(), &today)
            }
        }
    }
}
