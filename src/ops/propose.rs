//! From a proposal to a sealed change: edits in memory, or a command in a layer.

use crate::fence::{Input, Job, Program, View};
use crate::oracle::{self, Verdict};
use crate::proposal::{self, EditResult, EditStatus, Format, ProposalText};
use crate::scratch::{Base, Runner, Sealed, Stage};
use crate::support::error::{Error, Result};
use crate::support::text;
use crate::tree::{Change, Rules};
use crate::{ErrorCode, commit, tree};

pub(crate) enum Source<'a> {
    Edits(&'a [u8], Option<Format>),
    Command(Program, Input),
}

pub(crate) struct Proposed {
    /// After a failure, as far as the work got.
    pub change: Change,
    pub failure: Option<Verdict>,
}

/// Runs the command that is the proposal, and gives the verdict on it if it failed.
pub(super) fn command(stage: &Stage<'_, impl AsRef<View>>, job: &Job) -> Result<Option<Verdict>> {
    let ran = oracle::run_watched(stage, "proposal", job, &mut |_, bytes| {
        stage.runner.control.observer.output(bytes);
        Ok(())
    })?;
    oracle::failed_step("proposal", stage, ran, &job.cwd, false)
}

/// `earlier` is the work on `base` that they build on.
pub(crate) fn edits(
    runner: &Runner,
    base: &Base,
    earlier: &Change,
    bytes: &[u8],
    format: Option<Format>,
) -> Result<(Proposed, Vec<EditResult>)> {
    let proposal = ProposalText::read(bytes, format)?;
    // A failed edit quotes its file, so an edit may not reach what commands cannot.
    let mut ignores = runner.project.ignores.clone();
    ignores.outputs.extend(runner.hidden());
    let (rules, store) = (Rules::new(runner.project.root.clone(), ignores), &runner.project.store);
    // Edits read the project, so they get the base as a part of what they build on.
    let departure = base.departure(store)?;
    let shown = tree::chain([&departure, earlier], &store.packs())?;
    let mut applied = proposal::apply(&proposal.edits()?, &rules, &shown, &store.packs())?;
    applied.change = applied
        .change
        .map(|change| tree::chain([&departure.inverse(), &change], &store.packs()))
        .transpose()?;
    applied.warnings.into_iter().for_each(|warning| runner.control.warn(warning));
    let mut failed = Vec::new();
    for result in applied.results.iter_mut().filter(|result| result.status != EditStatus::Applied) {
        result.detail = runner.masker.text(&result.detail);
        failed.push(text::visible(&result.path));
    }
    let failure = applied.change.is_none().then(|| {
        let message = format!(
            "{} did not apply, so none was made: {}",
            text::count(failed.len(), "edit"),
            text::some(failed)
        );
        Verdict::objecting(Error::new(
            ErrorCode::EditFailed,
            message,
            "correct those edits, and send the whole proposal again",
        ))
    });
    Ok((Proposed { change: applied.change.unwrap_or_else(|| earlier.clone()), failure }, applied.results))
}

/// Seals what a command left in the layer, and says what was dropped.
pub(crate) fn seal(stage: &Stage<'_>) -> Result<Change> {
    let Sealed { change, dropped } = stage.layer.seal(None)?;
    if !dropped.is_empty() {
        stage
            .runner
            .control
            .warn(format!("writes that are ignored or cannot land were dropped: {}", text::some(dropped)));
    }
    let notes = commit::left_behind(&stage.layer.view().files, &change);
    notes.into_iter().for_each(|note| stage.runner.control.warn(note));
    Ok(change)
}
