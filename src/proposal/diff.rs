//! Parses unified and git diffs, mails included, into one patch for each file. Pure.

use std::collections::HashSet;

use super::edit::{Binary, Edit, GitMode, Op, Origin, Patch, PatchKind};
use super::hunk::{self, Setting};
use super::names::{file_name, git_name, plain_names, without_top};
use super::{Budget, Format, is_fence, malformed, reject_other_format};
use crate::support::error::Result;
use crate::tree::unquote;

/// The first line of a mail from `git format-patch`, or of a commit in `git log`.
pub(super) fn starts_commit(line: &[u8]) -> bool {
    let id = line.strip_prefix(b"From ").or_else(|| line.strip_prefix(b"commit "));
    id.is_some_and(|id| id.len() >= 40 && id[..40].iter().all(u8::is_ascii_hexdigit))
}

struct Parser<'l, 'a> {
    lines: &'l [&'a [u8]],
    at: usize,
    setting: Setting,
    budget: Budget,
    /// The files of one git diff, whose names all refer to the tree before it.
    group: Vec<Edit<'a>>,
    written: HashSet<Vec<u8>>,
    edits: Vec<Edit<'a>>,
}

pub(super) fn parse<'a>(lines: &[&'a [u8]], final_newline: bool) -> Result<Vec<Edit<'a>>> {
    let setting = Setting { fenced: false, from_git: false, final_newline };
    let mut parser = Parser {
        lines,
        at: 0,
        setting,
        budget: Budget::default(),
        group: Vec::new(),
        written: HashSet::new(),
        edits: Vec::new(),
    };
    let mut in_message = false;
    while let Some(&line) = lines.get(parser.at) {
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
        }
    }
    parser.close_group();
    Ok(parser.edits)
}

type Names = (Option<Vec<u8>>, Option<Vec<u8>>);

impl<'a> Parser<'_, 'a> {
    /// Takes a `---` line and its `+++` line.
    fn names(&mut self) -> Option<Names> {
        let old = self.lines.get(self.at)?.strip_prefix(b"--- ")?;
        let new = self.lines.get(self.at + 1)?.strip_prefix(b"+++ ")?;
        self.at += 2;
        Some((file_name(old), file_name(new)))
    }

    fn loose_line(&mut self, line: &[u8]) -> Result<()> {
        if line.starts_with(b"@@") {
            // A reply may go on with the same file after some prose.
            let hunks = self.hunks()?;
            let last = self.group.last_mut().or(self.edits.last_mut()).map(|edit| &mut edit.op);
            let Some(Op::Patch(patch)) = last else {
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
        reject_other_format(self.lines, self.at, Format::Diff)?;
        self.setting.fenced ^= is_fence(line);
        self.at += 1;
        Ok(())
    }

    fn hunks(&mut self) -> Result<Vec<super::edit::Hunk<'a>>> {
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

    fn plain_file(&mut self, (old, new): Names) -> Result<()> {
        let start = self.at - 2;
        self.budget.spend()?;
        self.close_group();
        self.setting.from_git = false;
        let kind = if old.is_none() {
            PatchKind::Create
        } else if new.is_none() {
            PatchKind::Delete
        } else {
            PatchKind::Modify
        };
        let patch = Patch { kind, hunks: self.hunks()?, ..Patch::default() };
        if patch.hunks.is_empty()
            && (kind == PatchKind::Modify
                || self.lines.get(self.at).is_some_and(|line| line.starts_with(b"+")))
        {
            return Err(malformed(start, "no hunk starting with `@@` follows these file names"));
        }
        let (path, other_names) =
            plain_names(old, new).ok_or_else(|| malformed(start, "neither line names a file"))?;
        self.edits.push(Edit { path, other_names, op: Op::Patch(patch) });
        Ok(())
    }

    fn git_file(&mut self) -> Result<()> {
        let start = self.at;
        self.budget.spend()?;
        let mut path = git_name(&self.lines[start]["diff --git ".len()..]);
        let mut patch = Patch::default();
        self.at += 1;
        while self.git_header(&mut patch, &mut path)? {
            self.at += 1;
        }
        self.setting.from_git = patch.ids.is_some();
        if let Some((old, new)) = self.names() {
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
        patch.binary = self.binary()?;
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
        if self.written.contains(&path)
            || patch
                .origin
                .as_ref()
                .is_some_and(|origin| !origin.stays && self.written.contains(&origin.path))
        {
            self.close_group();
        }
        if patch.kind != PatchKind::Delete {
            self.written.insert(path.clone());
        }
        self.group.push(Edit::new(path, Op::Patch(patch)));
        Ok(())
    }

    /// Reads one extended header line, and says whether it was one.
    fn git_header(&self, patch: &mut Patch<'a>, path: &mut Option<Vec<u8>>) -> Result<bool> {
        let Some(&line) = self.lines.get(self.at) else { return Ok(false) };
        let after = |label: &str| line.strip_prefix(label.as_bytes());
        let name = |text: &[u8]| unquote(text).map_or(text.to_vec(), |(name, _)| name);
        let mode = |text: &[u8]| match text.trim_ascii() {
            b"120000" => Ok(Some(GitMode::Link)),
            b"160000" => Err(malformed(self.at, "a submodule's commit is no file; leave it out of the diff")),
            [b'1', b'0', b'0', owner @ b'0'..=b'7', _, _] => {
                Ok(Some(if owner & 1 == 1 { GitMode::Executable } else { GitMode::Plain }))
            }
            _ => Err(malformed(self.at, "the file mode is unknown")),
        };
        if let Some(text) = after("old mode ") {
            patch.old_mode = mode(text)?;
        } else if let Some(text) = after("new mode ") {
            patch.new_mode = mode(text)?;
        } else if let Some(text) = after("new file mode ") {
            (patch.kind, patch.new_mode) = (PatchKind::Create, mode(text)?);
        } else if let Some(text) = after("deleted file mode ") {
            (patch.kind, patch.old_mode) = (PatchKind::Delete, mode(text)?);
        } else if let Some(text) = after("rename from ").or_else(|| after("copy from ")) {
            patch.origin = Some(Origin { path: name(text), stays: line.starts_with(b"copy") });
        } else if let Some(text) = after("rename to ").or_else(|| after("copy to ")) {
            *path = Some(name(text));
        } else if let Some(text) = after("index ") {
            let mut words = text.split(|&byte| byte == b' ').filter(|word| !word.is_empty());
            let ids = words.next().unwrap_or_default();
            patch.ids = memchr::memmem::find(ids, b"..").map(|at| (&ids[..at], &ids[at + 2..]));
            patch.old_mode = words.next().map_or(Ok(patch.old_mode), mode)?;
        } else {
            return Ok(after("similarity index ").or_else(|| after("dissimilarity index ")).is_some());
        }
        Ok(true)
    }

    /// Takes the forward half of a binary patch; the reverse half is passed over as prose.
    fn binary(&mut self) -> Result<Option<Binary<'a>>> {
        if self.lines.get(self.at).is_none_or(|line| line.trim_ascii() != b"GIT binary patch") {
            return Ok(None);
        }
        let header =
            self.lines.get(self.at + 1).and_then(|line| str::from_utf8(line).ok()?.trim().split_once(' '));
        let Some((kind @ ("literal" | "delta"), Ok(size))) = header.map(|(kind, size)| (kind, size.parse()))
        else {
            return Err(malformed(self.at, "the binary patch has no `literal` or `delta` line"));
        };
        let lines: Vec<_> = self.lines[self.at + 2..]
            .iter()
            .map(|line| line.trim_ascii_end())
            .take_while(|line| !line.is_empty() && !is_fence(line))
            .collect();
        self.at += 2 + lines.len();
        Ok(Some(Binary { is_delta: kind == "delta", size, lines }))
    }

    /// Orders a git diff so that each step finds the tree that it refers to: copies first, then deletions, then
    /// renames, each after the one that frees its target.
    fn close_group(&mut self) {
        fn source<'e>(edit: &'e Edit<'_>) -> Option<&'e Origin> {
            if let Op::Patch(patch) = &edit.op { patch.origin.as_ref() } else { None }
        }
        let freed: HashSet<_> = self
            .group
            .iter()
            .filter_map(source)
            .filter(|origin| !origin.stays)
            .map(|origin| origin.path.clone())
            .collect();
        let waits = |path: &[u8]| {
            freed.contains(path) || memchr::memchr_iter(b'/', path).any(|at| freed.contains(&path[..at]))
        };
        self.group.sort_by_cached_key(|edit| match (source(edit), &edit.op) {
            (Some(origin), _) if origin.stays => 0,
            (_, Op::Patch(Patch { kind: PatchKind::Delete, .. })) => 1,
            (Some(_), _) => 2 + u8::from(waits(&edit.path)),
            _ => 4,
        });
        self.edits.append(&mut self.group);
        self.written.clear();
    }
}
