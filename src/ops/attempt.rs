//! What became of one change, as a value that each operation returns. Plain data.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::steady::Judged;
use crate::commit::Landed;
use crate::oracle::{Colour, Verdict};
use crate::proposal::EditResult;
use crate::scratch::Base;
use crate::support::error::{Error, ErrorKind};
use crate::tree::Change;

/// The verdict of an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// Every check and exit passed.
    Green,
    /// They passed, and a finding waits for the user's yes.
    Held,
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

#[derive(Default)]
pub(crate) struct Attempt {
    /// `None` where none was sealed, or none was asked for.
    pub change: Option<Change>,
    /// Present where the proposal was edits.
    pub edits: Option<Vec<EditResult>>,
    pub verdict: Verdict,

    /// What a landing judged it on last.
    pub base: Option<Base>,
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

    pub fn judged(Judged { change, verdict }: Judged) -> Self {
        Self { verdict, ..Self::of(change) }
    }

    pub fn failed(self, error: Error) -> Self {
        Self { error: Some(error), ..self }
    }

    /// After a landing: whether the change has landed, or the target held all of it already.
    pub fn is_in_target(&self) -> bool {
        self.landed.is_some() || self.passed() && self.change.as_ref().is_some_and(Change::is_empty)
    }

    pub fn passed(&self) -> bool {
        self.error.is_none() && self.verdict.colour() == Colour::Green
    }

    pub fn outcome(&self) -> Outcome {
        match (self.error.as_ref().map(|error| error.kind), self.verdict.colour()) {
            (Some(ErrorKind::Refused), _) => Outcome::Refused,
            (Some(ErrorKind::Conflict), _) => Outcome::Conflict,
            (Some(ErrorKind::Fault | ErrorKind::Stopped), _) | (_, Colour::Fault) => Outcome::Fault,
            (_, Colour::Unjudged) => Outcome::Unverified,
            _ if self.change.as_ref().is_some_and(Change::is_empty) => Outcome::Unchanged,
            (_, Colour::Held) => Outcome::Held,
            (_, Colour::Red) => Outcome::Red,
            _ => Outcome::Green,
        }
    }
}
