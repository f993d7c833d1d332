//! Applies one file's patch to a draft: its names, its mode, and its hunks or binary data.

use std::collections::{HashMap, HashSet};

use super::draft::{Done, Draft};
use super::edit::{Edit, EditOp, Failure, GitMode, Patch, PatchKind, Tag, Tolerance, Tolerances};
use super::encoding::{BOM, through_text};
use super::files::{Data, File};
use super::ladder::Placed;
use super::locate::Trust;
use super::splice::Splice;
use super::{binary, cuts};
use crate::tree::{Mode, RelPath, git_blob_id};

/// What the patches of one proposal know of each other.
pub(super) struct Patcher<'e, 'a> {
    edits: &'e [Edit<'a>],
    /// By a plain diff's top folder, how many bytes of a name come before the project's own path.
    prefixes: HashMap<&'e [u8], usize>,
    group: Option<usize>,
    /// By edit, the file that a rename or a copy starts from, as it was before its group.
    origins: HashMap<usize, (RelPath, File)>,
    /// The symlinks that have been renamed or deleted. Git may still take them to be in the way.
    gone_links: HashSet<RelPath>,
}

fn patch_of<'e, 'a>(edit: &'e Edit<'a>) -> Option<&'e Patch<'a>> {
    if let EditOp::Patch(patch) = &edit.op { Some(patch) } else { None }
}

fn top_folder(name: &[u8]) -> Option<&[u8]> {
    memchr::memchr(b'/', name).map(|slash| &name[..slash])
}

impl<'e, 'a> Patcher<'e, 'a> {
    /// A new file has nothing to be found by, so the diff's other files show how its name is to be read.
    pub fn new(draft: &mut Draft<'_>, edits: &'e [Edit<'a>]) -> Self {
        let mut prefixes = HashMap::new();
        for (edit, patch) in edits.iter().filter_map(|edit| Some((edit, patch_of(edit)?))) {
            if let Some(name) = patch.plain_name.as_deref().filter(|_| patch.kind != PatchKind::Create)
                && let Some(top) = top_folder(name).filter(|top| !prefixes.contains_key(top))
                && let Ok((path, _)) = draft.existing(edit, false)
                && let Some(prefix) = name.strip_suffix(path.bytes())
            {
                prefixes.insert(top, prefix.len());
            }
        }
        draft.tolerances.clear();
        Self { edits, prefixes, group: None, origins: HashMap::new(), gone_links: HashSet::new() }
    }

    /// All the names of a git diff refer to the tree before it, so that two files can even trade places.
    fn open_group(&mut self, draft: &mut Draft<'_>, group: usize) {
        let patches = self.edits.iter().enumerate().skip(draft.index);
        let patches = patches.map_while(|(index, edit)| {
            Some((index, patch_of(edit).filter(|patch| patch.group == Some(group))?))
        });
        let mut leaving = Vec::new();
        for (index, origin) in patches.filter_map(|(index, patch)| Some((index, patch.origin.as_ref()?))) {
            if let Ok((path, file)) = draft.existing(&Edit::new(&origin.path[..], EditOp::Delete), false)
                && path.bytes() == origin.path
            {
                leaving.extend((!origin.stays).then(|| (path.clone(), index)));
                if !origin.stays && file.mode == Mode::Link {
                    self.gone_links.insert(path.clone());
                }
                self.origins.insert(index, (path, file));
            }
        }
        leaving.into_iter().for_each(|(path, index)| draft.files.set(path, None, index));
        draft.tolerances.clear();
        self.group = Some(group);
    }

    /// The file that the patch starts from. That of a rename is then gone from the draft.
    fn old_file(
        &mut self,
        draft: &mut Draft<'_>,
        edit: &Edit<'_>,
        patch: &Patch<'_>,
    ) -> Result<Option<(RelPath, File)>, Failure> {
        if let Some(group) = patch.group.filter(|&group| self.group != Some(group)) {
            self.open_group(draft, group);
        }
        if let Some(found) = self.origins.remove(&draft.index) {
            return Ok(Some(found));
        }
        if let Some(origin) = &patch.origin {
            let (path, file) = draft.existing(&Edit::new(&origin.path[..], EditOp::Delete), false)?;
            if !origin.stays {
                draft.files.set(path.clone(), None, draft.index);
            }
            return Ok(Some((path, file)));
        }
        if patch.kind == PatchKind::Create {
            return Ok(None);
        }
        let only_adds = !patch.in_envelope()
            && patch.hunks.first().is_some_and(|first| first.stated.unwrap_or(0) == 0)
            && patch.hunks.iter().all(|hunk| hunk.without(Tag::Added).next().is_none());
        let follow = patch.old_mode != Some(GitMode::Link) && patch.kind == PatchKind::Modify;
        match draft.existing(edit, follow) {
            Err(Failure::NotFound(_)) if only_adds && patch.old_mode != Some(GitMode::Link) => {
                draft.tolerances.insert(Tolerance::Missing);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn new_name<'n>(&self, edit: &'n Edit<'_>, patch: &'n Patch<'_>) -> &'n [u8] {
        let learnt = |name: &'n [u8]| name.get(*self.prefixes.get(top_folder(name)?)?..);
        patch.plain_name.as_deref().and_then(learnt).unwrap_or(&edit.path)
    }

    pub fn apply(&mut self, draft: &mut Draft<'_>, edit: &Edit<'_>, patch: &Patch<'_>) -> Done {
        let (from, old) = self.old_file(draft, edit, patch)?.unzip();
        let old_mode = old.as_ref().map(|file| file.mode);
        if patch
            .old_mode
            .zip(old_mode)
            .is_some_and(|(said, is)| (said == GitMode::Link) != (is == Mode::Link))
        {
            return Err(Failure::NotFound(
                "one of the diff and the project has a symlink here, and the other a file".into(),
            ));
        }
        let mode = draft.mode(old_mode, patch.new_mode);
        let keeps_bytes = patch.hunks.is_empty() && patch.binary.is_none() && patch.ids.is_none();
        let (data, placed) = match old.map(|file| file.data) {
            Some(data) if keeps_bytes && mode != Mode::Link => (data, None),
            data => {
                let old = data.map(|data| draft.files.bytes(data)).transpose()?;
                let (splices, placed) =
                    patched(old.as_deref().map(Vec::as_slice), patch, &mut draft.tolerances)?;
                // A copy leaves the file that it starts from alone.
                let own = from.as_ref().filter(|_| patch.origin.is_none());
                (draft.files.spliced(own, old.unwrap_or_default(), &splices)?, placed)
            }
        };
        if let (PatchKind::Delete, Some(path)) = (patch.kind, &from) {
            if !matches!(&data, Data::Bytes(left) if left.is_empty() || **left == BOM) {
                if !patch.hunks.is_empty() {
                    return Err(Failure::NotFound("the file holds more than the diff deletes".into()));
                }
                draft.tolerances.insert(Tolerance::Unseen);
            }
            self.gone_links.extend((old_mode == Some(Mode::Link)).then(|| path.clone()));
            draft.files.set(path.clone(), None, draft.index);
            return Ok((path.clone(), None));
        }
        if mode == Mode::Link
            && matches!(&data, Data::Bytes(target) if target.is_empty() || target.len() >= 4096 || target.contains(&0))
        {
            return Err(Failure::Error("no symlink can have this target".into()));
        }
        let path = match from.filter(|_| patch.origin.is_none()) {
            Some(path) => path,
            None => draft.free(self.new_name(edit, patch), None)?,
        };
        if !self.gone_links.is_empty() && path.folders().any(|folder| self.gone_links.contains(&folder)) {
            draft.tolerances.insert(Tolerance::Name);
        }
        for hunk in &patch.hunks {
            draft.watch_for_elision(&path, hunk.tagged(Tag::Removed), hunk.tagged(Tag::Added));
        }
        draft.put(path, File { mode, data }, placed)
    }
}

fn patched(
    old: Option<&[u8]>,
    patch: &Patch<'_>,
    used: &mut Tolerances,
) -> Result<(Vec<Splice>, Option<Placed>), Failure> {
    if let Some(binary) = &patch.binary {
        return Ok((vec![(0..old.map_or(0, <[u8]>::len), binary::apply(binary, patch.ids, old)?)], None));
    }
    let (bytes, hunks) = (old.unwrap_or_default(), &patch.hunks);
    // Models make up ids too, so they count only where they are the file's.
    let is_own =
        patch.ids.is_some_and(|(id, _)| id.len() >= 4 && git_blob_id(bytes).as_bytes().starts_with(id));
    if hunks.is_empty() {
        let is_empty_sha256 = |id: &[u8]| id.starts_with(b"473a0") && bytes.is_empty();
        let stale = patch.kind == PatchKind::Delete
            && patch.ids.is_some_and(|(id, _)| id.len() <= 40 && !is_own && !is_empty_sha256(id));
        return if stale {
            Err(Failure::NotFound("the file holds other bytes than the diff deletes".into()))
        } else {
            Ok((Vec::new(), None))
        };
    }
    let from_tool = patch.ids.is_some() || patch.dated;
    let plain = bytes.is_ascii() && !bytes.contains(&b'\r');
    let trust = Trust { from_tool, same_base: is_own, verbatim: is_own || from_tool && plain };
    let shows_mark = hunks.iter().any(|hunk| hunk.without(Tag::Added).any(|line| line.text.starts_with(BOM)));
    let mut apply = |text: &[u8]| cuts::apply(text, hunks, trust, used);
    let added = hunks.iter().flat_map(|hunk| hunk.tagged(Tag::Added));
    let (new, placed) =
        if trust.verbatim || shows_mark { apply(bytes) } else { through_text(bytes, added, apply) }?;
    Ok((new, Some(placed)))
}
