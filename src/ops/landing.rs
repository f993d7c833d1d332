//! How a green is to land, as the flags ask for it. A doc comment on the type would become each verb's help.

use super::line::{Line, describe};
use crate::commit::{Arrival, Committer, HostGit, Provenance, Request, Target};
use crate::project::Project;
use crate::project::policy::Policy;
use crate::scratch::Runner;
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::text;
use crate::tree::Change;

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Landing {
    /// Also make a git commit of the change alone, with this message
    #[arg(short, long, value_name = "MESSAGE", allow_hyphen_values = true)]
    pub message: Vec<String>,
    /// Commit the change to this git branch, which starts where the work began if it is new
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// Land in the current checkout, although the work began on another branch
    #[arg(long, conflicts_with = "branch")]
    pub here: bool,
}

impl Landing {
    pub fn with_message(message: &[String]) -> Self {
        Self { message: message.to_vec(), ..Self::default() }
    }

    /// For a verb that lands only with `--commit`.
    pub fn when(self, commit: bool) -> Result<Option<Self>> {
        if !commit && (self.ends_in_git() || self.here) {
            return Err(Error::usage(
                "-m, --branch and --here say how a green lands, and none is to land",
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

    pub fn ends_in_git(&self) -> bool {
        !self.message.is_empty() || self.branch.is_some()
    }

    /// Where work on this line goes. Only the user chooses another branch than its own.
    pub fn target(&self, project: &Project, line: &Line) -> Result<Target> {
        let (head, place) = (project.head(), line.place());
        let branch = |name: &String| Target::Branch { name: name.clone(), start: place.commit.clone() };
        let stop = |why: String| {
            let named = place.branch.as_deref().filter(|_| line.switched.is_some()).unwrap_or("NAME");
            let own = place.branch.as_ref().filter(|_| line.switched.is_none() && self.message.is_empty());
            let own = own
                .map(|name| format!("`-m MESSAGE` commits it to {name} and leaves your files alone, "))
                .unwrap_or_default();
            let hint = format!(
                "{own}`--branch {named}` commits it to that branch, and `--here` takes it to the current checkout"
            );
            Err(Error::new(ErrorCode::OtherBranch, why, hint))
        };
        match (&self.branch, &place.branch) {
            (Some(name), _) => Ok(branch(name)),
            _ if self.here => Ok(Target::Checkout),
            _ if line.switched.is_some() => {
                stop(format!("the work was done on {}, after a `git switch` in the scratch", describe(place)))
            }
            _ if line.is_checked_out(&head) => Ok(Target::Checkout),
            (_, Some(own)) if self.ends_in_git() && HostGit::open(project)?.tip(own)?.is_some() => {
                Ok(branch(own))
            }
            _ => {
                stop(format!("the work began on {}, and {} is checked out", describe(place), describe(&head)))
            }
        }
    }

    /// Refuses what could not land, however the work turns out.
    pub fn rehearse(&self, project: &Project, line: &Line) -> Result<()> {
        let target = self.target(project, line)?;
        if self.ends_in_git() {
            Committer::new(&HostGit::open(project)?, &target)?;
        }
        Ok(())
    }

    pub fn arrival(
        &self,
        runner: &Runner,
        change: &Change,
        policy: &Policy,
        scratch: Option<&str>,
    ) -> Arrival {
        let message = match self.message[..] {
            [] => self.branch.as_ref().map(|_| format!("Change {}", text::some(change.paths()))),
            _ => Some(self.message.join("\n\n")),
        };
        let provenance = Provenance {
            scratch: scratch.map(String::from),
            terms: policy.terms.clone(),
            options: runner.options.without_secrets(&runner.masker),
            ..Provenance::default()
        };
        Arrival {
            change: change.clone(),
            request: Request { provenance, message, ..Request::default() },
            ticket: None,
        }
    }
}
