//! `apply --root`: edits in the caller's own scratch folder, all or nothing, and with no check.

use super::{Report, edits};
use crate::commit::Lock;
use crate::proposal::Format;
use crate::session::Session;
use crate::tree::Change;

pub(crate) fn edit_in_place(session: &Session, proposal: &[u8], format: Option<Format>) -> Report {
    Report::of(session, |report| {
        let lock = Lock::take(&session.project.root, &session.project.store, &session.cancel)?;
        let (proposed, results) = edits(session, &Change::default(), proposal, format)?;
        report.edited(results);
        if let Some(verdict) = proposed.failure {
            report.judged(&verdict);
            return Ok(());
        }
        report.sealed(&proposed.change);
        lock.edit_in_place(&proposed.change)?;
        session
            .warn(format!("{} was edited in place, without checks", session.project.root.path().display()));
        Ok(())
    })
}
