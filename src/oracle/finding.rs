//! What only a person can say yes to, and which of it still waits for that. Pure.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::project::config::GuardMode;
use crate::support::digest::{Digest, Hasher};
use crate::support::text;
use crate::tree::{Change, RelPath};

/// What the guard found.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct GuardReport {
    pub mode: GuardMode,
    pub findings: Vec<Finding>,
    /// What the guard could not see.
    pub notes: Vec<String>,
    /// Whether the base's tests were run on the change's source.
    pub ran_old_tests: bool,
}

impl GuardReport {
    pub fn new(mode: GuardMode) -> Self {
        Self { mode, findings: Vec::new(), notes: Vec::new(), ran_old_tests: false }
    }

    /// The findings that wait for a yes.
    pub fn holds(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.status == Status::Held)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FindingKind {
    /// A test is gone or skipped, or fewer tests ran.
    TestRemoved,
    /// An assertion is gone, or says something else.
    AssertionChanged,
    /// A test, a fixture or a snapshot has lost a value.
    ValueChanged,
    /// A test or its command has gained a way not to fail.
    WayOut,
    /// A runner or a build is told to judge less.
    SettingsChanged,
    /// The base's tests fail on the change's source.
    OldTestsFail,
    /// The runner reports failures, and the check exits as if it had passed.
    FailureHidden,
    /// Source has begun to ask whether it is under test, or to meddle with the tests.
    NoticesTests,
    ConfigChanged,
    /// The change writes an ignored file, which the checks might trust as a build output.
    IgnoredFile,

    /// The change takes back some of the user's uncommitted work.
    TakesBackWork,
    /// The change writes a file that runs outside the fence by itself.
    RunsOnHost,
    /// The git commit passes only beside uncommitted work.
    CommitFailsAlone,
}

impl FindingKind {
    /// Whether it is about what judges the change, so that the guard's mode decides what follows from it.
    pub fn is_about_tests(self) -> bool {
        !matches!(self, Self::TakesBackWork | Self::RunsOnHost | Self::CommitFailsAlone)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    /// It keeps the change from landing until the user says yes.
    Held,
    Accepted,
    /// It is only told of.
    Reported,
}

/// One cause for a person to look at a change.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Finding {
    pub kind: FindingKind,
    pub status: Status,
    /// The first of `files`.
    pub file: Option<String>,
    #[schemars(with = "Vec<String>")]
    pub files: Vec<RelPath>,
    /// In the base's version of the file for what was lost, and in the change's for what was added.
    pub line: Option<usize>,
    pub test: Option<String>,
    /// What happened, with the test and the file. It is the same from one run to the next.
    pub message: String,
    /// The log of the run that showed it.
    pub log: Option<String>,
    /// The flag that says yes to it beforehand.
    pub flag: String,
    /// What a yes is bound to: the finding, and what its files then held.
    #[schemars(with = "Option<String>")]
    pub id: Option<Digest>,
}

impl Finding {
    /// A finding that is accepted by allowing the edits to these files.
    pub fn new<'a>(kind: FindingKind, files: impl IntoIterator<Item = &'a RelPath>, message: String) -> Self {
        let files = Vec::from_iter(files.into_iter().cloned());
        let flags: Vec<_> =
            files.iter().map(|file| format!("--allow-edit {}", text::quote(&file.to_string()))).collect();
        let flag = match flags.len() {
            1..=10 => flags.join(" "),
            _ if kind.is_about_tests() => "--allow-test-edits".into(),
            _ => "--allow-edit '*'".into(),
        };
        Self {
            kind,
            status: Status::Reported,
            file: files.first().map(RelPath::to_string),
            files,
            line: None,
            test: None,
            message: text::visible(&message).replace('\n', "\\n"),
            log: None,
            flag: text::visible(&flag),
            id: None,
        }
    }

    pub fn of_test(self, test: &str) -> Self {
        Self { test: (!test.is_empty()).then(|| test.into()), ..self }
    }

    /// Names it together with the bytes that it is about: those of its files, or without any the whole change.
    pub fn id_in(&self, change: &Change) -> Digest {
        let about = change.only(|path| self.files.is_empty() || self.files.contains(path));
        let bytes = Vec::from_iter(about.files().iter().map(|(path, delta)| (path, delta.after())));
        Hasher::default().value(&(self.kind, &self.message, bytes)).finish()
    }
}
