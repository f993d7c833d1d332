//! A git tree in the making, in an index of our own. It only adds objects.

use std::process::Command;

use super::host::{HostGit, input, line, output};
use super::versions::{GitEdits, GitFiles, LIST_INDEX, index_info, listed};
use crate::commit::conflict::inseparable;
use crate::commit::git::versions;
use crate::project::store::Workroom;
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::text;
use crate::tree::{RelPath, beneath};

pub(super) struct TreeDraft<'a> {
    git: &'a HostGit<'a>,
    room: Workroom,
    pub files: GitFiles,
}

impl<'a> TreeDraft<'a> {
    pub fn of(git: &'a HostGit<'a>, commit: Option<&str>) -> Result<Self> {
        let mut draft = Self { git, room: git.project.store.workroom()?, files: GitFiles::new() };
        output(&mut draft.command(&["read-tree", commit.unwrap_or("--empty")]))?;
        draft.files = listed(&mut draft.command(&LIST_INDEX))?;
        Ok(draft)
    }

    fn command(&self, args: &[&str]) -> Command {
        self.git.with_index(&self.room.path().join("index"), args)
    }

    /// Gives each path its new version, and returns the id of the tree.
    pub fn write(&mut self, edits: &GitEdits) -> Result<String> {
        apply(&mut self.files, edits);
        output(self.command(&["update-index", "-z", "--index-info"]).stdin(input(&index_info(edits))?))?;
        // A partial clone would fetch each file that it lacks, only to see that it exists.
        line(&mut self.command(&["write-tree", "--missing-ok"]))
    }
}

pub(super) fn apply(files: &mut GitFiles, edits: &GitEdits) {
    for (path, (_, new)) in edits {
        match new {
            Some(file) => files.insert(path.clone(), file.clone()),
            None => files.remove(path),
        };
    }
}

/// What `edits` come to in `files`, which may differ from what they started from by the user's uncommitted work.
pub(super) fn carried(git: &HostGit<'_>, edits: &GitEdits, files: &GitFiles) -> Result<GitEdits> {
    let (mut carried, mut overlaps) = (GitEdits::new(), Vec::new());
    let stays = |other: &RelPath| files.contains_key(other) && !matches!(edits.get(other), Some((_, None)));
    for (path, (old, new)) in edits {
        if let Some(top) = path.folders().find(|top| files.get(top).is_some_and(|file| file.is_submodule())) {
            let message = format!("{path} lies in the submodule {top}, which a git commit here cannot hold");
            return Err(Error::new(ErrorCode::GitSubmodule, message, "land it without -m and --branch"));
        }
        let displaces =
            path.folders().any(|top| stays(&top)) || beneath(files, path).any(|(below, _)| stays(below));
        let held = files.get(path).cloned();
        match versions::merge(git, old, new, &held)? {
            Some(merged) if merged == held => {}
            Some(merged) if merged.is_none() || !displaces => {
                drop(carried.insert(path.clone(), (held, merged)))
            }
            _ => overlaps.push(path),
        }
    }
    if overlaps.is_empty() {
        return Ok(carried);
    }
    Err(inseparable(&format!("they overlap in {}", text::some(overlaps))))
}
