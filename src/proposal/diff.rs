//! Parses unified and git diffs, mails included, into one patch for each file. Pure.

use std::collections::HashSet;

use super::edit::{Edit, EditOp, Hunk, Origin, Patch, PatchKind, Tag};
use super::hunk::{self, Setting};
use super::markers::{is_fence, starts_commit};
use super::names::{Side, git_name, plain_names, side, without_top};
use super::prose::Prose;
use super::refusals::{EditCount, malformed};
use super::{git_header, shell};
use crate::support::error::Result;

struct Parser<'l, 'a> {
    lines: &'l [&'a [u8]],
    at: usize,
    setting: Setting,
    budget: EditCount,
    /// The files of one git diff, whose names all refer to the tree before it.
    group: Vec<Edit<'a>>,
    /// The paths that the group writes, and those that no later rename in it can start from.
    written: HashSet<Vec<u8>>,
    spent: HashSet<Vec<u8>>,
    edits: Vec<Edit<'a>>,
}

pub(super) fn parse<'a>(
    lines: &[&'a [u8]],
    final_newline: bool,
    prose: &mut Prose<'_, '_>,
) -> Result<Vec<Edit<'a>>> {
    let setting = Setting { fenced: false, from_git: false, final_newline };
    let mut parser = Parser {
        lines,
        at: 0,
        setting,
        budget: EditCount::default(),
        group: Vec::new(),
        written: HashSet::new(),
        spent: HashSet::new(),
        edits: Vec::new(),
    };
    let (mut in_message, mut prose_start) = (false, 0);
    while let Some(&line) = lines.get(parser.at) {
        let start = parser.at;
        if line.starts_with(b"diff --git ") {
            in_message = false;
            parser.git_file()?;
        } else if starts_commit(line) {
            parser.close_group();
            in_message = lines[parser.at + 1..]
                .iter()
                .take_while(|line| !starts_commit(line))
                .any(|line| line.starts_with(b"diff --git "));
            parser.at += 1;
        } else if in_message {
            parser.at += 1;
        } else if let Some(names) = parser.names() {
            parser.plain_file(names)?;
        } else {
            parser.loose_line(line)?;
            prose.pass(start)?;
            continue;
        }
        shell::check_before_diff(&lines[prose_start..start]).map_err(|problem| malformed(start, problem))?;
        prose_start = parser.at;
    }
    parser.close_group();
    Ok(parser.edits)
}

impl<'a> Parser<'_, 'a> {
    /// Takes a `---` line and its `+++` line.
    fn names(&mut self) -> Option<(Side, Side)> {
        let old = self.lines.get(self.at)?.strip_prefix(b"--- ")?;
        let new = self.lines.get(self.at + 1)?.strip_prefix(b"+++ ")?;
        self.at += 2;
        Some((side(old), side(new)))
    }

    fn loose_line(&mut self, line: &[u8]) -> Result<()> {
        if line.starts_with(b"@@") {
            // A reply may go on with the same file after some prose.
            let hunks = self.hunks()?;
            let last = self.group.last_mut().or(self.edits.last_mut()).map(|edit| &mut edit.op);
            let Some(EditOp::Patch(patch)) = last else {
                return Err(malformed(self.at - 1, "no `---` and `+++` lines name this hunk's file"));
            };
            patch.hunks.extend(hunks);
            return Ok(());
        }
        if line.starts_with(b"Binary files ") && line.ends_with(b" differ") {
            return Err(malformed(
                self.at,
                "the diff leaves out a binary file's bytes; make it with `git diff --binary`",
            ));
        }
        if [&b"diff --cc "[..], b"diff --combined ", b"+++ "].iter().any(|start| line.starts_with(start))
            || line.trim_ascii_start().starts_with(b"@@ -")
        {
            return Err(malformed(
                self.at,
                "this is no part of an ordinary diff; a merge's diff, or half a header, cannot be applied",
            ));
        }
        if line.starts_with(b"--- a/") && self.at + 1 == self.lines.len() {
            return Err(malformed(self.at, "the diff is cut short"));
        }
        self.setting.fenced ^= is_fence(line);
        self.at += 1;
        Ok(())
    }

    fn hunks(&mut self) -> Result<Vec<Hunk<'a>>> {
        let mut hunks = Vec::new();
        loop {
            let blank = self.lines[self.at..].iter().take_while(|line| line.is_empty()).count();
            if !self.lines.get(self.at + blank).is_some_and(|line| line.starts_with(b"@@")) {
                return Ok(hunks);
            }
            if !hunks.is_empty() {
                self.budget.spend()?;
            }
            let (hunk, next) = hunk::read(self.lines, self.at + blank, &self.setting)?;
            hunks.push(hunk);
            self.at = next;
        }
    }

    fn plain_file(&mut self, (old, new): (Side, Side)) -> Result<()> {
        let start = self.at - 2;
        self.budget.spend()?;
        self.close_group();
        self.setting.from_git = false;
        let hunks = self.hunks()?;
        // A real file may have that date too, but then the hunks show its lines.
        let is_absent = |side: &Side, other| {
            side.name.is_none()
                || side.at_epoch && hunks.iter().all(|hunk| hunk.without(other).next().is_none())
        };
        let kind = if is_absent(&old, Tag::Added) {
            PatchKind::Create
        } else if is_absent(&new, Tag::Removed) {
            PatchKind::Delete
        } else {
            PatchKind::Modify
        };
        let dated = old.dated && new.dated;
        let patch = Patch { kind, hunks, dated, plain_name: new.name.clone(), ..Patch::default() };
        if patch.hunks.is_empty()
            && (kind == PatchKind::Modify
                || self.lines.get(self.at).is_some_and(|line| line.starts_with(b"+")))
        {
            return Err(malformed(start, "no hunk starting with `@@` follows these file names"));
        }
        let (path, other_names) = plain_names(old.name, new.name, dated)
            .ok_or_else(|| malformed(start, "neither line names a file"))?;
        self.edits.push(Edit { path, other_names, op: EditOp::Patch(patch) });
        Ok(())
    }

    fn git_file(&mut self) -> Result<()> {
        let start = self.at;
        self.budget.spend()?;
        let mut path = git_name(&self.lines[start]["diff --git ".len()..]);
        let mut patch = Patch::default();
        self.at += 1;
        while git_header::read_line(self.lines, self.at, &mut patch, &mut path)? {
            self.at += 1;
        }
        self.setting.from_git = patch.ids.is_some();
        if let Some((Side { name: old, .. }, Side { name: new, .. })) = self.names() {
            patch.kind = if old.is_none() {
                PatchKind::Create
            } else if new.is_none() {
                PatchKind::Delete
            } else {
                patch.kind
            };
            if path.is_none() {
                let [old, new] =
                    [old, new].map(|name| name.map(|name| without_top(&name).unwrap_or(&name).to_vec()));
                patch.origin = patch.origin.or(old
                    .clone()
                    .filter(|old| new.as_ref().is_some_and(|new| new != old))
                    .map(|path| Origin { path, stays: false }));
                path = new.or(old);
            }
        }
        patch.hunks = self.hunks()?;
        patch.binary = git_header::binary(self.lines, self.at)?;
        self.at += patch.binary.as_ref().map_or(0, |binary| 2 + binary.lines.len());
        let empty_blob = |id: &[u8]| {
            id.starts_with(b"e69de") || id.starts_with(b"473a0") || id.iter().all(|&digit| digit == b'0')
        };
        let promised = patch.ids.is_some_and(|(old, new)| old != new && !empty_blob(new))
            || patch.kind == PatchKind::Modify && patch.origin.is_none() && patch.new_mode.is_none();
        let left_out = self.lines.get(self.at).is_some_and(|line| line.starts_with(b"Binary files "));
        if left_out && patch.kind == PatchKind::Delete {
            self.at += 1;
        } else if promised && !left_out && patch.hunks.is_empty() && patch.binary.is_none() {
            return Err(malformed(start, "no hunk follows this header; is the diff cut short?"));
        }
        let path = path.ok_or_else(|| malformed(start, "the header names no file"))?;
        self.join_group(path, patch);
        Ok(())
    }

    /// Diffs may be given one after another. A step that builds on an earlier one shows where the next begins.
    fn join_group(&mut self, path: Vec<u8>, mut patch: Patch<'a>) {
        let leaving = patch.origin.as_ref().filter(|origin| !origin.stays).map(|origin| origin.path.clone());
        if self.written.contains(&path) || leaving.as_ref().is_some_and(|path| self.spent.contains(path)) {
            self.close_group();
        }
        if patch.kind != PatchKind::Delete {
            self.written.insert(path.clone());
        }
        self.spent.insert(leaving.unwrap_or_else(|| path.clone()));
        patch.group = Some(self.edits.len());
        self.group.push(Edit::new(path, EditOp::Patch(patch)));
    }

    /// Deletions go first, since they may make room for the rest.
    fn close_group(&mut self) {
        self.group
            .sort_by_key(|edit| !matches!(edit.op, EditOp::Patch(Patch { kind: PatchKind::Delete, .. })));
        self.edits.append(&mut self.group);
        self.written.clear();
        self.spent.clear();
    }
}
