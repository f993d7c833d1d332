//! `apply --root`: edits in the caller's own scratch folder, all or nothing, and with no check.

use super::attempt::Attempt;
use super::propose::edits;
use super::report::Report;
use crate::commit::Lock;
use crate::proposal::Format;
use crate::scratch::Runner;
use crate::tree::Change;

pub(crate) fn edit_in_place(runner: &Runner, proposal: &[u8], format: Option<Format>) -> Report {
    let Runner { project, control, .. } = runner;
    Report::of(runner, || {
        let lock = Lock::take(project, control)?;
        let (proposed, results) = edits(runner, &runner.glance(), &Change::default(), proposal, format)?;
        let attempt = Attempt { edits: Some(results), ..Attempt::default() };
        if let Some(verdict) = proposed.failure {
            return Ok(Attempt { verdict, ..attempt });
        }
        let error = lock.edit_in_place(&proposed.change).err();
        if error.is_none() {
            control.warn(format!("{} was edited in place, without checks", project.root.path().display()));
        }
        Ok(Attempt { change: Some(proposed.change), error, ..attempt })
    })
}
