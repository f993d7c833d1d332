//! Notices a `git switch` in a scratch. Work on another of the project's branches is a change to that branch, so the
//! scratch's base moves there. Only a git inside the fence reads the scratch's `.git`, and its word is checked.

use super::own_commits::ask_git;
use super::slot::Slot;
use crate::commit::{HostGit, checkout};
use crate::support::error::Result;
use crate::tree::{Head, Tree};

/// Reads the project's commits. Prints the last of them that `HEAD` descends from, and the branch that it is on.
const WHERE: &str = r#"
first=$(git rev-list --first-parent --ignore-missing HEAD --stdin | tail -n 1)
git rev-parse --quiet --verify "${first:-HEAD}${first:+^}"
git symbolic-ref --quiet --short HEAD || true
"#;

pub(super) fn notice(slot: &mut Slot<'_>) -> Result<()> {
    let own = slot.line.place().branch.as_ref().map(|name| format!("ref: refs/heads/{name}\n"));
    let (project, home) = (&slot.runner.project, slot.line.home.clone());
    let may_have_moved = |git: &HostGit<'_>, view: &crate::scratch::Workspace| {
        view.state.git_work && (git.has_reftable() || view.own_head().is_some_and(|head| Some(head) != own))
    };
    let Some(git) = HostGit::open(project)
        .ok()
        .filter(|git| git.is_at_top() && slot.view.as_ref().is_some_and(|view| may_have_moved(git, view)))
    else {
        return Ok(());
    };
    let mut said = Vec::new();
    let _ = ask_git(slot, &git, WHERE, &mut said)?;
    let said = String::from_utf8_lossy(&said);
    let (fork, name) = said.trim().split_once('\n').unwrap_or((said.trim(), ""));
    if fork.len() < 40 || !fork.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(());
    }
    let branches = git.branches_with(fork).unwrap_or_default();
    let named = branches.iter().find(|branch| *branch == name);
    let is_home = |branch: &String| home.branch.as_ref() == Some(branch);
    let stays_home = match named {
        Some(branch) => is_home(branch),
        None => {
            home.branch.as_deref() == Some(name)
                || branches.iter().any(is_home)
                || home.commit.as_ref().map_or(Ok(true), |own| git.contains(own, fork))?
        }
    };
    let switched = (!stays_home)
        .then(|| Head { branch: named.or(branches.first()).cloned(), commit: Some(fork.into()) });
    let (from, to) = (slot.line.place().commit.clone(), switched.as_ref().unwrap_or(&home).commit.clone());
    let Some(view) = slot.view.as_ref().filter(|_| switched != slot.line.switched) else { return Ok(()) };
    let (files, paths) =
        (view.snapshot(project)?, checkout::differences(&git, from.as_deref(), to.as_deref())?);
    let shift = checkout::leading_to(&git, to.as_deref(), &Tree::of(&files).with(&view.delta), &paths)?;
    slot.line.switched = switched;
    slot.shift_base(&shift, "git switch")
}
