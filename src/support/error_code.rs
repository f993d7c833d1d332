//! Every error's stable name, and the kind that it is of. Plain data.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// Why work ended without a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The usage, config or input is wrong, and nothing was tried.
    Refused,
    /// The change could not be judged or landed.
    Fault,
    /// The project changed under the work.
    Conflict,
    /// The caller asked to stop.
    Stopped,
}

impl ErrorKind {
    /// Its word in a loop's ledger and journal.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Fault => "fault",
            Self::Conflict => "conflict",
            Self::Stopped => "stopped",
        }
    }
}

/// A stable name for programs. It prints, and compares with a string, as in JSON: `proposal_not_found`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each name says what it means, and the error's message says the rest")]
pub enum ErrorCode {
    AgentNotFound,
    BadBranch,
    BadCommits,
    BadConfig,
    BadGlob,
    BadGrant,
    BadHost,
    BadJob,
    BadJournal,
    BadLedger,
    BadProposal,
    BadRecord,
    BadRevision,
    BadScratchName,
    BadStateDir,
    BadTask,
    Cancelled,
    CheckpointNotFound,
    CommitNotAllowed,
    ConfigExists,
    Conflict,
    DamagedState,
    DigestMismatch,
    Drift,
    EditFailed,
    FenceFailed,
    FenceLost,
    Flaky,
    Git,
    GitBusy,
    GitIdentity,
    GitOverlap,
    GitSubmodule,
    InsideAgent,
    Interrupted,
    Io,
    JobsNotFound,
    JournalBusy,
    Limit,
    Mcp,
    MergeConflict,
    NewerFormat,
    NoCheck,
    NoGit,
    NoIsolation,
    NoLandlock,
    NoNamespaces,
    NoOverlay,
    NoTmux,
    NoUsage,
    NotJudged,
    NothingToUndo,
    OtherBranch,
    PortTaken,
    ProjectNotFound,
    PromptNotFound,
    ProposalNotFound,
    Protected,
    NoProof,
    RecoveryConflict,
    RedAfterUndo,
    RedBeside,
    ScratchNotFound,
    SecretInChange,
    SourceRewritten,
    TaskNotFound,

    TierTooLow,
    UnknownProfile,
    Unresolved,
    Usage,
    WrongBase,
}

impl ErrorCode {
    pub(crate) fn kind(self) -> ErrorKind {
        match self {
            Self::Interrupted => ErrorKind::Stopped,
            Self::Conflict
            | Self::Drift
            | Self::MergeConflict
            | Self::RecoveryConflict
            | Self::Unresolved => ErrorKind::Conflict,
            Self::Cancelled
            | Self::DamagedState
            | Self::FenceFailed
            | Self::FenceLost
            | Self::Git
            | Self::Io
            | Self::Mcp
            | Self::NoLandlock
            | Self::NoNamespaces
            | Self::NoOverlay
            | Self::NotJudged => ErrorKind::Fault,
            _ => ErrorKind::Refused,
        }
    }
}

impl Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl PartialEq<&str> for ErrorCode {
    fn eq(&self, name: &&str) -> bool {
        crate::support::text::word(self) == *name
    }
}
