//! Which parts of the project a check sees. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::role::OutputRole;
use super::survey::OutputSurvey;
use crate::scratch::Base;
use crate::support::digest::{Digest, Hasher};
use crate::support::parallel;
use crate::tree::{Change, Globs, RelPath, Tree};

/// All of the project, or only the `inputs` of a check.
#[derive(Default)]
pub(crate) struct Sight {
    pub inputs: Globs,
    /// What runs there. Two checks build side by side, so neither can go on from the other's outputs.
    pub(super) command: String,
    /// The source files among the inputs.
    pub files: Vec<RelPath>,
    /// The ignored paths that it sees: installed packages, and those that `inputs` spells out.
    pub dependencies: BTreeSet<RelPath>,
    /// The outermost paths that it does not see.
    pub(super) unseen: BTreeSet<RelPath>,
}

impl Sight {
    /// `added` is the inputs that a change brings, whose folders have to be there.
    pub fn of_inputs<'p>(
        base: &Base,

        inputs: Globs,
        command: String,
        added: impl Iterator<Item = &'p RelPath>,
    ) -> Self {
        let (files, others): (Vec<_>, Vec<_>) =
            base.files().into_iter().partition(|path| inputs.matches(path));
        let is_dependency =
            |top: &RelPath| inputs.names(top) || OutputRole::of(base.project(), top) == OutputRole::Packages;
        let (dependencies, outputs): (BTreeSet<_>, _) = base.ignored().into_iter().partition(is_dependency);
        let mut needed: BTreeSet<_> = added.flat_map(RelPath::folders).collect();
        needed.extend(files.iter().chain(&dependencies).flat_map(RelPath::folders));
        let outermost = |path: RelPath| {
            let folder = path.folders().find(|folder| !needed.contains(folder) && !inputs.matches(folder));
            folder.unwrap_or(path)
        };
        // The history holds the rest of the source too.
        let history = RelPath::ROOT.join(".git");
        let unseen = others.into_iter().chain(outputs).chain([history]).map(outermost).collect();
        Self { inputs, command, files, dependencies, unseen }
    }

    /// A number for each of the dependencies, which changes with anything in it.
    pub fn dependency_marks(&self, base: &Base) -> io::Result<Vec<(&RelPath, Option<u64>)>> {
        let survey = OutputSurvey::take(base.project(), &self.dependencies, &self.dependencies)?;
        Ok(self.dependencies.iter().map(|top| (top, survey.mark(top))).collect())
    }
}

/// Whether `path` is one of `tops`, or lies in one.
pub(crate) fn is_within(tops: &BTreeSet<RelPath>, path: &RelPath) -> bool {
    !tops.is_empty() && (tops.contains(path) || path.folders().any(|folder| tops.contains(&folder)))
}

/// Numbers that change when the installed packages do, or the other ignored paths that the checks need.
pub(crate) fn packages_mark(
    base: &Base,
    needed: &BTreeSet<RelPath>,
) -> io::Result<Vec<(RelPath, Option<u64>)>> {
    let mut tops = base.ignored();
    tops.retain(|top| needed.contains(top) || OutputRole::of(base.project(), top) == OutputRole::Packages);
    let survey = OutputSurvey::take(base.project(), &tops, &BTreeSet::new())?;
    Ok(tops.into_iter().map(|top| (top.clone(), survey.mark(&top))).collect())
}

/// Names what some source holds once the change is made, the same before and after it lands. `files` is the base's
/// files among those that `counts` picks.
pub(crate) fn content_digest(
    tree: &Tree<'_>,
    files: &[RelPath],
    change: &Change,
    counts: impl Fn(&RelPath) -> bool,
) -> io::Result<Digest> {
    let read = |path: &RelPath| match tree.entry(path) {
        // No command can read it either.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
        other => other,
    };
    let mut entries: BTreeMap<_, _> = files.iter().zip(parallel::map(files, read)?).collect();
    entries.extend(
        change.files().iter().filter(|(path, _)| counts(path)).map(|(path, delta)| (path, delta.after())),
    );
    let mut hasher = Hasher::default();
    for (path, entry) in entries.iter().filter_map(|(path, entry)| Some((path, entry.as_ref()?))) {
        hasher.field(path.bytes()).value(entry);
    }
    Ok(hasher.finish())
}
