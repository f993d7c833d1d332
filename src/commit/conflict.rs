//! The error for a change that no longer fits the project.

use crate::support::error::{Error, ErrorCode};
use crate::support::text;
use crate::tree::RelPath;

/// The project no longer holds what the change started from.
pub(crate) fn conflict<'p>(paths: impl IntoIterator<Item = &'p RelPath>) -> Error {
    let message = format!("conflict: {} changed in the project meanwhile", text::some(paths));
    let hint = "nothing was written; `sandbox rebase` merges the scratch onto today's files, and where the edits \
        overlap, `sandbox rebase --markers` lets you resolve them";
    Error::new(ErrorCode::Conflict, message, hint)
}

/// A git commit cannot hold the change without the user's uncommitted work. `overlap` says where.
pub(crate) fn inseparable(overlap: &str) -> Error {
    let message = format!("the change cannot be parted from your uncommitted work: {overlap}");
    Error::new(
        ErrorCode::GitOverlap,
        message,
        "nothing was written; commit that work with git first, or land without -m and --branch",
    )
}
