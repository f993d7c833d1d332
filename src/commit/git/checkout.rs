//! The tree of a git commit, as a change to a tree of ours. It writes only a new pack.

use std::collections::BTreeSet;

use super::host::HostGit;
use super::versions::{self, GitEdits, index_info};
use crate::scratch::{Base, Runner};
use crate::support::error::{Context, Result};
use crate::tree::{Change, ChangeBuilder, Delta, RelPath, Root, Tree};

/// The base that `commit` is, without the user's uncommitted work. `today` is the project.
pub(crate) fn base_of(runner: &Runner, commit: Option<&str>, today: &Base) -> Result<Base> {
    let git = HostGit::open(&runner.project)?;
    let mut paths = unlike_checkout(&git, commit)?;
    if !today.is_live() {
        paths.extend(today.unlike_today()?);
    }
    // These mean nothing to a check.
    let hidden = Vec::from_iter(runner.hidden().into_iter().chain(today.own_output()));
    paths.retain(|path| !hidden.iter().any(|top| path.starts_with(top)));
    let mut base = today.with(&leading_to(&git, commit, &today.tree(), &paths)?, &runner.project.store)?;
    base.commit = commit.map(String::from);
    Ok(base)
}

/// The paths of the project at which its files may differ from `commit`.
pub(crate) fn unlike_checkout(git: &HostGit<'_>, commit: Option<&str>) -> Result<BTreeSet<RelPath>> {
    let (uncommitted, rules) = (versions::uncommitted(git)?, Base::of(git.project).rules);
    let mut paths = differences(git, git.resolve("HEAD")?.as_deref(), commit)?;
    for path in uncommitted.iter().filter_map(|path| git.in_project(path)) {
        let is_there = git.project.root.mode(&path).is_ok_and(|mode| mode.is_some());
        if !is_there || rules.is_source(&path).context("read the project")? {
            paths.insert(path);
        }
    }
    Ok(paths)
}

/// The paths of the project at which two commits differ.
pub(crate) fn differences(
    git: &HostGit<'_>,
    one: Option<&str>,
    other: Option<&str>,
) -> Result<BTreeSet<RelPath>> {
    if one == other {
        return Ok(BTreeSet::new());
    }
    let edits = versions::edits_of(git, Some(&git.tree_name(one)?), &git.tree_name(other)?)?;
    Ok(edits.keys().filter_map(|path| git.in_project(path)).collect())
}

/// What gives these paths of `tree` their versions in `commit`, as a checkout would write them. A file keeps its
/// permissions where git could not tell them apart.
pub(crate) fn leading_to(
    git: &HostGit<'_>,
    commit: Option<&str>,
    tree: &Tree<'_>,
    paths: &BTreeSet<RelPath>,
) -> Result<Change> {
    if paths.is_empty() {
        return Ok(Change::default());
    }
    let files = versions::files_at(git, commit, paths.iter().map(|path| git.prefix.join(path.bytes())))?;
    let wanted: GitEdits = files
        .into_iter()
        .filter(|(_, file)| !file.is_submodule())
        .map(|(path, file)| (path, (None, Some(file))))
        .collect();
    let room = git.project.store.workroom()?;
    let read = || {
        let folder = git
            .repository
            .check_out(&git.project.host, &index_info(&wanted), room.path())?
            .join(git.prefix.as_path());
        std::fs::create_dir_all(&folder)?;
        let (written, mut builder) = (Root::open(&folder)?, ChangeBuilder::new(&git.project.store.packs()));
        for path in paths {
            let (old, mut new) = (tree.blob(&builder, path)?, builder.path(&written, path)?);
            if let Some((old, new)) =
                old.zip(new.as_mut()).filter(|(old, new)| old.mode.git() == new.mode.git())
            {
                new.mode = old.mode;
            }
            builder.set(path.clone(), Delta { old, new });
        }
        Ok::<_, std::io::Error>(builder.seal())
    };
    read().context("read the commit's files")
}
