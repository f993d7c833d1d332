//! What is recorded of kept outputs, and how those of a green join the project's when it lands. It writes only the
//! shelf of runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::merge::{link_tree, merge};
use super::origin::OutputOrigin;
use crate::fence::View;
use crate::project::Project;
use crate::project::store::Shelf;
use crate::scratch::runs::{self, RunKey, RunKind, RunRecord};
use crate::support::digest::Digest;
use crate::tree::{Change, RelPath, Root};

#[derive(Serialize, Deserialize)]
pub(super) struct Built {
    /// The series of builds under the same circumstances that it belongs to.
    pub line: RunKey,
    /// The kept outputs that a pending build started from.
    pub parent: Option<String>,
    /// The set-up result that they were built on.
    pub setup: Option<String>,
    /// Each outermost path, with the mark of what the host had in its place.
    pub tops: BTreeMap<RelPath, Option<u64>>,
    /// Those that hold only their differences from what lies below them.
    pub partial: BTreeSet<RelPath>,
    /// Those of them that lie on the set-up result.
    pub on_setup: BTreeSet<RelPath>,
    /// The last build ran in a copy, so each folder that it wrote holds all of a build.
    pub are_whole: bool,
    /// The build was granted a secret, which its outputs may hold.
    pub saw_secrets: bool,
    /// If they are a hand-written makefile's objects: the command that made them.
    pub objects_of: Option<Digest>,
    pub origin: OutputOrigin,
}

impl Built {
    /// Whether this folder takes the place of an earlier one, and is not laid over it.
    pub fn is_whole(&self, path: &RelPath) -> bool {
        self.are_whole && self.tops.contains_key(path)
    }
}

/// What the checks of this change have built serves nobody until it lands.
pub(super) fn pending(change: &Change) -> RunKey {
    RunKey::of(RunKind::Pending).with(&change.digest())
}

/// Makes what the checks of a change built the project's kept outputs, now that it has landed. A failure costs only
/// a longer build.
pub(crate) fn adopt(project: &Project, change: &Change) {
    for folder in pending(change).folders(&project.store) {
        let _ = join_line(project, &folder);
        runs::prune(project);
    }
}

/// All is put together in a workroom, so that a crash leaves no half of it on the shelf.
fn join_line(project: &Project, pending: &Path) -> io::Result<()> {
    let room = project.store.workroom().map_err(io::Error::other)?;
    let mut result = room.path().join("new");
    fs::rename(pending, &result)?;
    let built = RunRecord::<Built>::open(result.clone()).ok_or(io::ErrorKind::InvalidData)?.facts;
    let mut bytes = runs::size(&result);
    if let Some(parent) = &built.parent {
        let joined = room.path().join("joined");
        bytes += take_over(project.store.path(Shelf::Runs).join(parent), &joined)?;
        let (new, old) = (Root::open(&result.join(View::FILES))?, Root::open(&joined.join(View::FILES))?);
        bytes = bytes.saturating_sub(merge(&new, &old, |path| built.is_whole(path))?);
        result = joined;
    }
    built.line.forget(&project.store);
    RunRecord::keep(project, &built.line.numbered(), built, result, bytes).map(drop)
}

/// Gets the files of kept outputs to `to`, and gives their size. Those that a layer lies on must stay as they are.
fn take_over(kept: PathBuf, to: &Path) -> io::Result<u64> {
    if runs::claim(&kept, to) {
        return Ok(runs::size(to));
    }
    let kept = RunRecord::<Built>::open(kept).ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir_all(to.join(View::FILES))?;
    link_tree(&Root::open(&kept.files())?, &Root::open(&to.join(View::FILES))?)?;
    Ok(runs::size(&kept.folder))
}
