//! What the guard has to say about a change. Pure.

use schemars::JsonSchema;
use serde::Serialize;

use crate::project::config::GuardMode;
use crate::support::text;
use crate::tree::RelPath;

/// What the guard found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct GuardReport {
    pub mode: GuardMode,
    /// Under `enforce`, any of these makes the change red.
    pub findings: Vec<GuardFinding>,
    /// What the guard could not see.
    pub notes: Vec<String>,
    /// Whether the base's tests were run on the change's source.
    pub ran_old_tests: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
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
    /// Source has begun to ask whether it is under test.
    NoticesTests,
    ConfigChanged,
    /// The change writes an ignored file, which the checks might trust as a build output.
    IgnoredFile,
    /// A test file is past the size that is compared.
    TooLarge,
}

/// One way in which a change weakens what judges it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct GuardFinding {
    pub kind: FindingKind,
    pub file: Option<String>,
    /// In the base's version of the file for what was lost, and in the change's for what was added.
    pub line: Option<usize>,
    pub test: Option<String>,
    /// What happened, with the test and the file.
    pub message: String,
    /// The flag that accepts it.
    pub flag: String,
}

impl GuardFinding {
    /// A finding that is accepted by allowing the edits to these files.
    pub fn new<'a>(kind: FindingKind, files: impl IntoIterator<Item = &'a RelPath>, message: String) -> Self {
        let files: Vec<_> = files.into_iter().map(RelPath::to_string).collect();
        let flags: Vec<_> = files.iter().map(|file| format!("--allow-edit {}", text::quote(file))).collect();
        let flag =
            if (1..=10).contains(&flags.len()) { flags.join(" ") } else { "--allow-test-edits".into() };
        let message = text::visible(&message).replace('\n', "\\n");
        Self {
            kind,
            file: files.into_iter().next(),
            line: None,
            test: None,
            message,
            flag: text::visible(&flag),
        }
    }

    pub fn of_test(self, test: &str) -> Self {
        Self { test: (!test.is_empty()).then(|| test.into()), ..self }
    }
}
