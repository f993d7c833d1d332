//! Applies edits in order to the files in memory. All apply, and yield a sealed change, or none does.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::draft::{Done, Draft};
use super::edit::{Edit, EditList, EditOp, Failure, Tolerance};
use super::patch::Patcher;
use crate::support::error::{Context, Result};
use crate::support::text;
use crate::tree::{Change, RelPath, Rules};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EditStatus {
    Applied,
    NotFound,
    Ambiguous,
    Error,
}

/// What became of one edit.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct EditResult {
    pub path: String,
    pub op: String,
    pub status: EditStatus,
    pub detail: String,
    /// The file's hash after all the edits, if they all applied.
    pub sha256: Option<String>,
    /// What had to be overlooked to apply it. Left out if nothing was.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerances: Vec<Tolerance>,
}

pub(crate) struct Applied {
    pub results: Vec<EditResult>,
    /// `None` if any edit failed.
    pub change: Option<Change>,
    pub warnings: Vec<String>,
}

/// Applies `edits` to the base of `rules` with `earlier` on top. The pack is made in `packs`.
pub(crate) fn apply(edits: &EditList<'_>, rules: &Rules, earlier: &Change, packs: &Path) -> Result<Applied> {
    let mut draft = Draft::new(rules, earlier, packs);
    draft.warnings.clone_from(&edits.warnings);
    let mut patcher = Patcher::new(&mut draft, &edits.list);
    let (mut results, mut paths) = (Vec::new(), Vec::new());
    for (index, edit) in edits.list.iter().enumerate() {
        rules.root().heed_stop().context("apply the edits")?;
        draft.index = index;
        let done = match &edit.op {
            EditOp::Invalid { problem, .. } => Err(Failure::Error(problem.clone())),
            EditOp::Replace(replace) => draft.replace(edit, replace),
            EditOp::Write { content, overwrite } => draft.write(&edit.path, content, *overwrite),
            EditOp::Append(append) => draft.append(edit, append),
            EditOp::Delete => draft.delete(edit),
            EditOp::Rename { to } => draft.rename(edit, to),
            EditOp::Patch(patch) => patcher.apply(&mut draft, edit, patch),
        };
        let tolerances = std::mem::take(&mut draft.tolerances).into_iter().filter(|_| done.is_ok()).collect();
        let (path, result) = result_of(edit, done, tolerances);
        results.push(result);
        paths.push(path);
    }
    let Draft { mut files, mut warnings, .. } = draft;
    for (index, problem) in files.misplaced().context("read the project")? {
        (results[index].status, results[index].detail) = (EditStatus::Error, problem);
    }
    if results.iter().any(|result| result.status != EditStatus::Applied) {
        return Ok(Applied { results, change: None, warnings });
    }
    warnings.extend(tolerated_diffs(&edits.list, &results));
    let change = files.seal().context("seal the change")?;
    for (result, path) in results.iter_mut().zip(paths.iter().flatten()) {
        let entry = change
            .files()
            .get(path)
            .map_or_else(|| rules.root().entry(path).ok().flatten(), |delta| delta.after());
        result.sha256 = entry.map(|entry| entry.sha256.to_string());
    }
    Ok(Applied { results, change: Some(change), warnings })
}

fn result_of(edit: &Edit<'_>, done: Done, tolerances: Vec<Tolerance>) -> (Option<RelPath>, EditResult) {
    let op = edit.op.name().to_owned();
    let (path, status, detail) = match done {
        Ok((path, None)) => (Some(path), EditStatus::Applied, op.clone()),
        Ok((path, Some((level, line)))) => {
            (Some(path), EditStatus::Applied, format!("{op} level={} line={}", level as u8, line + 1))
        }
        Err(Failure::NotFound(why)) => (None, EditStatus::NotFound, why),
        Err(Failure::Ambiguous(why)) => (None, EditStatus::Ambiguous, why),
        Err(Failure::Error(why)) => (None, EditStatus::Error, why),
    };
    let shown = path
        .clone()
        .map_or_else(|| text::head(&String::from_utf8_lossy(&edit.path), 4096).to_owned(), String::from);
    (path, EditResult { path: shown, op, status, detail: text::visible(&detail), sha256: None, tolerances })
}

/// People expect a diff to be as strict as git, so they are told where it was not.
fn tolerated_diffs(edits: &[Edit<'_>], results: &[EditResult]) -> Option<String> {
    let is_diff = |edit: &Edit<'_>| matches!(&edit.op, EditOp::Patch(patch) if !patch.in_envelope());
    let tolerated =
        edits.iter().zip(results).filter(|(edit, result)| is_diff(edit) && !result.tolerances.is_empty());
    let files = text::some(tolerated.map(|(_, result)| {
        format!("{} ({})", text::visible(&result.path), text::some(result.tolerances.iter().map(text::word)))
    }));
    (!files.is_empty()).then(|| format!("the diff did not fit exactly, and needed a tolerance in {files}"))
}
