//! Makes the commits of a landing on top of `HEAD` or of a branch, and works out how the refs and the index have to move for them.
//! It only adds objects.

use std::process::Command;

use serde::{Deserialize, Serialize};

use super::draft::{TreeDraft, apply, carried};
use super::history::{OwnCommits, Recommit};
use super::host::{HostGit, input, line};
use super::ref_move::RefMove;
use super::target::Target;
use super::versions::{GitEdits, GitFiles, LIST_INDEX, Mark, listed};
use crate::commit::git::{blobs, versions};
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::tree::{Change, RelPath, Rules};

/// The commits that one landing made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GitLanding {
    /// The full name of the ref that got them.
    reference: String,
    /// What they lie on.
    parent: Option<String>,
    /// The last of them.
    pub commit: String,
    /// Set where the landing went to this branch, and left the project's files alone.
    pub branch: Option<String>,
    /// Whether that branch was there before.
    #[serde(default)]
    pub existed: bool,
}

pub(crate) struct Committer<'a> {
    pub(super) git: &'a HostGit<'a>,
    pub(super) rules: Rules,
    pub(super) draft: TreeDraft<'a>,
    branch: Option<String>,
    /// The user's index as it will be. Another branch leaves it alone.
    staged: Option<GitFiles>,
    marks: Vec<(RelPath, Mark)>,
    signs: bool,
    user: String,
    /// Its `to` is the newest commit so far.
    moves: RefMove,
}

impl<'a> Committer<'a> {
    /// It refuses where no commit could be made.
    pub fn new(git: &'a HostGit<'a>, target: &Target) -> Result<Self> {
        let (head, branch) = (target.tip(git)?, target.branch());
        let (name, from, staged) = match branch {
            Some(branch) => (git.free_branch(branch)?, git.tip(branch)?, None),
            None => {
                git.require_rest()?;
                (git.current_ref()?, head.clone(), Some(listed(&mut git.command(&LIST_INDEX))?))
            }
        };
        Ok(Self {
            git,
            rules: Rules::new(git.project.root.clone(), git.project.ignores.clone()),
            draft: TreeDraft::of(git, head.as_deref())?,
            branch: branch.map(String::from),
            marks: versions::marks(git)?,
            staged,
            signs: git.find(&["config", "--bool", "commit.gpgSign"])?.is_some_and(|value| value == "true"),
            user: git.committer()?,
            moves: RefMove { name, from, to: head, ..RefMove::default() },
        })
    }

    /// The paths of a change that its commit holds, and those that it leaves out because git ignores them. Another
    /// branch leaves nothing out, since its tip has to be what was judged.
    fn sort<'c>(&self, change: &'c Change) -> Result<(Vec<&'c RelPath>, Vec<&'c RelPath>)> {
        let (mut held, mut ignored) = (Vec::new(), Vec::new());
        for path in change.paths() {
            let is_held = self.branch.is_some() || self.rules.is_source(path).context("read the project")?;
            if is_held { &mut held } else { &mut ignored }.push(path);
        }
        Ok((held, ignored))
    }

    pub(super) fn edits(&self, change: &Change) -> Result<GitEdits> {
        let mut edits = blobs::store(self.git, change, &self.sort(change)?.0, &self.draft.files)?;
        // A file outside a sparse checkout is new to the project's folder, and not to git.
        for (path, _) in
            self.marks.iter().filter(|(_, mark)| *mark == Mark::SkipWorktree && self.branch.is_none())
        {
            if let Some((old @ None, _)) = edits.get_mut(path) {
                *old = self.draft.files.get(path).cloned();
            }
        }
        Ok(edits)
    }

    /// Refuses a change that `add` would refuse, and gives the paths that it would leave out.
    pub fn rehearse(mut self, change: &Change) -> Result<Vec<&RelPath>> {
        let edits = self.edits(change)?;
        carried(self.git, &edits, &self.draft.files)?;
        self.stage(&edits)?;
        Ok(self.sort(change)?.1)
    }

    /// Adds a scratch's `own` commits, and one with `message` for the rest of the change. `None` where git sees no
    /// difference, and no branch was asked for.
    pub fn add(&mut self, change: &Change, own: &OwnCommits, message: &str) -> Result<Option<GitLanding>> {
        let (parent, edits) = (self.moves.to.clone(), self.edits(change)?);
        let wanted = carried(self.git, &edits, &self.draft.files)?;
        self.stage(&edits)?;
        if !own.ids.is_empty() {
            let commits = own
                .ids
                .iter()
                .map(|id| Ok((&**id, versions::edits_of(self.git, None, id)?)))
                .collect::<Result<Vec<_>>>()?;
            let mut replay =
                Recommit::new(self.git, &self.rules, &edits, (own, &commits), parent.as_deref())?;
            for &(id, ref edits) in &commits {
                let Some((original, tree)) = replay.next(id, edits)? else { continue };
                let fits = !self.signs && original.is(&tree, self.moves.to.as_deref(), &self.user);
                let mut again = self.commit_tree(&tree, &original.message)?;
                again.args(original.merged.iter().flat_map(|parent| ["-p", parent]));
                self.moves.to = Some(if fits { id.to_owned() } else { line(again.envs(original.author))? });
            }
        }
        let tree = self.draft.write(&wanted)?;
        let is_there = match &self.moves.to {
            Some(tip) => self.git.resolve(&format!("{tip}^{{tree}}"))?.as_ref() == Some(&tree),
            None => wanted.is_empty(),
        };
        if !is_there {
            self.moves.to = Some(line(&mut self.commit_tree(&tree, message)?)?);
        }
        self.moves.reason = format!("sandbox: {}", message.lines().next().unwrap_or_default());
        let commit =
            self.moves.to.clone().filter(|tip| self.branch.is_some() || Some(tip) != parent.as_ref());
        let (reference, branch) = (self.moves.name.clone(), self.branch.clone());
        Ok(commit.map(|commit| GitLanding {
            reference,
            parent,
            commit,
            branch,
            existed: self.moves.from.is_some(),
        }))
    }

    fn stage(&mut self, edits: &GitEdits) -> Result<()> {
        let Some(staged) = &mut self.staged else { return Ok(()) };
        let edits = carried(self.git, edits, staged)?;
        apply(staged, &edits);
        self.moves.marks.extend(self.marks.iter().filter(|(path, _)| edits.contains_key(path)).cloned());
        for (path, (old, new)) in edits {
            self.moves.index.entry(path).or_insert((old, None)).1 = new;
        }
        Ok(())
    }

    fn commit_tree(&self, tree: &str, message: &str) -> Result<Command> {
        let mut command = self.git.command(&["commit-tree", tree]);
        command.args(self.moves.to.iter().flat_map(|parent| ["-p", parent])).args(self.signs.then_some("-S"));
        command.stdin(input(format!("{}\n", message.trim()).as_bytes())?);
        Ok(command)
    }

    /// The commit that the next one lies on.
    pub(in crate::commit) fn tip(&self) -> Option<&String> {
        self.moves.to.as_ref()
    }

    pub(in crate::commit) fn finish(self) -> Option<RefMove> {
        Some(self.moves).filter(|moves| moves.from != moves.to)
    }
}

impl GitLanding {
    /// How to take the commits back, and what to tell the user of it. Only commits that nothing builds on are taken
    /// off their branch; others are reverted.
    pub(in crate::commit) fn take_back(&self, git: &HostGit<'_>) -> Result<(Option<RefMove>, String)> {
        let short = crate::support::text::head(&self.commit, 12);
        if let Some(branch) = &self.branch {
            let told = if self.existed {
                format!("the git commit {short} is off the branch {branch}")
            } else {
                format!("the branch {branch} is gone; its tip was {short}")
            };
            return Ok((self.rewinding(git, branch)?, told));
        }
        let head = git.resolve("HEAD")?;
        if !head.as_ref().map_or(Ok(false), |head| git.contains(head, &self.commit))? {
            return Ok((
                None,
                format!("git was left alone, since the current branch lacks the commit {short}"),
            ));
        }
        let mut committer = Committer::new(git, &Target::Checkout)?;
        let start = self.parent.clone().map_or_else(|| git.ask(&["mktree"]), Ok)?;
        let edits = versions::edits_of(git, Some(&self.commit), &start)?;
        committer.stage(&edits)?;
        committer.moves.reason = format!("sandbox: undo {short}");
        let holders = git.ask(&["for-each-ref", "--format=%(refname)", "--contains", &self.commit])?;
        if head.as_ref() == Some(&self.commit) && holders.lines().all(|name| name == committer.moves.name) {
            (committer.moves.to, committer.moves.rewinds) = (self.parent.clone(), true);
            return Ok((committer.finish(), format!("the git commit {short} is off the branch")));
        }
        let wanted = carried(git, &edits, &committer.draft.files)?;
        let tree = committer.draft.write(&wanted)?;
        let subject = git.ask(&["rev-list", "-1", "--format=%s", &self.commit])?;
        let subject = subject.lines().nth(1).unwrap_or_default();
        let message = format!("Revert \"{subject}\"\n\nThis reverts commit {}.", self.commit);
        committer.moves.to = Some(line(&mut committer.commit_tree(&tree, &message)?)?);
        Ok((
            committer.finish(),
            format!("a new git commit reverts {short}, which other commits or refs hold"),
        ))
    }

    fn rewinding(&self, git: &HostGit<'_>, branch: &str) -> Result<Option<RefMove>> {
        let Some(tip) = git.resolve(&self.reference)? else { return Ok(None) };
        if tip != self.commit || git.user_of(branch)?.is_some() {
            let message = format!("conflict: the branch {branch} has moved on, or is checked out");
            let hint =
                "nothing was undone; take it back with git, or name another landing from `sandbox log`";
            return Err(Error::new(ErrorCode::Conflict, message, hint));
        }
        let (reason, to) = ("sandbox: undo".into(), self.parent.clone().filter(|_| self.existed));
        Ok(Some(RefMove {
            name: self.reference.clone(),
            from: Some(tip),
            to,
            rewinds: true,
            reason,
            ..RefMove::default()
        }))
    }
}
