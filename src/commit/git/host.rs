//! Runs git's plumbing in the user's repository.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use rustix::fs::MemfdFlags;

use crate::project::Project;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::{files, text};
use crate::tree::{Head, RelPath, Repository};

/// What git leaves in its folder while it waits for the user.
const UNDER_WAY: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
];

pub(crate) struct HostGit<'a> {
    pub(super) project: &'a Project,
    pub(super) repository: Repository,
    /// Where the project lies in the work tree. Git's paths start with it.
    pub(super) prefix: RelPath,
}

impl<'a> HostGit<'a> {
    pub fn open(project: &'a Project) -> Result<Self> {
        let lacks =
            |what, hint| Error::new(ErrorCode::NoGit, format_args!("a git commit needs {what}"), hint);
        let repository = Repository::around(project.root.path())
            .ok_or_else(|| lacks("a repository", "run `git init`, or land without -m and --branch"))?;
        project.host.which("git").ok_or_else(|| lacks("git on PATH", "install git"))?;
        let prefix = RelPath::within(&repository.top, project.root.path()).unwrap_or_default();
        Ok(Self { project, repository, prefix })
    }

    pub(super) fn command(&self, args: &[&str]) -> Command {
        self.repository.git(&self.project.host, args)
    }

    /// A command that works on an index of our own.
    pub(super) fn with_index(&self, index: &Path, args: &[&str]) -> Command {
        let mut command = self.command(&["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"]);
        command.args(args).env("GIT_INDEX_FILE", index);
        command
    }

    /// One of git's paths, as the project knows it.
    pub(super) fn in_project(&self, path: &RelPath) -> Option<RelPath> {
        RelPath::within(self.prefix.as_path(), path.as_path())
    }

    /// Names a commit's tree, which before the first commit is the empty one.
    pub(super) fn tree_name(&self, commit: Option<&str>) -> Result<String> {
        commit.map_or_else(|| self.ask(&["hash-object", "-t", "tree", "--stdin"]), |commit| Ok(commit.into()))
    }

    /// Whether the project is the whole work tree. Only then does a scratch have a copy of the repository.
    pub fn is_at_top(&self) -> bool {
        self.prefix.is_root()
    }

    /// Runs a command that has to succeed, and gives its line of output.
    pub(super) fn ask(&self, args: &[&str]) -> Result<String> {
        line(&mut self.command(args))
    }

    /// Like `ask`, for a command that says "no" by exit code 1.
    pub(super) fn find(&self, args: &[&str]) -> Result<Option<String>> {
        let output = self.command(args).output().context("start git")?;
        if output.status.code() == Some(1) {
            return Ok(None);
        }
        succeeded(output).map(|bytes| Some(trimmed(&bytes)))
    }

    pub(super) fn resolve(&self, name: &str) -> Result<Option<String>> {
        self.find(&["rev-parse", "--quiet", "--verify", name])
    }

    /// The ref that a commit would move: the current branch, or else a detached `HEAD`.
    pub(super) fn current_ref(&self) -> Result<String> {
        Ok(self.find(&["symbolic-ref", "--quiet", "HEAD"])?.unwrap_or_else(|| "HEAD".into()))
    }

    pub fn contains(&self, tip: &str, commit: &str) -> Result<bool> {
        let exists = self.find(&["cat-file", "-e", commit])?.is_some();
        Ok(exists && self.find(&["merge-base", "--is-ancestor", commit, tip])?.is_some())
    }

    /// Refuses while git waits for the user to finish something on the current branch.
    pub(super) fn require_rest(&self) -> Result<()> {
        match UNDER_WAY.iter().find(|(mark, _)| self.repository.git.join(mark).exists()) {
            None => Ok(()),
            Some((_, what)) => Err(Error::new(
                ErrorCode::GitBusy,
                format_args!("a git {what} is in progress, so the current branch cannot move"),
                format_args!("finish it, or run `git {what} --abort`"),
            )),
        }
    }

    /// The user as a commit names them, without the date.
    pub(super) fn committer(&self) -> Result<String> {
        let ident = self.ask(&["var", "GIT_COMMITTER_IDENT"]).map_err(|error| {
            Error::new(
                ErrorCode::GitIdentity,
                error.message,
                "set `user.name` and `user.email` with `git config`",
            )
        })?;
        Ok(ident.split_inclusive('>').next().unwrap_or_default().to_owned())
    }

    /// The commit that a branch is at, if it exists.
    pub fn tip(&self, branch: &str) -> Result<Option<String>> {
        self.resolve(&format!("refs/heads/{branch}"))
    }

    /// The commit that a name stands for, with the branch if it is one.
    pub fn find_head(&self, name: &str) -> Result<Head> {
        let ask = |flag, name: &str| {
            self.find(&["rev-parse", "--quiet", "--verify", flag, "--end-of-options", name])
        };
        let commit = ask("--revs-only", &format!("{name}^{{commit}}"))?.ok_or_else(|| {
            Error::new(
                ErrorCode::BadRevision,
                format_args!("`{}` names no commit", text::visible(name)),
                "name a branch, a tag or a commit that is fetched",
            )
        })?;
        let branch = ask("--symbolic-full-name", name)?
            .and_then(|full| Some(full.strip_prefix("refs/heads/")?.to_owned()));
        Ok(Head { branch, commit: Some(commit) })
    }

    /// The full names of all refs.
    pub fn refs(&self) -> Result<Vec<String>> {
        Ok(self.ask(&["for-each-ref", "--format=%(refname)"])?.lines().map(String::from).collect())
    }

    pub fn has_reftable(&self) -> bool {
        self.repository.has_reftable()
    }

    /// The branches that hold a commit, first those that are at it.
    pub fn branches_with(&self, commit: &str) -> Result<Vec<String>> {
        let list =
            |flag| self.ask(&["for-each-ref", "--format=%(refname:lstrip=2)", flag, commit, "refs/heads"]);
        Ok(list("--points-at")?.lines().chain(list("--contains")?.lines()).map(String::from).collect())
    }

    /// The folder of a work tree that has the branch checked out, or that is rebasing or bisecting it.
    pub(super) fn user_of(&self, branch: &str) -> Result<Option<String>> {
        let (common, full) = (&self.repository.common, format!("refs/heads/{branch}"));
        let linked = files::names(&common.join("worktrees"))
            .into_iter()
            .map(|name| common.join("worktrees").join(name));
        let is_busy = |git: &PathBuf| {
            let marks = ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"];
            marks
                .iter()
                .flat_map(|mark| std::fs::read_to_string(git.join(mark)))
                .any(|name| [branch, &full].contains(&name.trim()))
        };
        let busy = linked.chain([common.clone()]).find(is_busy).map(|git| git.display().to_string());
        let trees = self.ask(&["for-each-ref", "--format=%(refname) %(worktreepath)", &full])?;
        Ok(trees
            .lines()
            .find_map(|row| row.strip_prefix(&format!("{full} ")))
            .filter(|path| !path.is_empty())
            .map(String::from)
            .or(busy))
    }

    /// The full name of a branch that can be made, or moved without its files.
    pub(super) fn free_branch(&self, name: &str) -> Result<String> {
        let refuse = |why, hint: &str| {
            Err(Error::new(
                ErrorCode::BadBranch,
                format_args!("the branch {}: {why}", text::visible(name)),
                hint,
            ))
        };
        let (full, rename) = (format!("refs/heads/{name}"), "give --branch another name");
        if name.starts_with('-') || name == "HEAD" || self.find(&["check-ref-format", &full])?.is_none() {
            return refuse("git does not allow this name".to_owned(), rename);
        } else if let Some(folder) = self.user_of(name)? {
            return refuse(
                format!("it is checked out in {folder}"),
                "in that work tree, `--here -m MESSAGE` lands on it; or give --branch another name",
            );
        }
        let branches = self.ask(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"])?;
        let below = |one: &str, other: &str| one.starts_with(&format!("{other}/"));
        match branches.lines().find(|known| below(known, name) || below(name, known)) {
            Some(known) => refuse(format!("the branch {known} is in its way"), rename),
            None => Ok(full),
        }
    }
}

/// Bytes as a command's standard input. Unlike a pipe, it cannot block while the command waits to write.
pub(super) fn input(bytes: &[u8]) -> Result<File> {
    let fill = || {
        let mut file = File::from(rustix::fs::memfd_create("input", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes)?;
        file.rewind().map(|()| file)
    };
    fill().context("prepare git's input")
}

pub(super) fn output(command: &mut Command) -> Result<Vec<u8>> {
    succeeded(command.output().context("start git")?)
}

pub(super) fn line(command: &mut Command) -> Result<String> {
    output(command).map(|bytes| trimmed(&bytes))
}

/// The fields of an output that was asked for with `-z`.
pub(super) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|&byte| byte == 0).filter_map(|field| field.strip_suffix(b"\0"))
}

fn trimmed(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}

fn succeeded(output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = text::visible(text::tail(&trimmed(&output.stderr), 2000));
    let message = format!("git ended with {}: {said}", output.status);
    Err(Error::new(ErrorCode::Git, message, "mend what git names, and try again"))
}
