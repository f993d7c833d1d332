//! The one error type: a kind that picks the exit code, a stable code, the cause and the next step.

use std::fmt::{self, Display};
use std::io;

use schemars::JsonSchema;
use serde::Serialize;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

pub use super::error_code::{ErrorCode, ErrorKind};

/// A failure, with its cause and the next step.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Error {
    /// The broad class of the failure.
    #[serde(skip)]
    pub kind: ErrorKind,
    /// A stable name for programs, such as `proposal_not_found`.
    #[schemars(with = "String")]
    pub code: ErrorCode,
    /// The cause.
    pub message: String,
    /// The next step.
    pub hint: String,
}

impl Error {
    pub(crate) fn new(code: ErrorCode, message: impl Display, hint: impl Display) -> Self {
        Self { kind: code.kind(), code, message: message.to_string(), hint: hint.to_string() }
    }

    pub(crate) fn usage(message: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorCode::Usage, message, hint)
    }

    pub(crate) fn stopped() -> Self {
        Self::new(ErrorCode::Interrupted, "interrupted", "run the command again")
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
            Error::new(ErrorCode::Io, format_args!("cannot {action}: {error}"), hint)
        })
    }
}
