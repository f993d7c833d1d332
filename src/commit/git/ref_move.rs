//! The git side of an intent: one ref and some entries of the index move. The index moves first and can be put back.
//! The ref moves last, in one step, and that decides whether the landing has happened.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::host::{HostGit, input, output};
use super::versions::{GitEdits, LIST_INDEX, Mark, index_info, listed};
use crate::support::error::{Context, Result};
use crate::tree::RelPath;

/// An editor's `git status` holds the index for a moment, so it is waited for so many times.
const WAITS: (usize, Duration) = (40, Duration::from_millis(50));

/// Git compares each entry with each path that it is given. The next `git status` refreshes the rest.
const MOST_REFRESHED: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::commit) struct RefMove {
    pub(super) name: String,
    /// `None` on either side is no ref.
    pub(super) from: Option<String>,
    pub(super) to: Option<String>,
    /// Whether `to` comes before `from` in the history.
    pub(super) rewinds: bool,
    /// For the reflog.
    pub(super) reason: String,
    pub(super) index: GitEdits,
    /// A new entry loses the marks of the old one, and with them a private edit would go into the user's next commit.
    #[serde(default)]
    pub(super) marks: Vec<(RelPath, Mark)>,
}

impl RefMove {
    pub fn move_index(&self, git: &HostGit<'_>, lock: &File) -> Result<()> {
        self.write_index(git, lock, &self.index)
    }

    fn write_index(&self, git: &HostGit<'_>, lock: &File, edits: &GitEdits) -> Result<()> {
        on_index(git, lock, &["update-index", "-z", "--index-info"], &index_info(edits))?;
        for (kind, flag) in
            [(Mark::SkipWorktree, "--skip-worktree"), (Mark::AssumeUnchanged, "--assume-unchanged")]
        {
            let marked = self
                .marks
                .iter()
                .filter(|(path, mark)| *mark == kind && matches!(edits.get(path), Some((_, Some(_)))));
            on_index(
                git,
                lock,
                &["update-index", flag, "-z", "--stdin"],
                &names(marked.map(|(path, _)| path)),
            )?;
        }
        Ok(())
    }

    /// An entry that the user has staged anew since is left as it is.
    pub fn restore_index(&self, git: &HostGit<'_>, lock: &File) -> Result<()> {
        let staged = listed(&mut git.command(&LIST_INDEX))?;
        let moved = self.index.iter().filter(|(path, (_, new))| staged.get(*path) == new.as_ref());
        self.write_index(
            git,
            lock,
            &moved.map(|(path, (old, new))| (path.clone(), (new.clone(), old.clone()))).collect(),
        )
    }

    /// Fails unless the ref is still at `from`.
    pub fn move_ref(&self, git: &HostGit<'_>, lock: &File) -> Result<()> {
        let mut command = writer(git, lock, &["update-ref", "--no-deref", "-m", &self.reason])?;
        match &self.to {
            Some(to) => command.args([&self.name, to]),
            None => command.args(["-d", &self.name]),
        };
        output(command.arg(self.from.as_deref().unwrap_or_default()))?;
        // Until the index has the files' times, git's plumbing takes them for edited.
        let written = self
            .index
            .iter()
            .filter(|(path, (_, new))| new.is_some() && self.marks.iter().all(|(marked, _)| marked != *path));
        let refresh = ["add", "--refresh", "--pathspec-file-nul", "--pathspec-from-file=-"];
        on_index(git, lock, &refresh, &names(written.map(|(path, _)| path).take(MOST_REFRESHED))).or(Ok(()))
    }

    /// Also where the user has made further commits since.
    pub fn has_happened(&self, git: &HostGit<'_>) -> Result<bool> {
        match (git.resolve(&self.name)?, &self.to) {
            (Some(tip), Some(to)) => {
                let left = self.from.as_ref().filter(|_| self.rewinds);
                Ok(git.contains(&tip, to)? && !left.map_or(Ok(false), |left| git.contains(&tip, left))?)
            }
            (tip, to) => Ok(tip.is_none() && to.is_none()),
        }
    }
}

/// A command that finishes even if we are stopped or killed. It holds the project's lock as its standard output, so
/// no recovery starts before it has.
fn writer(git: &HostGit<'_>, lock: &File, args: &[&str]) -> Result<Command> {
    let mut command = git.command(args);
    command.process_group(0).stdout(lock.try_clone().context("start git")?);
    Ok(command)
}

fn names<'a>(paths: impl Iterator<Item = &'a RelPath>) -> Vec<u8> {
    paths.flat_map(|path| [path.bytes(), b"\0"].concat()).collect()
}

/// Runs a command that writes the index, unless it has no input.
fn on_index(git: &HostGit<'_>, lock: &File, args: &[&str], bytes: &[u8]) -> Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    // Git may look into files as it writes the index. Without attributes it runs no filter, which may have landed.
    let nothing = git.ask(&["hash-object", "-t", "tree", "--stdin"])?;
    let (mut waits, pause) = WAITS;
    loop {
        let mut command = writer(git, lock, args)?;
        match output(command.env("GIT_ATTR_SOURCE", &nothing).stdin(input(bytes)?)) {
            Err(error) if waits > 0 && error.message.contains("index.lock") => std::thread::sleep(pause),
            result => return result.map(drop),
        }
        waits -= 1;
    }
}
