//! What a path holds: its mode, its bytes or their hash, and streaming copies of them.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::support::digest::{Digest, Hasher};

/// Only files and symlinks are ever part of a change, and never a setuid, setgid or sticky bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    File(u32),
    Link,
}

impl Mode {
    pub fn from_stat(mode: u32) -> Option<Self> {
        match mode & libc::S_IFMT {
            libc::S_IFREG => Some(Self::File(mode & 0o777)),
            libc::S_IFLNK => Some(Self::Link),
            _ => None,
        }
    }

    pub fn git(self) -> &'static str {
        match self {
            Self::Link => "120000",
            Self::File(bits) if bits & 0o100 != 0 => "100755",
            Self::File(_) => "100644",
        }
    }
}

/// The identity of what a path holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub mode: Mode,
    pub sha256: Digest,
}

/// A file's bytes, or a symlink's target, in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Content {
    pub mode: Mode,
    pub bytes: Vec<u8>,
}

const CHUNK: u64 = 128 << 10;

/// Passes `size` bytes from `at` on to `each`, with their offset from `at`, and gives their hash.
pub(super) fn stream(
    file: &File,
    at: u64,
    size: u64,
    mut each: impl FnMut(&[u8], u64) -> io::Result<()>,
) -> io::Result<Digest> {
    let mut buffer = vec![0; size.min(CHUNK) as usize];
    let mut hasher = Hasher::default();
    for done in (0..size).step_by(CHUNK as usize) {
        let chunk = &mut buffer[..(size - done).min(CHUNK) as usize];
        file.read_exact_at(chunk, at + done)?;
        hasher.update(chunk);
        each(chunk, done)?;
    }
    Ok(hasher.finish())
}

/// Copies a range to a part of `to` that was never written, leaving holes for runs of zeros, and gives the hash of what it copied.
pub(crate) fn copy_sparse(from: &File, at: u64, size: u64, to: &File, to_at: u64) -> io::Result<Digest> {
    static ZEROS: [u8; CHUNK as usize] = [0; CHUNK as usize];
    stream(from, at, size, |chunk, done| {
        let last = done + chunk.len() as u64 == size;
        if chunk == ZEROS && !last { Ok(()) } else { to.write_all_at(chunk, to_at + done) }
    })
}
