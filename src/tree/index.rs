//! Which files git tracks, read from its index. Git itself is not run: it may be absent, and it would obey
//! the repository's config outside the fence.
//!
//! Only the names are wanted, so the index is streamed here. `gix-index` holds every field of every entry, which
//! takes 200 bytes for each of 100,000 files: twice as much as all the rest of an `apply`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::git_config::settings_in;
use super::path::RelPath;
use super::repository::Repository;
use crate::support::files;

fn hash_size(repository: &Repository) -> usize {
    let settings = settings_in(&repository.common.join("config"));
    let wide = settings.iter().any(|(key, value)| key == "extensions.objectformat" && value == b"sha256");
    if wide { 32 } else { 20 }
}

/// Tracked paths, sorted, in one buffer.
#[derive(Default)]
pub(super) struct Tracked {
    bytes: Vec<u8>,
    paths: Vec<Range<u32>>,
}

impl Tracked {
    /// The tracked paths below `prefix`, relative to it, those of submodules included.
    pub fn read(repository: &Repository, prefix: &[u8]) -> io::Result<Self> {
        let mut tracked = Self::default();
        let mut pending = vec![(repository.clone(), Vec::new())];
        while let Some((repository, outer)) = pending.pop() {
            let mut add = |IndexEntry { name, is_submodule, .. }: IndexEntry<'_>| {
                if is_submodule && !name.is_empty() {
                    let inner = Repository::at(&repository.top.join(OsStr::from_bytes(name)));
                    pending.extend(inner.map(|inner| (inner, [&outer, name, b"/"].concat())));
                }
                let joined = (!outer.is_empty()).then(|| [&outer, name].concat());
                if let Some(path) = joined.as_deref().unwrap_or(name).strip_prefix(prefix) {
                    let start = tracked.bytes.len() as u32;
                    tracked.bytes.extend_from_slice(path);
                    tracked.paths.push(start..tracked.bytes.len() as u32);
                }
            };
            read_entries(&repository.git.join("index"), hash_size(&repository), &mut add)?;
        }
        let Self { bytes, paths } = &mut tracked;
        paths.sort_unstable_by_key(|range| &bytes[range.start as usize..range.end as usize]);
        Ok(tracked)
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    fn first_from(&self, path: &[u8]) -> Option<&[u8]> {
        let text = |range: &Range<u32>| &self.bytes[range.start as usize..range.end as usize];
        self.paths.get(self.paths.partition_point(|range| text(range) < path)).map(text)
    }

    pub fn has_file(&self, path: &[u8]) -> bool {
        self.first_from(path) == Some(path)
    }

    pub fn has_below(&self, folder: &[u8]) -> bool {
        let start = [folder, b"/"].concat();
        self.first_from(&start).is_some_and(|path| path.starts_with(&start))
    }
}

struct IndexEntry<'a> {
    /// With a slash at its end for a folder that a sparse index holds as one entry.
    name: &'a [u8],
    is_submodule: bool,
    /// A sparse checkout leaves it out.
    is_left_out: bool,
}

/// The paths, from the top of the work tree, that a sparse checkout leaves out. `index` may be untrusted.
pub(crate) fn left_out(index: File, repository: &Repository) -> io::Result<BTreeSet<RelPath>> {
    let mut paths = BTreeSet::new();
    stream(index.take(1 << 30), hash_size(repository), &mut |entry| {
        paths.extend(entry.is_left_out.then(|| RelPath::new(entry.name)).flatten())
    })?;
    Ok(paths)
}

fn read_entries(path: &Path, hash_size: usize, add: &mut impl FnMut(IndexEntry<'_>)) -> io::Result<()> {
    let has_shared_part =
        || files::names(path.parent().unwrap_or(path)).iter().any(|name| name.starts_with("sharedindex."));
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        // Only the library knows which entries of the shared part are still there.
        Ok(_) if has_shared_part() => {
            let kind = if hash_size == 20 { gix_hash::Kind::Sha1 } else { gix_hash::Kind::Sha256 };
            let index =
                gix_index::File::at(path, kind, false, Default::default()).map_err(io::Error::other)?;
            index.entries().iter().for_each(|entry| {
                add(IndexEntry {
                    name: entry.path(&index),
                    is_submodule: entry.mode.is_submodule(),
                    is_left_out: false,
                })
            });
            Ok(())
        }
        file => stream(file?, hash_size, add),
    }
}

/// Reads index versions 2 to 4.
fn stream(file: impl Read, hash_size: usize, add: &mut impl FnMut(IndexEntry<'_>)) -> io::Result<()> {
    let mut input = BufReader::with_capacity(64 << 10, file);
    let word = |bytes: &[u8], at: usize| {
        u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
    };
    let mut header = [0; 12];
    input.read_exact(&mut header)?;
    let version = word(&header, 4);
    if !header.starts_with(b"DIRC") || !(2..=4).contains(&version) {
        return Err(io::Error::other("it is no index of version 2, 3 or 4"));
    }
    let (mut fixed, mut name) = (vec![0; 40 + hash_size + 2], Vec::new());
    for _ in 0..word(&header, 8) {
        input.read_exact(&mut fixed)?;
        let (extra, mut flags) = (if fixed[40 + hash_size] & 0x40 == 0 { 0 } else { 2 }, [0; 2]);
        input.read_exact(&mut flags[..extra])?;
        let shared = if version == 4 { name.len().saturating_sub(varint(&mut input)?) } else { 0 };
        name.truncate(shared);
        input.read_until(0, &mut name)?;
        if version < 4 {
            let size = fixed.len() + extra + name.len();
            input.read_exact(&mut [0; 8][..size.next_multiple_of(8) - size])?;
        }
        name.pop();
        add(IndexEntry {
            name: &name,
            is_submodule: word(&fixed, 24) == 0o160_000,
            is_left_out: flags[0] & 0x40 != 0,
        });
    }
    Ok(())
}

fn varint(input: &mut impl Read) -> io::Result<usize> {
    let (mut value, mut byte) = (0usize, [0]);
    loop {
        input.read_exact(&mut byte)?;
        value = value.saturating_add(usize::from(byte[0] & 0x7f));
        if byte[0] & 0x80 == 0 {
            return Ok(value);
        }
        value = value.saturating_add(1).saturating_mul(128);
    }
}
