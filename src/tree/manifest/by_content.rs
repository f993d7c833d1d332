//! Names the source by its bytes, without reading all of it. Files are hashed in groups, and a cache remembers each
//! group's hash by its stamps; git's index spares the first reading of a large project. It writes only that cache.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self};
use std::path::Path;

use sha1::{Digest as _, Sha1};

use super::folder::Folder;
use crate::support::digest::{Digest, Hasher};
use crate::support::{files, units};
use crate::tree::content::{Entry, Mode};
use crate::tree::overlaid::Tree;
use crate::tree::{RelPath, Repository, Root, Stamp};

/// A larger file is a group of its own, so that an edit beside it does not have it read again.
const LARGE: u64 = 1 << 20;
const GROUP: usize = 256;
/// Opening a file costs about as much as reading so many bytes.
const OPENING: u64 = 8 << 10;
/// Less than this is read before git's index would be.
const LITTLE: u64 = 8 << 20;
/// The most that one call reads. A group beyond it is named by its stamps, which can only cost a run of the checks.
const BUDGET: u64 = 128 << 20;

type GitId = [u8; 20];

/// One file of the tree.
#[derive(Clone, Copy)]
enum Version<'a> {
    /// As the walk found it.
    Walked(&'a Stamp),
    Other(Entry, u64),
}

impl Version<'_> {
    fn size(self) -> u64 {
        match self {
            Self::Walked(stamp) => stamp.size(),
            Self::Other(_, size) => size,
        }
    }

    fn mode(self) -> Option<Mode> {
        match self {
            Self::Walked(stamp) => Mode::from_stat(stamp.mode()),
            Self::Other(entry, _) => Some(entry.mode),
        }
    }
}

type File<'a> = (&'a [u8], Version<'a>);

struct FileGroup<'a> {
    folder: RelPath,
    files: Vec<File<'a>>,
    key: Digest,
}

/// Where the bytes are read.
pub(super) struct Source<'a> {
    pub project: &'a Root,
    pub tree: &'a Tree<'a>,
    /// The tree's files are the project's own, which may change.
    pub is_live: bool,
}

impl Source<'_> {
    /// `None` if a file is no longer as the folders have it.
    pub fn digest(
        &self,
        folders: &BTreeMap<RelPath, Folder>,
        unlike: &BTreeSet<RelPath>,
        cache: &Path,
    ) -> Option<Digest> {
        let stored = std::fs::read(cache).unwrap_or_default();
        let pairs = stored.as_chunks::<32>().0.as_chunks::<2>().0;
        let mut known: BTreeMap<_, _> =
            pairs.iter().map(|&[key, hash]| (Digest(key), Digest(hash))).collect();
        let groups = self.groups(folders, unlike)?;
        let unknown =
            groups.iter().filter(|group| !known.contains_key(&group.key)).flat_map(|group| &group.files);
        let index = (cost(unknown) > LITTLE).then(|| IndexedIds::read(self.project)).flatten();

        let (mut whole, mut budget, now) = (Hasher::default(), BUDGET, units::now());
        for group in &groups {
            let hash =
                known.get(&group.key).copied().or_else(|| self.hash(group, index.as_ref(), &mut budget))?;
            whole.field(group.folder.bytes()).field(hash.0);
            if !group
                .files
                .iter()
                .any(|(_, file)| matches!(file, Version::Walked(stamp) if stamp.is_recent(now)))
            {
                known.insert(group.key, hash);
            }
        }
        // The groups of other trees stay for a while, since verdicts go back and forth between a few.
        if known.len() > 2 * groups.len() + GROUP {
            known = groups.iter().filter_map(|group| Some((group.key, *known.get(&group.key)?))).collect();
        }
        if known.len() != pairs.len() {
            let _ = files::replace(
                cache,
                Vec::from_iter(known.iter().flat_map(|(key, hash)| [key.0, hash.0])).as_flattened(),
                false,
            );
        }
        Some(whole.finish())
    }

    fn groups<'f>(
        &self,
        folders: &'f BTreeMap<RelPath, Folder>,
        unlike: &'f BTreeSet<RelPath>,
    ) -> Option<Vec<FileGroup<'f>>> {
        let walked = |folder: &'f Folder| folder.files().map(|(name, stamp)| (name, Version::Walked(stamp)));
        let mut edited = BTreeMap::<_, BTreeMap<_, _>>::new();
        for path in unlike {
            let files = edited
                .entry(path.parent())
                .or_insert_with_key(|parent| folders.get(parent).into_iter().flat_map(walked).collect());
            match self.tree.entry(path).ok()?.zip(self.tree.size(path).ok()?) {
                Some((entry, size)) => files.insert(path.name(), Version::Other(entry, size)),
                None => files.remove(path.name()),
            };
        }
        let mut groups = Vec::new();
        for path in BTreeSet::from_iter(folders.keys().chain(edited.keys())) {
            let files: Vec<File<'_>> = match edited.get(path) {
                Some(files) => files.iter().map(|(name, file)| (*name, *file)).collect(),
                None => walked(&folders[path]).collect(),
            };
            let runs = files.chunk_by(|(_, one), (_, next)| one.size().max(next.size()) <= LARGE);
            groups.extend(runs.flat_map(|run| run.chunks(GROUP)).map(|files| FileGroup::new(path, files)));
        }
        Some(groups)
    }

    fn hash(&self, group: &FileGroup<'_>, index: Option<&IndexedIds>, budget: &mut u64) -> Option<Digest> {
        let indexed = |(name, file): &File<'_>| match file {
            Version::Walked(stamp) => index?.id(&group.folder.join(name), stamp),
            Version::Other(..) => None,
        };
        let ids: Vec<_> = group.files.iter().map(indexed).collect();
        let unread = group.files.iter().zip(&ids).filter(|(_, id)| id.is_none()).map(|(file, _)| file);
        let Some(left) = budget.checked_sub(cost(unread)) else { return Some(group.key) };
        *budget = left;
        let mut hasher = Hasher::default();
        for (&(name, file), id) in group.files.iter().zip(ids) {
            let id = id.or_else(|| self.read_id(&group.folder.join(name), file))?;
            let mode = match file.mode()? {
                Mode::File(bits) => bits,
                Mode::Link => libc::S_IFLNK,
            };
            hasher.field(name).field(mode.to_le_bytes()).field(file.size().to_le_bytes()).field(id);
        }
        Some(hasher.finish())
    }

    /// The name that git gives the file's bytes, if it is still that version.
    fn read_id(&self, path: &RelPath, file: Version<'_>) -> Option<GitId> {
        let mut hasher = Sha1::new_with_prefix(format!("blob {}\0", file.size()));
        match self.tree.stream(path, |bytes| hasher.update(bytes)) {
            // No command can read it either.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            read => read.ok()?,
        }
        let has_changed = match file {
            Version::Walked(stamp) if self.is_live => Stamp::of(&self.project.stat(path).ok()??) != *stamp,
            _ => false,
        };
        (!has_changed).then(|| hasher.finalize().into())
    }
}

fn cost<'a>(files: impl Iterator<Item = &'a File<'a>>) -> u64 {
    files.fold(0, |sum, (_, file)| sum.saturating_add(file.size()).saturating_add(OPENING))
}

impl<'a> FileGroup<'a> {
    fn new(folder: &RelPath, files: &[File<'a>]) -> Self {
        let mut bytes = Vec::new();
        for (name, file) in files {
            bytes.extend_from_slice(name);
            bytes.push(0);
            match file {
                Version::Walked(stamp) => {
                    bytes.extend_from_slice(stamp.numbers().map(u64::to_le_bytes).as_flattened())
                }
                Version::Other(entry, _) => {
                    bytes.extend_from_slice(&Hasher::default().value(entry).finish().0)
                }
            }
        }
        Self { folder: folder.clone(), files: files.to_vec(), key: Hasher::default().field(bytes).finish() }
    }
}

/// What git's index knows of the files that have not changed since git last looked at them.
struct IndexedIds {
    index: gix_index::File,
    prefix: RelPath,
}

impl IndexedIds {
    fn read(root: &Root) -> Option<Self> {
        let repository = Repository::around(root.path())?;
        let (path, kind) = (repository.git.join("index"), gix_hash::Kind::Sha1);
        // Checking the checksum also turns away the index of a repository with another hash function.
        let index = gix_index::File::at(path, kind, false, Default::default()).ok()?;
        Some(Self { index, prefix: RelPath::within(&repository.top, root.path())? })
    }

    fn id(&self, path: &RelPath, stamp: &Stamp) -> Option<GitId> {
        let entry = self.index.entry_by_path(self.prefix.join(path.bytes()).bytes().into())?;
        let nanos =
            |time: gix_index::entry::stat::Time| u64::from(time.secs) * 1_000_000_000 + u64::from(time.nsecs);
        let ([inode, size, mtime, ctime, _], seen) = (stamp.numbers(), entry.stat);
        let is_same = (inode as u32, size as u32, mtime, ctime)
            == (seen.ino, seen.size, nanos(seen.mtime), nanos(seen.ctime));
        let written = self.index.timestamp();
        let written =
            std::time::Duration::new(written.unix_seconds().try_into().ok()?, written.nanoseconds());
        (is_same && !stamp.is_recent(written)).then(|| entry.id.as_slice().try_into().ok())?
    }
}
