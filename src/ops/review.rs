//! A scratch's change in the pieces that a reviewer picks from, and the memory of which they have seen. It writes only
//! the state folder.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use similar::ChangeTag;

use super::{Receipt, load_scratch};
use crate::project::Project;
use crate::project::stored::{self, Stored};
use crate::support::digest::{Digest, Hasher};
use crate::support::error::{Context, Result};
use crate::tree::{Change, ChangeBuilder, Content, Delta, FileDiff, Hunk, Mode};

/// Once so much text is in memory, further files are each one piece.
const MOST_TEXT: u64 = 256 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Seen(BTreeSet<Digest>);

impl Stored for Seen {}

/// The least that can land by itself.
pub(crate) struct Piece {
    /// It stays the same while the piece only shifts in its file.
    pub id: Digest,
    /// Its file's place in the receipt.
    pub file: usize,
    pub edit: Edit,
}

pub(crate) enum Edit {
    Lines(Hunk),
    Move,
    Mode,
    /// A file that has no lines to show.
    Bytes,
}

pub(crate) struct Review {
    pub receipt: Receipt,
    /// In the order of the receipt's files.
    pub pieces: Vec<Piece>,
    /// What earlier reviews have shown.
    pub seen: BTreeSet<Digest>,
    memory: PathBuf,
    packs: PathBuf,
}

impl Review {
    pub fn open(project: &Project, name: &str) -> Result<Self> {
        let kept = load_scratch(project, Some(name))?;
        let (memory, receipt) = (kept.folder.join("seen.json"), Receipt::of_scratch(project, kept)?);
        let (mut pieces, mut room) = (Vec::new(), MOST_TEXT);
        for (index, file) in receipt.files.iter().enumerate() {
            let edits = edits_of(&receipt.change, &file.diff, &mut room).context("read the scratch")?;
            let mut ids = BTreeSet::new();
            for edit in edits {
                // The same edit may stand at several places of a file.
                let id = (0..).map(|count| edit.id(&file.diff, count)).find(|id| ids.insert(*id));
                pieces.extend(id.map(|id| Piece { id, file: index, edit }));
            }
        }
        let seen = stored::load::<Seen>(&memory).ok().flatten().unwrap_or_default().0;
        Ok(Self { receipt, pieces, seen, memory, packs: project.store.packs() })
    }

    /// Adds to what has been seen, and forgets what the scratch no longer holds.
    pub fn remember(&self, shown: &BTreeSet<Digest>) -> Result<()> {
        let ids = self
            .pieces
            .iter()
            .map(|piece| piece.id)
            .filter(|id| shown.contains(id) || self.seen.contains(id));
        stored::save(&self.memory, &Seen(ids.collect()))
    }

    /// The change that the picked pieces make.
    pub fn part(&self, is_picked: impl Fn(&Piece) -> bool) -> Result<Change> {
        let (change, mut builder, mut whole) =
            (&self.receipt.change, ChangeBuilder::new(&self.packs), BTreeSet::new());
        for pieces in self.pieces.chunk_by(|one, next| one.file == next.file) {
            let (file, picked) = (
                &self.receipt.files[pieces[0].file].diff,
                Vec::from_iter(pieces.iter().filter(|piece| is_picked(piece))),
            );
            if picked.len() == pieces.len() {
                whole.extend(file.from.iter().chain([&file.path]));
            } else if !picked.is_empty() {
                add_some(&mut builder, change, file, &picked).context("read the scratch")?;
            }
        }
        builder.carry(change, |path| whole.contains(path)).context("read the scratch")?;
        Ok(builder.seal())
    }
}

impl Edit {
    fn id(&self, file: &FileDiff, count: usize) -> Digest {
        let mut hasher = Hasher::default();
        hasher.field(file.path.bytes()).value(&count);
        match self {
            Self::Lines(hunk) => {
                let edited = hunk.lines.iter().filter(|(tag, _)| *tag != ChangeTag::Equal);
                edited.fold(&mut hasher, |hasher, (tag, line)| hasher.field(tag.to_string()).field(line))
            }
            Self::Move => hasher.value(&("move", &file.from)),
            Self::Mode => hasher.value(&("mode", file.new.map(|blob| blob.mode))),
            Self::Bytes => hasher.value(&("bytes", file.new.map(|blob| blob.sha256))),
        }
        .finish()
    }
}

fn edits_of(change: &Change, file: &FileDiff, room: &mut u64) -> io::Result<Vec<Edit>> {
    let size: u64 = file.old.iter().chain(&file.new).map(|blob| blob.size).sum();
    let texts = (size <= *room).then(|| file.texts(change)).transpose()?.flatten();
    *room -= if texts.is_some() { size } else { 0 };
    let hunks = texts.map(|[old, new]| Hunk::between(&old, &new)).unwrap_or_default();
    let has_other_bytes =
        hunks.is_empty() && file.old.map(|blob| blob.sha256) != file.new.map(|blob| blob.sha256);
    let has_other_mode = file.old.zip(file.new).is_some_and(|(old, new)| old.mode != new.mode);
    let others =
        [(file.from.is_some(), Edit::Move), (has_other_mode, Edit::Mode), (has_other_bytes, Edit::Bytes)];
    Ok(others
        .into_iter()
        .filter_map(|(has, edit)| has.then_some(edit))
        .chain(hunks.into_iter().map(Edit::Lines))
        .collect())
}

/// Only a file that has both versions has several pieces.
fn add_some(
    builder: &mut ChangeBuilder,
    change: &Change,
    file: &FileDiff,
    picked: &[&Piece],
) -> io::Result<()> {
    let (Some(old), Some(new)) = (change.read_side(file.old)?, change.read_side(file.new)?) else {
        return Ok(());
    };
    let has = |wanted: fn(&Edit) -> bool| picked.iter().any(|piece| wanted(&piece.edit));
    let hunks =
        picked.iter().filter_map(|piece| if let Edit::Lines(hunk) = &piece.edit { Some(hunk) } else { None });
    // A link's target and a file's text do not mix.
    let changes_kind = (old.mode == Mode::Link) != (new.mode == Mode::Link);
    let mode = if changes_kind || has(|edit| matches!(edit, Edit::Mode)) { new.mode } else { old.mode };
    let bytes = if changes_kind || has(|edit| matches!(edit, Edit::Bytes)) {
        new.bytes
    } else {
        Hunk::apply(&old.bytes, hunks)
    };
    let (old, new) = (builder.blob(change, file.old)?, builder.content(Some(&Content { mode, bytes }))?);
    match &file.from {
        Some(from) if has(|edit| matches!(edit, Edit::Move)) => {
            builder.set(from.clone(), Delta { old, new: None });
            builder.set(file.path.clone(), Delta { old: None, new });
        }
        from => builder.set(from.as_ref().unwrap_or(&file.path).clone(), Delta { old, new }),
    }
    Ok(())
}
