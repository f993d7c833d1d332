//! The bytes of a change, old and new, end to end in one file: one descriptor and one sync for any number
//! of paths. Every read checks the hash.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{AtFlags, CWD};
use serde::{Deserialize, Serialize};

use super::content::stream;
use super::root::fits_memory;
use super::{Content, Entry, Mode, RelPath, Root, copy_sparse};
use crate::support::digest::Digest;

/// Where one version of a path lies in its pack.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Blob {
    pub mode: Mode,
    pub sha256: Digest,
    pub size: u64,
    at: u64,
}

impl Blob {
    pub fn entry(&self) -> Entry {
        Entry { mode: self.mode, sha256: self.sha256 }
    }

    fn confirm(&self, found: Digest) -> io::Result<()> {
        let damaged =
            || io::Error::new(io::ErrorKind::InvalidData, "the sealed bytes do not match their hash");
        if found == self.sha256 { Ok(()) } else { Err(damaged()) }
    }
}

#[derive(Debug)]
pub(super) struct Pack {
    file: File,
    /// Each blob takes its room first, so that threads can add side by side.
    end: AtomicU64,
}

impl Pack {
    /// An empty pack without a name, which vanishes with the process unless it is saved.
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(folder)?, end: 0.into() })
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(File::open(path)?)
    }

    /// New blobs go at the file's end.
    pub fn of(file: File) -> io::Result<Self> {
        Ok(Self { end: file.metadata()?.len().into(), file })
    }

    /// Whether both are one file.
    pub fn is(&self, other: &Self) -> bool {
        let identity =
            |pack: &Self| rustix::fs::fstat(&pack.file).map(|stat| (stat.st_dev, stat.st_ino)).ok();
        identity(self).is_some() && identity(self) == identity(other)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn take_room(&self, size: u64) -> u64 {
        self.end.fetch_add(size, Ordering::Relaxed)
    }

    pub fn add(&self, Content { mode, bytes }: &Content) -> io::Result<Blob> {
        let size = bytes.len() as u64;
        let at = self.take_room(size);
        self.file.write_all_at(bytes, at).map(|()| Blob { mode: *mode, sha256: Digest::of(bytes), size, at })
    }

    /// Adds what `path` holds, which the caller has seen to have this mode.
    pub fn add_path(&self, root: &Root, path: &RelPath, mode: Mode) -> io::Result<Blob> {
        if mode == Mode::Link {
            return self.add(&Content { mode, bytes: root.link_target(path)? });
        }
        let (file, size) = root.file(path)?;
        let at = self.take_room(size);
        copy_sparse(&file, 0, size, &self.file, at).map(|sha256| Blob { mode, sha256, size, at })
    }

    pub fn add_blob(&self, from: &Self, blob: &Blob) -> io::Result<Blob> {
        let at = self.take_room(blob.size);
        blob.confirm(copy_sparse(&from.file, blob.at, blob.size, &self.file, at)?)
            .map(|()| Blob { at, ..*blob })
    }

    pub fn stream(&self, blob: &Blob, mut each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        blob.confirm(stream(&self.file, blob.at, blob.size, |chunk, _| each(chunk))?)
    }

    pub fn read(&self, blob: &Blob) -> io::Result<Content> {
        let mut bytes = vec![0; fits_memory(blob.size)?];
        self.file.read_exact_at(&mut bytes, blob.at)?;
        blob.confirm(Digest::of(&bytes))?;
        Ok(Content { mode: blob.mode, bytes })
    }

    /// Fills an empty file.
    pub fn copy_to(&self, blob: &Blob, to: &File) -> io::Result<()> {
        blob.confirm(copy_sparse(&self.file, blob.at, blob.size, to, 0)?)
    }

    /// Gives the pack a name.
    pub fn put(&self, path: &Path) -> io::Result<()> {
        let own = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        if rustix::fs::linkat(CWD, own, CWD, path, AtFlags::SYMLINK_FOLLOW).is_ok() {
            return Ok(());
        }
        copy_sparse(&self.file, 0, self.file.metadata()?.len(), &File::create_new(path)?, 0).map(drop)
    }
}
