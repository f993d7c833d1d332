//! Applies edits in order to the files in memory. All apply, and yield a sealed change, or none does.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::edit::{Edit, Failure, GitMode, Op, Patch, PatchKind, Tag};
use super::elision::{elision, is_elision};
use super::encoding::{BOM, through_text};
use super::files::{Data, File, Files};
use super::replace::Placed;
use super::{binary, replace, splice};
use crate::support::error::{Context, Result};
use crate::support::text;
use crate::tree::{Change, Mode, RelPath, Rules};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Applied,
    NotFound,
    Ambiguous,
    Error,
}

/// What became of one edit.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct EditResult {
    pub path: String,
    pub op: String,
    pub status: Status,
    pub detail: String,
    /// The file's hash after all the edits, if they all applied.
    pub sha256: Option<String>,
}

pub(crate) struct Applied {
    pub results: Vec<EditResult>,
    /// `None` if any edit failed.
    pub change: Option<Change>,
    pub warnings: Vec<String>,
}

struct Draft<'a> {
    files: Files<'a>,
    umask: u32,
    index: usize,
    warnings: Vec<String>,
}

/// The path that an edit wrote, and where its anchor was.
type Done = Result<(RelPath, Option<Placed>), Failure>;

/// Applies `edits` to the base of `rules` with `earlier` on top. The pack is made in `packs`.
pub(crate) fn apply(edits: &[Edit<'_>], rules: &Rules, earlier: &Change, packs: &Path) -> Result<Applied> {
    let mut draft = Draft {
        files: Files::new(rules, earlier),
        umask: crate::support::host::umask(),
        index: 0,
        warnings: Vec::new(),
    };
    let (mut results, mut paths) = (Vec::with_capacity(edits.len()), Vec::with_capacity(edits.len()));
    for (index, edit) in edits.iter().enumerate() {
        draft.index = index;
        let op = edit.op.name().to_owned();
        let (path, status, detail) = match draft.edit(edit) {
            Ok((path, None)) => (Some(path), Status::Applied, op.clone()),
            Ok((path, Some((level, line)))) => {
                (Some(path), Status::Applied, format!("{op} level={} line={}", level as u8, line + 1))
            }
            Err(Failure::NotFound(why)) => (None, Status::NotFound, why),
            Err(Failure::Ambiguous(why)) => (None, Status::Ambiguous, why),
            Err(Failure::Error(why)) => (None, Status::Error, why),
        };
        let shown = path
            .clone()
            .map_or_else(|| text::head(&String::from_utf8_lossy(&edit.path), 4096).to_owned(), String::from);
        results.push(EditResult { path: shown, op, status, detail: text::visible(&detail), sha256: None });
        paths.push(path);
    }
    let Draft { mut files, warnings, .. } = draft;
    for (index, problem) in files.misplaced().context("read the project")? {
        (results[index].status, results[index].detail) = (Status::Error, problem);
    }
    if results.iter().any(|result| result.status != Status::Applied) {
        return Ok(Applied { results, change: None, warnings });
    }
    let change = files.seal(packs).context("seal the change")?;
    for (result, path) in results.iter_mut().zip(paths.iter().flatten()) {
        let entry = change
            .files()
            .get(path)
            .map_or_else(|| rules.root().entry(path).ok().flatten(), |delta| delta.after());
        result.sha256 = entry.map(|entry| entry.sha256.to_string());
    }
    Ok(Applied { results, change: Some(change), warnings })
}

fn missing(path: &RelPath) -> Failure {
    Failure::NotFound(format!("the file {path} does not exist"))
}

fn occupied(path: &RelPath) -> Failure {
    Failure::Error(format!("{path} exists already; edit it, or delete it first"))
}

impl Draft<'_> {
    fn edit(&mut self, edit: &Edit<'_>) -> Done {
        match &edit.op {
            Op::Invalid { problem, .. } => Err(Failure::Error(problem.clone())),
            Op::Replace(change) => {
                let (path, file) = self.existing(edit, true)?;
                let bytes = self.files.bytes(file.data)?;
                let (bytes, placed) =
                    through_text(&bytes, [&change.replace[..]], |text| replace::apply(text, change))?;
                self.watch_for_elision(&path, super::lines(&change.search), super::lines(&change.replace));
                self.put(path, File { data: Data::Bytes(bytes), ..file }, Some(placed))
            }
            Op::Write { content, overwrite } => {
                let path = self.files.resolve(&edit.path, true)?;
                let old = self.files.get(&path)?;
                let mode = old.as_ref().map_or(self.mode(None, None), |file| file.mode);
                if let Some(old) = old.filter(|_| !overwrite || super::lines(content).any(is_elision)) {
                    let bytes = self.files.bytes(old.data)?;
                    if !overwrite && !bytes.is_empty() {
                        return Err(occupied(&path));
                    }
                    self.watch_for_elision(&path, super::lines(&bytes), super::lines(content));
                }
                self.put(path, File { mode, data: Data::Bytes(content.clone()) }, None)
            }
            Op::Delete => {
                let (path, _) = self.existing(edit, false)?;
                self.files.set(path.clone(), None, self.index);
                Ok((path, None))
            }
            Op::Rename { to } => {
                let (from, file) = self.existing(edit, false)?;
                let to = self.free(to, Some(&from))?;
                self.files.set(from, None, self.index);
                self.put(to, file, None)
            }
            Op::Patch(patch) => self.patch(edit, patch),
        }
    }

    fn put(&mut self, path: RelPath, file: File, placed: Option<Placed>) -> Done {
        self.files.set(path.clone(), Some(file), self.index);
        Ok((path, placed))
    }

    /// The first of the edit's names that is a file.
    fn existing(&mut self, edit: &Edit<'_>, follow: bool) -> Result<(RelPath, File), Failure> {
        let first = self.files.resolve(&edit.path, follow)?;
        if let Some(file) = self.files.get(&first)? {
            return Ok((first, file));
        }
        let windows: Vec<_> = edit.path.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect();
        for name in edit.other_names.iter().chain([&windows]) {
            if let Ok(path) = self.files.resolve(name, follow)
                && let Some(file) = self.files.get(&path)?
            {
                return Ok((path, file));
            }
        }
        Err(missing(&first))
    }

    /// A path at which there is no file, but perhaps the one that is leaving.
    fn free(&mut self, name: &[u8], leaving: Option<&RelPath>) -> Result<RelPath, Failure> {
        let path = self.files.resolve(name, false)?;
        if self.files.mode(&path)?.is_some() && Some(&path) != leaving {
            Err(occupied(&path))
        } else {
            Ok(path)
        }
    }

    /// Git knows only whether a file can be run, so the other bits stay, or come from the umask.
    fn mode(&self, old: Option<Mode>, wanted: Option<GitMode>) -> Mode {
        let bits = if let Some(Mode::File(bits)) = old { bits } else { 0o666 & !self.umask };
        match wanted {
            None => old.unwrap_or(Mode::File(bits)),
            Some(GitMode::Link) => Mode::Link,
            Some(GitMode::Plain) => Mode::File(bits & 0o666),
            Some(GitMode::Executable) => Mode::File(bits | (bits & 0o444) >> 2),
        }
    }

    fn patch(&mut self, edit: &Edit<'_>, patch: &Patch<'_>) -> Done {
        let only_adds = !patch.hunks.is_empty()
            && patch.hunks.iter().all(|hunk| !hunk.in_envelope && hunk.without(Tag::Added).next().is_none());
        let follow = patch.old_mode != Some(GitMode::Link) && patch.kind == PatchKind::Modify;
        let (from, old) = match (&patch.origin, patch.kind) {
            (Some(origin), _) => self
                .existing(&Edit::new(&origin.path[..], Op::Delete), false)
                .map(|(path, file)| (Some(path), Some(file)))?,
            (None, PatchKind::Create) => (None, None),
            (None, _) => match self.existing(edit, follow) {
                Err(Failure::NotFound(_)) if only_adds && patch.hunks[0].stated.unwrap_or(0) == 0 => {
                    (None, None)
                }
                other => other.map(|(path, file)| (Some(path), Some(file)))?,
            },
        };
        let mode = self.mode(old.as_ref().map(|file| file.mode), patch.new_mode);
        let (data, placed) = match old.map(|file| file.data) {
            Some(data)
                if patch.hunks.is_empty()
                    && patch.binary.is_none()
                    && patch.ids.is_none()
                    && mode != Mode::Link =>
            {
                (data, None)
            }
            data => {
                let old = data.map(|data| self.files.bytes(data)).transpose()?;
                patched(old.as_deref(), patch).map(|(bytes, placed)| (Data::Bytes(bytes), placed))?
            }
        };
        if let (PatchKind::Delete, Some(path)) = (patch.kind, &from) {
            if !patch.hunks.is_empty()
                && matches!(&data, Data::Bytes(left) if !left.is_empty() && left != BOM)
            {
                return Err(Failure::NotFound("the file holds more than the diff deletes".into()));
            }
            self.files.set(path.clone(), None, self.index);
            return Ok((path.clone(), None));
        }
        if mode == Mode::Link
            && matches!(&data, Data::Bytes(target) if target.is_empty() || target.len() >= 4096 || target.contains(&0))
        {
            return Err(Failure::Error("no symlink can have this target".into()));
        }
        let path = match (from, &patch.origin) {
            (Some(path), None) => path,
            (from, origin) => {
                let leaving = from.filter(|_| origin.as_ref().is_some_and(|origin| !origin.stays));
                leaving.into_iter().for_each(|path| self.files.set(path, None, self.index));
                self.free(&edit.path, None)?
            }
        };
        for hunk in &patch.hunks {
            self.watch_for_elision(&path, hunk.tagged(Tag::Removed), hunk.tagged(Tag::Added));
        }
        self.put(path, File { mode, data }, placed)
    }

    fn watch_for_elision<'l>(
        &mut self,
        path: &RelPath,
        old: impl Iterator<Item = &'l [u8]>,
        new: impl Iterator<Item = &'l [u8]>,
    ) {
        let warning = |comment| format!("{path}: code may have been dropped for the comment `{comment}`");
        self.warnings.extend(elision(old, new).map(warning));
    }
}

fn patched(old: Option<&[u8]>, patch: &Patch<'_>) -> Result<(Vec<u8>, Option<Placed>), Failure> {
    if let Some(binary) = &patch.binary {
        return Ok((binary::apply(binary, patch.ids, old)?, None));
    }
    let (bytes, hunks) = (old.unwrap_or_default(), &patch.hunks);
    // Models make up ids too, so they count only where they are the file's.
    let is_own = |id: &[u8]| id.len() >= 4 && crate::tree::git_blob_id(bytes).as_bytes().starts_with(id);
    if hunks.is_empty() {
        let stale = patch.kind == PatchKind::Delete
            && patch.ids.is_some_and(|(id, _)| id.len() <= 40 && !is_own(id) && !id.starts_with(b"473a0"));
        return if stale {
            Err(Failure::NotFound("the file holds other bytes than the diff deletes".into()))
        } else {
            Ok((bytes.to_vec(), None))
        };
    }
    let plain = bytes.is_ascii() && !bytes.contains(&b'\r');
    let verbatim = patch.ids.is_some_and(|(id, _)| plain || is_own(id));
    let shows_mark = hunks.iter().any(|hunk| hunk.without(Tag::Added).any(|line| line.text.starts_with(BOM)));
    let apply = |text: &[u8]| splice::apply(text, hunks, verbatim);
    let added = hunks.iter().flat_map(|hunk| hunk.tagged(Tag::Added));
    let (new, placed) =
        if verbatim || shows_mark { apply(bytes) } else { through_text(bytes, added, apply) }?;
    Ok((new, Some(placed)))
}
