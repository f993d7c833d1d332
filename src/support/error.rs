//! The one error type: a kind that picks the exit code, a stable code, the cause and the next step.

use std::fmt::{self, Display};
use std::io;

use schemars::JsonSchema;
use serde::Serialize;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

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

/// A failure, with its cause and the next step.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Error {
    /// The broad class of the failure.
    #[serde(skip)]
    pub kind: ErrorKind,
    /// A stable name for programs, such as `proposal_not_found`.
    pub code: &'static str,
    /// The cause.
    pub message: String,
    /// The next step.
    pub hint: String,
}

impl Error {
    fn new(kind: ErrorKind, code: &'static str, message: impl Display, hint: impl Display) -> Self {
        Self { kind, code, message: message.to_string(), hint: hint.to_string() }
    }

    pub(crate) fn refused(code: &'static str, message: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::Refused, code, message, hint)
    }

    pub(crate) fn usage(message: impl Display, hint: impl Display) -> Self {
        Self::refused("usage", message, hint)
    }

    pub(crate) fn fault(code: &'static str, message: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::Fault, code, message, hint)
    }

    pub(crate) fn conflict(code: &'static str, message: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, code, message, hint)
    }

    pub(crate) fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "interrupted", "interrupted", "run the command again")
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Turns a system error into a fault that says what was being done.
pub(crate) trait Context<T> {
    /// `action` completes the sentence "cannot …".
    fn context(self, action: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: impl Display) -> Result<T> {
        self.map_err(|error| {
            // A walk reports a limit or a stop request as one of our own errors, inside a system error.
            let error = match error.into().downcast::<Error>() {
                Ok(own) => return own,
                Err(error) => error,
            };
            let hint = match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    "free some disk space and try again"
                }
                io::ErrorKind::PermissionDenied => "check the owner and mode of that path",
                io::ErrorKind::ReadOnlyFilesystem => "use a writable file system",
                io::ErrorKind::InvalidData => "discard the damaged item, or use the release that wrote it",
                _ => "mend the cause and try again; `sandbox check` examines this host",
            };
            Error::fault("io", format_args!("cannot {action}: {error}"), hint)
        })
    }
}
