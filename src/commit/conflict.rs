//! The error for a change that no longer fits the project.

use crate::ErrorCode;
use crate::support::error::Error;
use crate::support::text;
use crate::tree::RelPath;

/// The project no longer holds what the change started from.
pub(crate) fn conflict<'p>(paths: impl IntoIterator<Item = &'p RelPath>) -> Error {
    let message = format!("conflict: {} changed in the project meanwhile", text::some(paths));
    let hint = "nothing was written; `sandbox rebase` merges the scratch onto today's files, and where the edits \
        overlap, `sandbox rebase --markers` lets you resolve them";
    Error::new(ErrorCode::Conflict, message, hint)
}
