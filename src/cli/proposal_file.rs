//! Reads a proposal from a file or from standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::support::error::{Error, Result};
use crate::{ErrorCode, proposal};

/// Reads a proposal, but no more of it than the limit allows.
pub(super) fn read_proposal(path: &Path) -> Result<Vec<u8>> {
    let (mut bytes, most) = (Vec::new(), proposal::SIZE_LIMIT as u64);
    let read = if path == Path::new("-") {
        io::stdin().lock().take(most + 1).read_to_end(&mut bytes)
    } else if path.metadata().is_ok_and(|meta| meta.len() > most) {
        return Err(proposal::too_large());
    } else {
        File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes))
    };
    let hint = "name a file, or - for standard input";
    read.map(|_| bytes).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::new(
            ErrorCode::ProposalNotFound,
            format_args!("proposal not found: {}", path.display()),
            hint,
        ),
        _ => Error::new(
            ErrorCode::BadProposal,
            format_args!("cannot read the proposal {}: {error}", path.display()),
            hint,
        ),
    })
}
