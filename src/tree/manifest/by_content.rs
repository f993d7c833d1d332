//! Names the source by its bytes, without reading all of it. Files are hashed in groups, and a cache remembers each
//! group's hash by its stamps; git's index spares the first reading of a large project. It writes only that cache.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha1::{Digest as _, Sha1};

use super::folder::Folder;
use crate::support::digest::{Digest, Hasher};
use crate::support::{files, units};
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

struct FileGroup<'a> {
    folder: &'a RelPath,
    files: Vec<(&'a [u8], &'a Stamp)>,
    key: Digest,
}

/// `None` if a file is no longer as the folders have it.
pub(super) fn digest(folders: &BTreeMap<RelPath, Folder>, root: &Root, cache: &Path) -> Option<Digest> {
    let stored = std::fs::read(cache).unwrap_or_default();
    let pairs = stored.as_chunks::<32>().0.as_chunks::<2>().0;
    let known: BTreeMap<_, _> = pairs.iter().map(|&[key, hash]| (Digest(key), Digest(hash))).collect();
    let groups: Vec<_> = folders.iter().flat_map(|(path, folder)| groups(path, folder)).collect();
    let unknown =
        groups.iter().filter(|group| !known.contains_key(&group.key)).flat_map(|group| &group.files);
    let index = (cost(unknown) > LITTLE).then(|| IndexedIds::read(root)).flatten();
    let (mut whole, mut fresh, mut budget, now) = (Hasher::default(), Vec::new(), BUDGET, units::now());
    for group in groups {
        let hash =
            known.get(&group.key).copied().or_else(|| group.hash(root, index.as_ref(), &mut budget))?;
        whole.field(group.folder.bytes()).field(hash.0);
        if !group.files.iter().any(|(_, stamp)| stamp.is_recent(now)) {
            fresh.extend([group.key.0, hash.0]);
        }
    }
    if fresh.as_flattened() != stored {
        let _ = files::replace(cache, fresh.as_flattened(), false);
    }
    Some(whole.finish())
}

fn cost<'a>(files: impl Iterator<Item = &'a (&'a [u8], &'a Stamp)>) -> u64 {
    files.fold(0, |sum, (_, stamp)| sum.saturating_add(stamp.size()).saturating_add(OPENING))
}

fn groups<'a>(path: &'a RelPath, folder: &'a Folder) -> Vec<FileGroup<'a>> {
    let files = Vec::from_iter(folder.files());
    let runs = files.chunk_by(|(_, one), (_, next)| one.size().max(next.size()) <= LARGE);
    let group = |files: &[(&'a [u8], &'a Stamp)]| {
        let mut bytes = Vec::new();
        for (name, stamp) in files {
            bytes.extend_from_slice(name);
            bytes.push(0);
            bytes.extend_from_slice(stamp.numbers().map(u64::to_le_bytes).as_flattened());
        }
        FileGroup { folder: path, files: files.to_vec(), key: Hasher::default().field(bytes).finish() }
    };
    runs.flat_map(|run| run.chunks(GROUP)).map(group).collect()
}

impl FileGroup<'_> {
    fn hash(&self, root: &Root, index: Option<&IndexedIds>, budget: &mut u64) -> Option<Digest> {
        let indexed = |(name, stamp): &(&[u8], &Stamp)| index?.id(&self.folder.join(name), stamp);
        let ids: Vec<_> = self.files.iter().map(indexed).collect();
        let unread = self.files.iter().zip(&ids).filter(|(_, id)| id.is_none()).map(|(file, _)| file);
        let Some(left) = budget.checked_sub(cost(unread)) else { return Some(self.key) };
        *budget = left;
        let mut hasher = Hasher::default();
        for ((name, stamp), id) in self.files.iter().zip(ids) {
            let id = id.or_else(|| read_id(root, &self.folder.join(name), stamp))?;
            hasher.field(name).field(stamp.mode().to_le_bytes()).field(stamp.size().to_le_bytes()).field(id);
        }
        Some(hasher.finish())
    }
}

/// The name that git gives the file's bytes, if the file still has this stamp.
fn read_id(root: &Root, path: &RelPath, stamp: &Stamp) -> Option<GitId> {
    let mut hasher = Sha1::new_with_prefix(format!("blob {}\0", stamp.size()));
    let mut read = || {
        if stamp.mode() & libc::S_IFMT == libc::S_IFLNK {
            return root.link_target(path).map(|target| hasher.update(target));
        }
        let mut file = BufReader::new(root.file(path)?.0);
        while let chunk @ [_, ..] = file.fill_buf()? {
            hasher.update(chunk);
            let size = chunk.len();
            file.consume(size);
        }
        Ok::<_, io::Error>(())
    };
    read().ok()?;
    (Stamp::of(&root.stat(path).ok()??) == *stamp).then(|| hasher.finalize().into())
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
