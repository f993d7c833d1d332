//! The limits of a proposal, and the errors that refuse one as a whole. Pure.

use crate::support::error::{Error, ErrorCode, Result};

pub(crate) const SIZE_LIMIT: usize = 64 << 20;
pub(super) const EDIT_LIMIT: usize = 100_000;

pub(crate) fn too_large() -> Error {
    Error::new(
        ErrorCode::Limit,
        "the proposal is over the limit of 64 MiB",
        "split it, or make the change with `-- COMMAND`",
    )
}

pub(super) fn too_many() -> Error {
    Error::new(
        ErrorCode::Limit,
        "the proposal is over the limit of 100,000 edits",
        "split it, or make the change with `-- COMMAND`",
    )
}

pub(super) fn malformed(index: usize, problem: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorCode::BadProposal,
        format_args!("the proposal, line {}: {problem}", index + 1),
        "correct it, and send it whole",
    )
}

pub(super) fn no_edit() -> Error {
    let hint = "send JSON edits, a unified diff, SEARCH/REPLACE blocks or a `*** Begin Patch` envelope";
    Error::new(ErrorCode::BadProposal, "the proposal holds no edit", hint)
}

/// Counts edits, hunks included, as a parser makes them.
#[derive(Default)]
pub(super) struct EditCount(usize);

impl EditCount {
    pub fn spend(&mut self) -> Result<()> {
        self.0 += 1;
        if self.0 > EDIT_LIMIT { Err(too_many()) } else { Ok(()) }
    }
}
