//! How a green is to land, as the flags ask for it. A doc comment on the type would become each verb's help.

use crate::commit::{Arrival, Provenance, Wish};
use crate::project::policy::Policy;
use crate::scratch::Runner;
use crate::support::error::{Error, Result};
use crate::support::text;
use crate::tree::Change;

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Landing {
    /// Also make a git commit of the change alone, with this message
    #[arg(short, long, value_name = "MESSAGE", allow_hyphen_values = true)]
    pub(super) message: Vec<String>,
    /// Leave the project's files alone, and put the change on a new git branch
    #[arg(long, value_name = "NAME")]
    pub(super) branch: Option<String>,
    /// The name of the scratch that lands.
    #[arg(skip)]
    pub(super) scratch: Option<String>,
    /// That scratch's own commits.
    #[arg(skip)]
    pub(super) commits: Vec<String>,
    /// Whether the change may be merged with other edits of its files.
    #[arg(skip)]
    pub(super) merges: bool,
    /// Whether it was named by its digest, so that nothing may alter it.
    #[arg(skip)]
    pub(super) exact: bool,
}

impl Landing {
    pub fn with_message(message: &[String]) -> Self {
        Self { message: message.to_vec(), ..Self::default() }
    }

    /// For a verb that lands only with `--commit`.
    pub fn when(self, commit: bool) -> Result<Option<Self>> {
        if !commit && self.ends_in_git() {
            return Err(Error::usage(
                "-m and --branch say how a green lands, and none is to land",
                "add --commit",
            ));
        }
        self.check().map(|()| commit.then_some(self))
    }

    pub fn check(&self) -> Result<()> {
        if !self.message.is_empty() && self.message.iter().all(|paragraph| paragraph.trim().is_empty()) {
            return Err(Error::usage("the message of -m is empty", "say what the change does"));
        }
        Ok(())
    }

    pub(super) fn ends_in_git(&self) -> bool {
        !self.message.is_empty() || self.branch.is_some()
    }

    pub(super) fn arrival(&self, runner: &Runner, change: &Change, policy: &Policy) -> Arrival {
        let message = match self.message[..] {
            [] => self.branch.as_ref().map(|_| format!("Change {}", text::some(change.paths()))),
            _ => Some(self.message.join("\n\n")),
        };
        let provenance = Provenance {
            scratch: self.scratch.clone(),
            terms: policy.terms.clone(),
            options: runner.options.without_secrets(&runner.masker),
            git: None,
        };
        let wish = Wish { provenance, merges: self.merges, message, commits: self.commits.clone() };
        Arrival { change: change.clone(), wish, ticket: None }
    }
}
