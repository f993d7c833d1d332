//! Lays a scratch's own commits on the user's branch, one by one, as `git rebase` would. The scratch saw the user's
//! uncommitted work, so a `git commit -a` there may have swept it in; here it is taken out again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::draft::TreeDraft;
use super::host::HostGit;
use super::versions::{GitEdits, GitFiles, GitVersion};
use crate::commit::git::{blobs, versions};
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::tree::{ChangeBuilder, Delta, RelPath, Rules, Tree};

pub(super) struct OwnCommit {
    tree: String,
    parent: String,
    /// Its further parents, but for those that the branch has already.
    pub merged: Vec<String>,
    committer: String,
    /// As the variables that `commit-tree` reads.
    pub author: [(&'static str, String); 3],
    pub message: String,
}

impl OwnCommit {
    fn read(git: &HostGit<'_>, id: &str) -> Result<Self> {
        let format = "--format=%T%n%P%n%cn <%ce>%n%an%n%ae%n%ad%n%B%n.";
        let text = git.ask(&["rev-list", "-1", "--date=raw", "--encoding=UTF-8", format, id])?;
        let lines: Vec<_> = text.trim_end_matches('.').splitn(8, '\n').map(String::from).collect();
        let [_, tree, parent, committer, name, email, date, message] = lines.try_into().map_err(|_| {
            Error::new(
                ErrorCode::Git,
                format_args!("cannot read the commit {id}"),
                "make it again in the scratch",
            )
        })?;
        let author = [("GIT_AUTHOR_NAME", name), ("GIT_AUTHOR_EMAIL", email), ("GIT_AUTHOR_DATE", date)];
        let mut parents = parent.split(' ').map(String::from);
        Ok(Self {
            tree,
            parent: parents.next().unwrap_or_default(),
            merged: parents.collect(),
            committer,
            author,
            message,
        })
    }

    /// Whether it is the commit that would be made anyway, so that it can keep its id.
    pub fn is(&self, tree: &str, parent: Option<&str>, committer: &str) -> bool {
        (&*self.tree, &*self.parent, &*self.committer) == (tree, parent.unwrap_or_default(), committer)
    }
}

/// A scratch's commits, which the repository has taken in.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct OwnCommits {
    /// Oldest first.
    pub ids: Vec<String>,
    /// Of the paths that they touch, those at which the scratch's base held uncommitted work, each with that version.
    drafts: BTreeMap<RelPath, GitVersion>,
}

impl OwnCommits {
    /// `base` is what the scratch showed under its work.
    pub fn new(git: &HostGit<'_>, ids: Vec<String>, base: &Tree<'_>) -> Result<Self> {
        let mut first = GitFiles::new();
        let mut touched = BTreeSet::new();
        for (path, (old, _)) in ids
            .iter()
            .map(|id| versions::edits_of(git, None, id))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
        {
            if touched.insert(path.clone()) {
                first.extend(old.map(|old| (path, old)));
            }
        }
        let mut shown = ChangeBuilder::new(&git.project.store.packs());
        for path in touched.iter().filter_map(|path| git.in_project(path)) {
            let new = base.blob(&shown, &path).context(format_args!("read {path}"))?;
            shown.set(path, Delta { old: new, new: None });
        }
        let shown = shown.seal();
        let stored = blobs::store(git, &shown, &Vec::from_iter(shown.paths()), &first)?;
        let versions = touched
            .into_iter()
            .map(|path| (path.clone(), stored.get(&path).and_then(|(old, _)| old.clone())));
        Ok(Self {
            ids,
            drafts: versions.filter(|(path, version)| first.get(path) != version.as_ref()).collect(),
        })
    }
}

pub(super) struct Recommit<'a> {
    git: &'a HostGit<'a>,
    rules: &'a Rules,
    /// Those of the whole change.
    edits: &'a GitEdits,
    drafts: &'a BTreeMap<RelPath, GitVersion>,
    /// What the commits add up to.
    sum: GitEdits,
    onto: Option<&'a str>,
    start: GitFiles,
    draft: TreeDraft<'a>,
}

impl<'a> Recommit<'a> {
    pub fn new(
        git: &'a HostGit<'a>,
        rules: &'a Rules,
        edits: &'a GitEdits,
        (own, commits): (&'a OwnCommits, &[(&str, GitEdits)]),
        onto: Option<&'a str>,
    ) -> Result<Self> {
        let (draft, mut sum) = (TreeDraft::of(git, onto)?, GitEdits::new());
        for (path, (old, new)) in commits.iter().flat_map(|(_, edits)| edits) {
            sum.entry(path.clone()).or_insert((old.clone(), None)).1.clone_from(new);
        }
        Ok(Self { git, rules, edits, drafts: &own.drafts, sum, onto, start: draft.files.clone(), draft })
    }

    /// The next commit and its new tree. `None` if nothing is left of what it did.
    pub fn next(&mut self, id: &str, own: &GitEdits) -> Result<Option<(OwnCommit, String)>> {
        let mut wanted = GitEdits::new();
        for (path, (old, new)) in own {
            let held = self.draft.files.get(path).cloned();
            let merged = match (self.drafts.get(path), self.edits.get(path)) {
                (Some(draft), _) => versions::merge(self.git, draft, new, &self.start.get(path).cloned())?,
                // The change has no part in this path. Unless the commits take it back again, it was the user's doing.
                (None, None) if self.sum[path].0 != self.sum[path].1 || !self.is_source(path)? => None,
                (None, _) => Some(versions::merge(self.git, old, new, &held)?.unwrap_or_else(|| new.clone())),
            };
            let is_submodule = [old, new, &held].into_iter().flatten().any(|file| file.is_submodule());
            if let Some(merged) = merged.filter(|merged| *merged != held && !is_submodule) {
                wanted.insert(path.clone(), (held, merged));
            }
        }
        let (mut commit, mut merged) = (OwnCommit::read(self.git, id)?, Vec::new());
        for parent in std::mem::take(&mut commit.merged) {
            let is_new = self.onto.is_none_or(|onto| !self.git.contains(onto, &parent).unwrap_or(false));
            merged.extend(is_new.then_some(parent));
        }
        if wanted.is_empty() && !own.is_empty() && merged.is_empty() {
            return Ok(None);
        }
        Ok(Some((OwnCommit { merged, ..commit }, self.draft.write(&wanted)?)))
    }

    fn is_source(&self, path: &RelPath) -> Result<bool> {
        let own = self.git.in_project(path);
        own.map_or(Ok(false), |own| self.rules.is_source(&own).context("read the project"))
    }
}
