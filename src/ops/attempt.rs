//! What became of one change, as a value that each operation returns. Plain data.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fence::Isolation;
use crate::oracle::{Colour, GreenRecord, Verdict};
use crate::proposal::EditResult;
use crate::support::error::{Error, ErrorKind};
use crate::tree::Change;

/// The verdict of an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// Every check and exit passed.
    Green,
    /// A check or an exit failed, or an edit did not apply.
    Red,
    /// The change is empty. The checks still ran.
    Unchanged,
    /// The edits were made, and no check was asked for.
    Unverified,
    /// The usage, config or input is wrong.
    Refused,
    /// The change could not be judged or landed.
    Fault,
    /// The project changed under the change.
    Conflict,
}

/// Where a change went when it landed.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Landed {
    /// What `sandbox undo` takes.
    pub id: String,
    /// The git commit that `-m` or `--branch` made.
    pub commit: Option<String>,
    /// The branch that `--branch` made. The project's files were then left alone.
    pub branch: Option<String>,
}

#[derive(Default)]
pub(crate) struct Attempt {
    /// `None` where none was sealed, or none was asked for.
    pub change: Option<Change>,
    /// Present where the proposal was edits.
    pub edits: Option<Vec<EditResult>>,
    pub verdict: Verdict,
    pub green: Option<GreenRecord>,
    /// What was enforced, where an earlier green still held and so no check ran.
    pub held: Option<Isolation>,
    pub committed: bool,
    pub landed: Option<Landed>,
    /// The name under which the change is kept.
    pub scratch: Option<String>,
    /// What ended it early. The fields above say how far it got.
    pub error: Option<Error>,
}

impl Attempt {
    pub fn of(change: Change) -> Self {
        Self { change: Some(change), ..Self::default() }
    }

    pub fn failed(self, error: Error) -> Self {
        Self { error: Some(error), green: None, ..self }
    }

    pub fn passed(&self) -> bool {
        self.error.is_none() && (self.held.is_some() || self.verdict.colour() == Colour::Green)
    }

    pub fn outcome(&self) -> Outcome {
        match (self.error.as_ref().map(|error| error.kind), self.verdict.colour()) {
            (Some(ErrorKind::Refused), _) => Outcome::Refused,
            (Some(ErrorKind::Conflict), _) => Outcome::Conflict,
            (Some(ErrorKind::Fault | ErrorKind::Stopped), _) | (_, Colour::Fault) => Outcome::Fault,
            (_, Colour::Unjudged) if self.held.is_none() => Outcome::Unverified,
            _ if self.change.as_ref().is_some_and(Change::is_empty) => Outcome::Unchanged,
            (_, Colour::Red) if self.held.is_none() => Outcome::Red,
            _ => Outcome::Green,
        }
    }
}
