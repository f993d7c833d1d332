//! A file as git records it: reading such files from listings, and merging them three ways. It only adds blobs.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::host::{HostGit, fields, input, line, output};
use crate::support::error::Result;
use crate::tree::RelPath;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct GitFile {
    pub mode: String,
    pub id: String,
}

impl GitFile {
    fn new(mode: &str, id: &str) -> Option<Self> {
        (mode != "000000").then(|| Self { mode: mode.into(), id: id.into() })
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    fn is_regular(&self) -> bool {
        self.mode.starts_with("100")
    }
}

/// What a path holds, if anything.
pub(super) type GitVersion = Option<GitFile>;
/// By their paths in the work tree.
pub(super) type GitFiles = BTreeMap<RelPath, GitFile>;
/// Each path's old and new version.
pub(super) type GitEdits = BTreeMap<RelPath, (GitVersion, GitVersion)>;

pub(super) const LIST_INDEX: [&str; 3] = ["ls-files", "--stage", "-z"];

/// Runs `LIST_INDEX`. A path with unresolved conflicts gets a version that merges with no other.
pub(super) fn listed(command: &mut Command) -> Result<GitFiles> {
    let file = |record: &[u8]| {
        let (header, path) = record.split_at(memchr::memchr(b'\t', record)?);
        let [mode, id, stage] = str::from_utf8(header).ok()?.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let file = if stage == "0" { GitFile::new(mode, id) } else { GitFile::new("unmerged", "") };
        RelPath::new(&path[1..]).zip(file)
    };
    Ok(fields(&output(command)?).filter_map(file).collect())
}

/// The input of `update-index -z --index-info` that gives each path its new version. Deletions come first, since a
/// file may take the place of a folder.
pub(super) fn index_info(edits: &GitEdits) -> Vec<u8> {
    let (mut deletions, mut writes) = (Vec::new(), Vec::new());
    for (path, versions) in edits {
        let (list, mode, file) = match versions {
            (_, Some(new)) => (&mut writes, &*new.mode, new),
            (Some(old), None) => (&mut deletions, "0", old),
            (None, None) => continue,
        };
        list.extend([format!("{mode} {}\t", file.id).as_bytes(), path.bytes(), b"\0"].concat());
    }
    [deletions, writes].concat()
}

/// The versions that these paths have in a commit.
pub(super) fn files_at(
    git: &HostGit<'_>,
    commit: Option<&str>,
    paths: impl Iterator<Item = RelPath>,
) -> Result<GitFiles> {
    // Git compares each entry with each path that it is given, and a command line has its limit.
    const MOST_NAMED: usize = 200;
    let (Some(commit), paths) = (commit, BTreeSet::from_iter(paths)) else { return Ok(GitFiles::new()) };
    let named = paths.iter().filter(|_| paths.len() <= MOST_NAMED).map(RelPath::as_path);
    let listing = output(git.command(&["ls-tree", "-r", "-z", commit, "--"]).args(named))?;
    let file = |record: &[u8]| {
        let (header, path) = record.split_at(memchr::memchr(b'\t', record)?);
        let [mode, _, id] = str::from_utf8(header).ok()?.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        RelPath::new(&path[1..]).filter(|path| paths.contains(path)).zip(GitFile::new(mode, id))
    };
    Ok(fields(&listing).filter_map(file).collect())
}

/// The paths of the project that are staged, edited or untracked, or at which git was told not to look.
pub(super) fn uncommitted(git: &HostGit<'_>) -> Result<BTreeSet<RelPath>> {
    let list = |args: &[&str]| output(git.command(args).arg("--").arg(git.project.root.path()));
    let status = list(&[
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--untracked-files=all",
        "--ignore-submodules=all",
    ])?;
    let unwatched = marks(git)?
        .into_iter()
        .map(|(path, _)| path)
        // A sparse checkout lacks most of those.
        .filter(|path| git.repository.top.join(path.as_path()).symlink_metadata().is_ok());
    Ok(fields(&status).filter_map(|record| RelPath::new(record.get(3..)?)).chain(unwatched).collect())
}

/// How the index marks a file at which git is not to look.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Mark {
    SkipWorktree,
    AssumeUnchanged,
}

pub(super) fn marks(git: &HostGit<'_>) -> Result<Vec<(RelPath, Mark)>> {
    let tagged = output(&mut git.command(&["ls-files", "-v", "-z"]))?;
    let marks = fields(&tagged).filter(|record| record.len() > 2).flat_map(|record| {
        let marks = [
            (record[0].eq_ignore_ascii_case(&b'S'), Mark::SkipWorktree),
            (record[0].is_ascii_lowercase(), Mark::AssumeUnchanged),
        ];
        marks
            .into_iter()
            .filter(|(has, _)| *has)
            .filter_map(|(_, mark)| Some((RelPath::new(&record[2..])?, mark)))
    });
    Ok(marks.collect())
}

/// What `commit` does to `from`, or else to its own first parent.
pub(super) fn edits_of(git: &HostGit<'_>, from: Option<&str>, commit: &str) -> Result<GitEdits> {
    let mut command = git.command(&[
        "diff-tree",
        "-r",
        "-z",
        "--root",
        "--no-commit-id",
        "--no-renames",
        "--diff-merges=first-parent",
    ]);
    let raw = output(command.args(from).args([commit, "--"]))?;
    let edit = |[header, path]: &[&[u8]; 2]| {
        let words: Vec<_> = str::from_utf8(header).ok()?.strip_prefix(':')?.split(' ').collect();
        let [old_mode, new_mode, old, new, _] = words[..] else { return None };
        Some((RelPath::new(path)?, (GitFile::new(old_mode, old), GitFile::new(new_mode, new))))
    };
    Ok(Vec::from_iter(fields(&raw)).as_chunks().0.iter().filter_map(edit).collect())
}

/// Makes the step from `old` to `new` in `onto`. `None` where the two overlap.
pub(super) fn merge(
    git: &HostGit<'_>,
    old: &GitVersion,
    new: &GitVersion,
    onto: &GitVersion,
) -> Result<Option<GitVersion>> {
    let (old, new, onto) = match (old, new, onto) {
        _ if onto == old || onto == new => return Ok(Some(new.clone())),
        _ if old == new => return Ok(Some(onto.clone())),
        (Some(old), None, Some(onto)) if old.id == onto.id => return Ok(Some(None)),
        (Some(old), Some(new), Some(onto)) if [old, new, onto].iter().all(|file| file.is_regular()) => {
            (old, new, onto)
        }
        _ => return Ok(None),
    };
    let mode = if new.mode == old.mode { onto.mode.clone() } else { new.mode.clone() };
    let id = if new.id == old.id {
        Some(onto.id.clone())
    } else if onto.id == old.id {
        Some(new.id.clone())
    } else {
        merge_text(git, [old, new, onto])?
    };
    Ok(id.map(|id| Some(GitFile { mode, id })))
}

fn merge_text(git: &HostGit<'_>, files: [&GitFile; 3]) -> Result<Option<String>> {
    let [old, new, onto] = files.map(|file| output(&mut git.command(&["cat-file", "blob", &file.id])));
    let (old, new, onto) = (old?, new?, onto?);
    if [&old, &new, &onto].iter().any(|bytes| bytes.contains(&0)) {
        return Ok(None);
    }
    let Ok(merged) = diffy::merge_bytes(&old, &new, &onto) else { return Ok(None) };
    line(git.command(&["hash-object", "-w", "--stdin"]).stdin(input(&merged)?)).map(Some)
}
