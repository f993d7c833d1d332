//! The one account of an attempt, which text, JSON and JUnit all render.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fence::Isolation;
use crate::oracle::{CheckRun, Colour, ExitRun, Verdict};
use crate::proposal::{EditResult, Status};
use crate::scratch::Runner;
use crate::support::error::{Error, ErrorKind, Result};
use crate::tree::Change;

/// The version of every JSON output. Fields are only ever added.
pub(crate) const SCHEMA: u32 = 1;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FileKind {
    Created,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct FileReport {
    /// A name that is not UTF-8 is quoted as git quotes it.
    pub path: String,
    pub kind: FileKind,
    /// Of the new bytes.
    pub sha256: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct ChangeReport {
    pub digest: String,
    pub files: Vec<FileReport>,
}

impl ChangeReport {
    pub fn of(change: &Change) -> Self {
        let files = change.files().iter().map(|(path, delta)| FileReport {
            path: path.clone().into(),
            kind: match (delta.old, delta.new) {
                (None, _) => FileKind::Created,
                (_, None) => FileKind::Deleted,
                _ => FileKind::Modified,
            },
            sha256: delta.new.map(|blob| blob.sha256.to_string()),
        });
        Self { digest: change.digest().to_string(), files: files.collect() }
    }
}

/// Present where the proposal was edits.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Edits {
    /// How many edits matched. Unless `ok`, none was made.
    pub applied: usize,
    pub failed: usize,
    pub ok: bool,
    pub results: Vec<EditResult>,
}

/// What became of a proposal. It serializes to the object that `sandbox apply --json` prints.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Report {
    schema: u32,
    pub(crate) verdict: Outcome,
    /// Whether checks ran, and they and the exits all passed.
    pub(crate) passed: bool,
    pub(crate) committed: bool,
    /// The name under which the change is kept.
    pub(crate) scratch: Option<String>,
    pub(crate) change: Option<ChangeReport>,
    /// The proposal's command, a `[[prepare]]` or a `[[setup]]`, if it failed.
    pub(crate) steps: Vec<CheckRun>,
    pub(crate) checks: Vec<CheckRun>,
    pub(crate) exits: Vec<ExitRun>,
    pub(crate) isolation: Option<Isolation>,
    pub(crate) warnings: Vec<String>,
    /// Also says why a change is red where no check does.
    pub(crate) error: Option<Error>,
    #[serde(flatten)]
    pub(crate) edits: Option<Edits>,
}

impl Report {
    pub(crate) fn new() -> Self {
        Self {
            schema: SCHEMA,
            verdict: Outcome::Unverified,
            passed: false,
            committed: false,
            scratch: None,
            change: None,
            steps: Vec::new(),
            checks: Vec::new(),
            exits: Vec::new(),
            isolation: None,
            warnings: Vec::new(),
            error: None,
            edits: None,
        }
    }

    /// Runs `work`, and reports as much as it got done.
    pub(crate) fn of(runner: &Runner, work: impl FnOnce(&mut Self) -> Result<()>) -> Self {
        let mut report = Self::new();
        if let Err(error) = work(&mut report) {
            report.failed(error);
        }
        report.warnings = runner.warnings();
        report.error.iter_mut().for_each(|error| error.message = runner.masker.text(&error.message));
        report
    }

    pub(crate) fn failed(&mut self, error: Error) {
        self.verdict = match error.kind {
            ErrorKind::Refused => Outcome::Refused,
            ErrorKind::Conflict => Outcome::Conflict,
            ErrorKind::Fault | ErrorKind::Stopped => Outcome::Fault,
        };
        (self.passed, self.error) = (false, Some(error));
    }

    pub(crate) fn edited(&mut self, results: Vec<EditResult>) {
        let applied = results.iter().filter(|result| result.status == Status::Applied).count();
        self.edits =
            Some(Edits { applied, failed: results.len() - applied, ok: applied == results.len(), results });
    }

    pub(crate) fn sealed(&mut self, change: &Change) {
        self.change = Some(ChangeReport::of(change));
    }

    pub(crate) fn judged(&mut self, verdict: &Verdict) {
        let empty = self.change.as_ref().is_some_and(|change| change.files.is_empty());
        self.verdict = match verdict.colour() {
            Colour::Fault => Outcome::Fault,
            Colour::Green | Colour::Red if empty => Outcome::Unchanged,
            Colour::Green => Outcome::Green,
            Colour::Red => Outcome::Red,
            Colour::Unjudged => Outcome::Unverified,
        };
        self.passed = verdict.colour() == Colour::Green;
        self.isolation = verdict.isolation().cloned();
        let Verdict { steps, checks, exits, objection } = verdict.clone();
        (self.steps, self.checks, self.exits, self.error) = (steps, checks, exits, objection);
        if self.verdict == Outcome::Fault {
            self.error = Some(verdict.fault());
        }
    }

    pub(crate) fn landed_on_earlier_green(&mut self, isolation: Isolation) {
        (self.verdict, self.passed, self.committed, self.isolation) =
            (Outcome::Green, true, true, Some(isolation));
    }

    /// The same verdict, once its scratch has landed.
    pub(crate) fn landed(self) -> Self {
        Self { committed: true, scratch: None, ..self }
    }

    /// The verdict.
    pub fn outcome(&self) -> Outcome {
        self.verdict
    }

    /// Whether checks ran, and they and the exits all passed.
    pub fn passed(&self) -> bool {
        self.passed
    }

    /// Whether the change is now in the project.
    pub fn committed(&self) -> bool {
        self.committed
    }

    /// The name under which the change is kept, if it did not land.
    pub fn scratch(&self) -> Option<&str> {
        self.scratch.as_deref()
    }

    /// The paths that the change touches.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.change.iter().flat_map(|change| &change.files).map(|file| file.path.as_str())
    }

    /// The name and the bounded output of each command that failed.
    pub fn gaps(&self) -> impl Iterator<Item = (&str, &str)> {
        self.steps.iter().chain(&self.checks).filter(|run| !run.is_green()).map(|run| (&*run.name, &*run.gap))
    }

    /// Why there is no green, where no check says so.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        let mut report = Self::new();
        report.failed(error);
        report
    }
}
