//! `apply --root`: edits in the caller's own scratch folder, all or nothing, and with no check.

use super::{Report, edits};
use crate::commit::Lock;
use crate::proposal::Format;
use crate::scratch::Runner;
use crate::tree::Change;

pub(crate) fn edit_in_place(runner: &Runner, proposal: &[u8], format: Option<Format>) -> Report {
    Report::of(runner, |report| {
        let lock = Lock::take(&runner.project.root, &runner.project.store, &runner.control.cancel)?;
        let (proposed, results) = edits(runner, &Change::default(), proposal, format)?;
        report.edited(results);
        if let Some(verdict) = proposed.failure {
            report.judged(&verdict);
            return Ok(());
        }
        report.sealed(&proposed.change);
        lock.edit_in_place(&proposed.change)?;
        runner
            .control
            .warn(format!("{} was edited in place, without checks", runner.project.root.path().display()));
        Ok(())
    })
}
