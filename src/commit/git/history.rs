//! Lays a scratch's own commits on the user's branch, one by one, as `git rebase` would. The scratch saw the user's
//! uncommitted work, so a `git commit -a` there may have swept it in; here it is taken out again.

use std::collections::BTreeSet;

use super::draft::TreeDraft;
use super::host::HostGit;
use super::versions::{GitEdits, GitFiles};
use crate::ErrorCode;
use crate::support::error::{Context, Error, Result};
use crate::tree::{RelPath, Rules};

pub(super) struct OwnCommit {
    tree: String,
    parent: String,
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
        Ok(Self { tree, parent, committer, author, message })
    }

    /// Whether it is the commit that would be made anyway, so that it can keep its id.
    pub fn is(&self, tree: &str, parent: Option<&str>, committer: &str) -> bool {
        (&*self.tree, &*self.parent, &*self.committer) == (tree, parent.unwrap_or_default(), committer)
    }
}

pub(super) struct Recommit<'a> {
    git: &'a HostGit<'a>,
    rules: &'a Rules,
    /// Those of the whole change, whose old sides hold the user's uncommitted work.
    edits: &'a GitEdits,
    uncommitted: BTreeSet<RelPath>,
    /// What the commits add up to.
    sum: GitEdits,
    start: GitFiles,
    draft: TreeDraft<'a>,
}

impl<'a> Recommit<'a> {
    pub fn new(
        git: &'a HostGit<'a>,
        rules: &'a Rules,
        edits: &'a GitEdits,
        commits: &[(&str, GitEdits)],
        onto: Option<&str>,
    ) -> Result<Self> {
        let (draft, mut sum) = (TreeDraft::of(git, onto)?, GitEdits::new());
        for (path, (old, new)) in commits.iter().flat_map(|(_, edits)| edits) {
            sum.entry(path.clone()).or_insert((old.clone(), None)).1.clone_from(new);
        }
        Ok(Self {
            git,
            rules,
            edits,
            uncommitted: git.uncommitted()?,
            sum,
            start: draft.files.clone(),
            draft,
        })
    }

    /// The next commit and its new tree. `None` if nothing is left of what it did.
    pub fn next(&mut self, id: &str, own: &GitEdits) -> Result<Option<(OwnCommit, String)>> {
        let mut wanted = GitEdits::new();
        for (path, (old, new)) in own {
            let held = self.draft.files.get(path).cloned();
            let merged = match (self.uncommitted.contains(path), self.edits.get(path)) {
                (true, Some((with_work, _))) => {
                    self.git.merge(with_work, new, &self.start.get(path).cloned())?
                }
                (true, None) => None,
                // The change has no part in this path. Unless the commits take it back again, it was the user's doing.
                (false, None) if self.sum[path].0 != self.sum[path].1 || !self.is_source(path)? => None,
                (false, _) => Some(self.git.merge(old, new, &held)?.unwrap_or_else(|| new.clone())),
            };
            let is_submodule = [old, new, &held].into_iter().flatten().any(|file| file.is_submodule());
            if let Some(merged) = merged.filter(|merged| *merged != held && !is_submodule) {
                wanted.insert(path.clone(), (held, merged));
            }
        }
        if wanted.is_empty() && !own.is_empty() {
            return Ok(None);
        }
        Ok(Some((OwnCommit::read(self.git, id)?, self.draft.write(&wanted)?)))
    }

    fn is_source(&self, path: &RelPath) -> Result<bool> {
        let own = RelPath::within(self.git.prefix.as_path(), path.as_path());
        own.map_or(Ok(false), |own| self.rules.is_source(&own).context("read the project"))
    }
}
