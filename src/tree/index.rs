//! Which files git tracks, read from its index. Git itself is not run: it may be absent, and it would obey
//! the repository's config outside the fence.
//!
//! Only the names are wanted, so the index is streamed here. `gix-index` holds every field of every entry, which
//! takes 200 bytes for each of 100,000 files: twice as much as all the rest of an `apply`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::git_config::settings_in;
use super::repository::Repository;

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
            let mut add = |name: &[u8], submodule: bool| {
                if submodule && !name.is_empty() {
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
            let hash_size = hash_size(&repository);
            if let Some(shared) = read_index(&repository.git.join("index"), hash_size, &mut add)? {
                read_index(&repository.git.join(format!("sharedindex.{shared}")), hash_size, &mut add)?;
            }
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

/// Reads index versions 2 to 4. Gives the id of the shared part, if the index is split.
fn read_index(
    path: &Path,
    hash_size: usize,
    add: &mut impl FnMut(&[u8], bool),
) -> io::Result<Option<String>> {
    let mut input = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => BufReader::with_capacity(64 << 10, other?),
    };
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
        let extra = if fixed[40 + hash_size] & 0x40 == 0 { 0 } else { 2 };
        input.seek_relative(extra)?;
        let shared = if version == 4 { name.len().saturating_sub(varint(&mut input)?) } else { 0 };
        name.truncate(shared);
        input.read_until(0, &mut name)?;
        if version < 4 {
            let size = fixed.len() + extra as usize + name.len();
            input.seek_relative((size.next_multiple_of(8) - size) as i64)?;
        }
        name.pop();
        add(&name, word(&fixed, 24) == 0o160_000);
    }
    let mut extension = [0; 8];
    while input.read_exact(&mut extension).is_ok() {
        if extension.starts_with(b"link") {
            input.read_exact(&mut fixed[..hash_size])?;
            return Ok(Some(hex::encode(&fixed[..hash_size])));
        }
        input.seek_relative(word(&extension, 4).into())?;
    }
    Ok(None)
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
