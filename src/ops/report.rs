//! The one account of an attempt, which text, JSON and JUnit all render.

use schemars::JsonSchema;
use serde::Serialize;

use super::attempt::{Attempt, Outcome};
use crate::commit::Landed;
use crate::fence::Isolation;
use crate::oracle::{CheckRun, Colour, ExitRun, Finding, GuardReport, Proof, Summary, Verdict};
use crate::proposal::{EditResult, EditStatus};
use crate::scratch::Runner;
use crate::support::error::{Error, Result};
use crate::tree::Change;

/// The version of every JSON output. Fields are only ever added.
pub(crate) const SCHEMA: u32 = 1;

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
    /// Whether checks ran, they and the exits all passed, and nothing keeps the change from landing.
    pub(crate) passed: bool,
    pub(crate) committed: bool,
    pub(crate) landing: Option<Landed>,
    /// The name under which the change is kept.
    pub(crate) scratch: Option<String>,
    pub(crate) change: Option<ChangeReport>,
    /// The proposal's command, a `[[prepare]]` or a `[[setup]]`, if it failed.
    pub(crate) steps: Vec<CheckRun>,
    pub(crate) checks: Vec<CheckRun>,
    pub(crate) exits: Vec<ExitRun>,
    /// What the guard found, unless it is off.
    pub(crate) guard: Option<GuardReport>,
    /// Present where a change touches source, and its runner names its tests.
    pub(crate) evidence: Option<Proof>,
    pub(crate) isolation: Option<Isolation>,
    pub(crate) warnings: Vec<String>,
    /// Also says why a change is red where no check does.
    pub(crate) error: Option<Error>,
    #[serde(flatten)]
    pub(crate) edits: Option<Edits>,
    /// What its receipt is made from.
    #[serde(skip)]
    pub(super) judged: (Change, Summary),
}

impl Report {
    fn new(attempt: Attempt) -> Self {
        let (outcome, passed) = (attempt.outcome(), attempt.passed());
        let Attempt { change, edits, verdict, landed, scratch, error, .. } = attempt;
        let fault = (verdict.colour() == Colour::Fault).then(|| verdict.fault());
        let (isolation, judged) =
            (verdict.isolation().cloned(), (change.clone().unwrap_or_default(), verdict.summary()));
        let Verdict { steps, checks, exits, objection, guard, proof, .. } = verdict;
        Self {
            schema: SCHEMA,
            verdict: outcome,
            passed,
            committed: landed.is_some(),
            landing: landed,
            scratch,
            change: change.as_ref().map(ChangeReport::of),
            steps,
            checks,
            exits,
            guard,
            evidence: proof,
            isolation,
            judged,
            warnings: Vec::new(),
            error: error.or(fault).or(objection),
            edits: edits.map(|results| {
                let applied = results.iter().filter(|result| result.status == EditStatus::Applied).count();
                Edits { applied, failed: results.len() - applied, ok: applied == results.len(), results }
            }),
        }
    }

    /// Runs `work`, and reports its attempt with the runner's warnings and without its secrets.
    pub(crate) fn of(runner: &Runner, work: impl FnOnce() -> Result<Attempt>) -> Self {
        let mut report = work().map_or_else(Self::from, Self::new);
        report.warnings = runner.warnings();
        report.error.iter_mut().for_each(|error| error.message = runner.masker.text(&error.message));
        report
    }

    /// The same verdict, once its scratch has landed without a further run.
    pub(crate) fn landed(self, later: &Self) -> Self {
        Self {
            steps: self.steps,
            checks: self.checks,
            exits: self.exits,
            warnings: self.warnings,
            edits: self.edits,
            ..later.clone()
        }
    }

    /// The findings that wait for a yes.
    pub(crate) fn holds(&self) -> impl Iterator<Item = &Finding> {
        self.guard.iter().flat_map(GuardReport::holds)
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
        Self::new(Attempt::default().failed(error))
    }
}
