//! The sealed `Change`: for each path its old and new bytes, modes and hashes. Checks and the commit both read
//! these bytes, and nothing alters them after the seal.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{self, Timespec, Timestamps};
use serde::{Deserialize, Serialize};

use super::pack::Pack;
use super::{Absent, Blob, Content, Entry, Mode, RelPath, Root, beneath, list};
use crate::support::digest::{Digest, Hasher};
use crate::support::error::{Context, Result};

/// What happens to one path. The two sides always differ.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delta {
    pub old: Option<Blob>,
    pub new: Option<Blob>,
}

impl Delta {
    pub fn before(&self) -> Option<Entry> {
        self.old.as_ref().map(Blob::entry)
    }

    pub fn after(&self) -> Option<Entry> {
        self.new.as_ref().map(Blob::entry)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Change {
    pub(super) files: Arc<BTreeMap<RelPath, Delta>>,
    pub(super) pack: Option<Arc<Pack>>,
}

/// A change as it is stored, beside its pack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredChange {
    pub pack: Option<String>,
    pub files: BTreeMap<RelPath, Delta>,
}

impl Change {
    pub fn files(&self) -> &BTreeMap<RelPath, Delta> {
        &self.files
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.files.keys()
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn has(&self, path: &RelPath) -> bool {
        self.files.contains_key(path)
    }

    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        for (path, delta) in self.files.iter() {
            hasher.field(path.bytes());
            for side in [delta.old, delta.new] {
                match side {
                    None => hasher.field(b""),
                    Some(Blob { mode: Mode::Link, sha256, .. }) => hasher.field(b"link").field(sha256.0),
                    Some(Blob { mode: Mode::File(bits), sha256, .. }) => {
                        hasher.field(bits.to_be_bytes()).field(sha256.0)
                    }
                };
            }
        }
        hasher.finish()
    }

    pub(super) fn pack(&self) -> io::Result<&Pack> {
        self.pack
            .as_deref()
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "the sealed bytes are missing"))
    }

    pub fn read(&self, blob: &Blob) -> io::Result<Content> {
        self.pack()?.read(blob)
    }

    pub fn read_side(&self, side: Option<Blob>) -> io::Result<Option<Content>> {
        side.map(|blob| self.read(&blob)).transpose()
    }

    pub fn stream(&self, blob: &Blob, each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        self.pack()?.stream(blob, each)
    }

    /// What `path` holds once the change is applied to `base`.
    pub fn view(&self, base: &Root, path: &RelPath) -> io::Result<Option<Content>> {
        self.files.get(path).map_or_else(|| base.read(path), |delta| self.read_side(delta.new))
    }

    /// Makes a new file or symlink at `path` with a blob's bytes. Its mtime is now, by the fine clock, so that
    /// a build tool finds it newer than any output that exists.
    pub fn write(&self, blob: &Blob, root: &Root, path: &RelPath) -> io::Result<Option<File>> {
        let Mode::File(bits) = blob.mode else {
            fs::symlinkat(self.read(blob)?.bytes, root.at(&path.parent())?, path.name())?;
            return Ok(None);
        };
        let file = root.create(path)?;
        self.pack()?.copy_to(blob, &file)?;
        fs::fchmod(&file, fs::Mode::from_raw_mode(bits & 0o777))?;
        let now = Timespec::try_from(crate::support::units::now()).map_err(io::Error::other)?;
        fs::futimens(&file, &Timestamps { last_access: now, last_modification: now })?;
        Ok(Some(file))
    }

    /// Python trusts a `.pyc` while its source has the same size and the same second of mtime. Where a file
    /// written now would look like the one in `base`, this waits for the next second.
    pub fn outwait_bytecode(&self, base: &Root) {
        let now = crate::support::units::now();
        let alike = |(path, delta): (&RelPath, &Delta)| {
            let same = |stat: fs::Stat| {
                stat.st_mtime as u64 == now.as_secs()
                    && delta.new.is_some_and(|new| new.size == stat.st_size as u64)
            };
            path.name().ends_with(b".py") && base.stat(path).ok().flatten().is_some_and(same)
        };
        if self.files.iter().any(alike) {
            std::thread::sleep(Duration::from_secs(now.as_secs() + 1).saturating_sub(now));
        }
    }

    /// The folders of `base` that go with the change: those that its deletions leave empty, as with git, and
    /// empty ones where it puts a file.
    pub fn emptied(&self, base: &Root) -> io::Result<BTreeSet<RelPath>> {
        let (mut candidates, mut absent) = (BTreeSet::new(), Absent::default());
        for (path, delta) in self.files.iter() {
            if delta.new.is_none() {
                for folder in path.folders().rev() {
                    if !candidates.insert(folder) {
                        break;
                    }
                }
            } else if delta.old.is_none()
                && absent.stat(base, path)?.is_some_and(|stat| super::is_folder(&stat))
            {
                candidates.insert(path.clone());
                super::walk(base, path, |inner, stat| {
                    candidates.extend(super::is_folder(stat).then(|| inner.clone()));
                    Ok(true)
                })?;
            }
        }
        let mut emptied = BTreeSet::new();
        for folder in candidates.into_iter().rev() {
            if beneath(&self.files, &folder).any(|(_, delta)| delta.new.is_some())
                || !base.has_folder(&folder)?
            {
                continue;
            }
            let goes = |(name, holds_more): &(Vec<u8>, bool)| match folder.join(name) {
                inner if *holds_more => emptied.contains(&inner),
                inner => self.has(&inner),
            };
            if list(&base.folder(&folder)?)?.iter().all(goes) {
                emptied.insert(folder);
            }
        }
        Ok(emptied)
    }

    /// Names what the change does in a way that adds up: that of two changes in a row is the exclusive or of theirs,
    /// so two ways to the same tree have the same fingerprint.
    pub fn fingerprint(&self) -> u64 {
        let side = |path: &RelPath, entry: Entry| {
            let Digest([a, b, c, d, e, f, g, h, ..]) =
                Hasher::default().field(path.bytes()).value(&entry).finish();
            u64::from_le_bytes([a, b, c, d, e, f, g, h])
        };
        let sides = self.files.iter().flat_map(|(path, delta)| {
            [delta.before(), delta.after()].into_iter().flatten().map(move |entry| side(path, entry))
        });
        sides.fold(0, |sum, side| sum ^ side)
    }

    /// The part of it whose paths are `wanted`.
    pub fn only(&self, wanted: impl Fn(&RelPath) -> bool) -> Self {
        let files =
            self.files.iter().filter(|(path, _)| wanted(path)).map(|(path, delta)| (path.clone(), *delta));
        Self { files: Arc::new(files.collect()), pack: self.pack.clone() }
    }

    /// The change that takes this one back.
    pub fn inverse(&self) -> Self {
        let flipped =
            self.files.iter().map(|(path, delta)| (path.clone(), Delta { old: delta.new, new: delta.old }));
        Self { files: Arc::new(flipped.collect()), pack: self.pack.clone() }
    }

    /// The paths that hold something else under this change than under `other`.
    pub fn differences(&self, other: &Self) -> BTreeSet<RelPath> {
        let after = |change: &Self, path| change.files.get(path).map(Delta::after);
        self.paths()
            .chain(other.paths())
            .filter(|path| after(self, *path) != after(other, *path))
            .cloned()
            .collect()
    }

    /// Puts the pack in `folder`, synced, and gives the record that finds it there.
    pub fn save(&self, folder: &Path) -> Result<StoredChange> {
        let stored = self.put(folder)?;
        let sync = |name| File::open(folder.join(name))?.sync_all();
        stored
            .pack
            .iter()
            .try_for_each(sync)
            .context(format_args!("save the change in {}", folder.display()))?;
        Ok(stored)
    }

    /// Like `save`, without the sync.
    pub fn put(&self, folder: &Path) -> Result<StoredChange> {
        let mut stored = StoredChange { pack: None, files: (*self.files).clone() };
        if let Some(pack) = self.pack.as_ref().filter(|_| !self.is_empty()) {
            let name = format!("{}.pack", crate::support::units::unique_name());
            pack.put(&folder.join(&name)).context(format_args!("save the change in {}", folder.display()))?;
            stored.pack = Some(name);
        }
        Ok(stored)
    }
}

impl StoredChange {
    pub fn open(self, folder: &Path) -> Result<Change> {
        let open = |name: String| {
            Pack::open(&folder.join(&name)).context(format_args!("open {name} in {}", folder.display()))
        };
        Ok(Change { files: Arc::new(self.files), pack: self.pack.map(open).transpose()?.map(Arc::new) })
    }
}
