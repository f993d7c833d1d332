//! Runs git's plumbing in the user's repository. Hooks and the file monitor are off, since a change can land either.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use rustix::fs::MemfdFlags;

use crate::ErrorCode;
use crate::project::Project;
use crate::support::error::{Context, Error, Result};
use crate::support::text;
use crate::tree::{RelPath, Repository};

/// A caller that is itself a git hook has these set, for a repository that may be another.
const LOCATIONS: [&str; 7] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_ATTR_SOURCE",
];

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
    program: PathBuf,
}

impl<'a> HostGit<'a> {
    pub fn open(project: &'a Project) -> Result<Self> {
        let lacks =
            |what, hint| Error::new(ErrorCode::NoGit, format_args!("a git commit needs {what}"), hint);
        let repository = Repository::around(project.root.path())
            .ok_or_else(|| lacks("a repository", "run `git init`, or land without -m and --branch"))?;
        let program = project.host.which("git").ok_or_else(|| lacks("git on PATH", "install git"))?;
        let prefix = RelPath::within(&repository.top, project.root.path()).unwrap_or_default();
        Ok(Self { project, repository, prefix, program })
    }

    pub(super) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        let vars = self.project.host.vars.iter().filter(|(name, _)| LOCATIONS.iter().all(|own| name != own));
        command.env_clear().envs(vars).env("GIT_OPTIONAL_LOCKS", "0").env("GIT_LITERAL_PATHSPECS", "1");
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        command.args(args).current_dir(&self.repository.top).stdin(Stdio::null());
        command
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

    pub(super) fn contains(&self, tip: &str, commit: &str) -> Result<bool> {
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

    /// The full name of a branch that can be made.
    pub(super) fn new_branch(&self, name: &str) -> Result<String> {
        let refuse = |why| {
            let message = format!("--branch {}: {why}", text::visible(name));
            Err(Error::new(ErrorCode::BadBranch, message, "give the branch another name"))
        };
        let full = format!("refs/heads/{name}");
        if name.starts_with('-') || name == "HEAD" || self.find(&["check-ref-format", &full])?.is_none() {
            return refuse("git does not allow this name".to_owned());
        }
        let branches = self.ask(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"])?;
        let below = |one: &str, other: &str| format!("{one}/").starts_with(&format!("{other}/"));
        match branches.lines().find(|known| below(known, name) || below(name, known)) {
            Some(known) => refuse(format!("the branch {known} exists")),
            None if self.current_ref()? == full => refuse("that is the current branch".to_owned()),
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
