//! A handle on a folder. Every path is resolved beneath it and through no symlink, so a link swapped in
//! cannot redirect a read or a write.

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::fs::{self, AtFlags, FileType, OFlags, RawDir, ResolveFlags, Stat};
use rustix::io::Errno;

use super::content::stream;
use super::{Content, Entry, Mode, RelPath};
use crate::support::cancel::Cancel;
use crate::support::digest::Digest;
use crate::support::error::Error;

/// The most that is read into memory for one file. Larger files are only ever streamed.
pub(super) const MEMORY_LIMIT: u64 = 1 << 30;

/// How long walks go on after a stop request, so that an interrupted command's work can still be sealed.
const WIND_UP: Duration = Duration::from_secs(2);

pub(crate) struct Root {
    fd: OwnedFd,
    path: PathBuf,
    stop: Option<Cancel>,
    /// When a walk first saw the stop request.
    noticed: OnceLock<Instant>,
}

impl Root {
    pub fn open(path: &Path) -> io::Result<Self> {
        let fd = fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, fs::Mode::empty())?;
        Ok(Self { fd, path: path.to_owned(), stop: None, noticed: OnceLock::new() })
    }

    /// Lets this request end the walks of this folder, and those that go by its ignore rules.
    pub fn stopped_by(self, stop: &Cancel) -> Self {
        Self { stop: Some(stop.clone()), ..self }
    }

    /// A long piece of work calls this at each step. Single reads and writes never do, so a commit is not torn.
    pub fn heed_stop(&self) -> io::Result<()> {
        let raised = self.stop.as_ref().is_some_and(Cancel::raised);
        if raised && self.noticed.get_or_init(Instant::now).elapsed() >= WIND_UP {
            return Err(io::Error::other(Error::stopped()));
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn open_beneath(&self, path: &RelPath, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        // One call takes at most PATH_MAX bytes, and a tree may be deeper than that.
        const STRIDE: usize = 3800;
        let mut held = None;
        let mut rest = if path.is_root() { b"." } else { path.bytes() };
        while rest.len() > STRIDE {
            let cut = memchr::memrchr(b'/', &rest[..STRIDE]).ok_or(Errno::NAMETOOLONG)?;
            let from = held.as_ref().unwrap_or(&self.fd);
            held = Some(open_in(from.as_fd(), &rest[..cut], OFlags::PATH | OFlags::DIRECTORY)?);
            rest = &rest[cut + 1..];
        }
        open_in(held.as_ref().unwrap_or(&self.fd).as_fd(), rest, flags)
    }

    /// A folder, to name things in.
    pub fn at(&self, folder: &RelPath) -> rustix::io::Result<OwnedFd> {
        self.open_beneath(folder, OFlags::PATH | OFlags::DIRECTORY)
    }

    /// A folder, to list, lock or sync.
    pub fn folder(&self, folder: &RelPath) -> rustix::io::Result<OwnedFd> {
        self.open_beneath(folder, OFlags::RDONLY | OFlags::DIRECTORY)
    }

    /// Opens a regular file for reading, and gives its size.
    pub fn file(&self, path: &RelPath) -> io::Result<(File, u64)> {
        let fd = self.open_beneath(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        let stat = fs::fstat(&fd)?;
        match kind(&stat) {
            FileType::RegularFile => Ok((fd.into(), stat.st_size as u64)),
            _ => Err(io::Error::other("it is not a regular file")),
        }
    }

    /// Makes a new file that only its owner can read.
    pub fn create(&self, path: &RelPath) -> io::Result<File> {
        Ok(self.open_beneath(path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?.into())
    }

    /// `None` where nothing is there, or a folder on the way is a file or a symlink.
    pub fn stat(&self, path: &RelPath) -> io::Result<Option<Stat>> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        let stat = match path.parent() {
            parent if parent.is_root() => fs::statat(&self.fd, path.name(), flags),
            parent => self.at(&parent).and_then(|folder| fs::statat(folder, path.name(), flags)),
        };
        match stat {
            Ok(stat) => Ok(Some(stat)),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn has_folder(&self, path: &RelPath) -> io::Result<bool> {
        Ok(self.stat(path)?.is_some_and(|stat| is_folder(&stat)))
    }

    /// `None` unless a file or a symlink is there.
    pub fn mode(&self, path: &RelPath) -> io::Result<Option<Mode>> {
        Ok(self.stat(path)?.and_then(|stat| Mode::from_stat(stat.st_mode)))
    }

    pub fn link_target(&self, path: &RelPath) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(self.at(&path.parent())?, path.name(), Vec::new())?.into_bytes())
    }

    pub fn read(&self, path: &RelPath) -> io::Result<Option<Content>> {
        let Some(mode) = self.mode(path)? else { return Ok(None) };
        if mode == Mode::Link {
            return Ok(Some(Content { mode, bytes: self.link_target(path)? }));
        }
        let (file, size) = self.file(path)?;
        let mut bytes = Vec::with_capacity(fits_memory(size)? + 1);
        file.take(MEMORY_LIMIT).read_to_end(&mut bytes)?;
        Ok(Some(Content { mode, bytes }))
    }

    /// Hashes what the path holds.
    pub fn entry(&self, path: &RelPath) -> io::Result<Option<Entry>> {
        self.mode(path)?.map(|mode| self.entry_with_mode(path, mode)).transpose()
    }

    /// Hashes a path that the caller has seen to have this mode.
    pub fn entry_with_mode(&self, path: &RelPath, mode: Mode) -> io::Result<Entry> {
        let sha256 = match mode {
            Mode::Link => Digest::of(&self.link_target(path)?),
            Mode::File(_) => {
                self.file(path).and_then(|(file, size)| stream(&file, 0, size, |_, _| Ok(())))?
            }
        };
        Ok(Entry { mode, sha256 })
    }

    pub fn make_folder(&self, path: &RelPath, mode: u32) -> rustix::io::Result<()> {
        fs::mkdirat(self.at(&path.parent())?, path.name(), fs::Mode::from_raw_mode(mode))
    }

    /// Sets the mode of a file or folder that the caller has seen to be no symlink.
    pub fn chmod(&self, path: &RelPath, mode: u32) -> rustix::io::Result<()> {
        let mode = fs::Mode::from_raw_mode(mode);
        if path.is_root() {
            return fs::chmod(&self.path, mode);
        }
        fs::chmodat(self.at(&path.parent())?, path.name(), mode, AtFlags::empty())
    }

    /// Removes a file, or with `AtFlags::REMOVEDIR` an empty folder.
    pub fn unlink(&self, path: &RelPath, flags: AtFlags) -> rustix::io::Result<()> {
        fs::unlinkat(self.at(&path.parent())?, path.name(), flags)
    }

    pub fn rename(&self, from: &RelPath, to: &RelPath, flags: fs::RenameFlags) -> rustix::io::Result<()> {
        let (here, there) = (from.parent(), to.parent());
        let source = self.at(&here)?;
        let target = if here == there { None } else { Some(self.at(&there)?) };
        let target = target.as_ref().unwrap_or(&source);
        if flags.is_empty() {
            fs::renameat(&source, from.name(), target, to.name())
        } else {
            fs::renameat_with(&source, from.name(), target, to.name(), flags)
        }
    }
}

/// Looks paths up in sorted order, without asking the kernel about those in a folder that was just found missing.
#[derive(Default)]
pub(crate) struct Absent(Option<RelPath>);

impl Absent {
    pub fn stat(&mut self, root: &Root, path: &RelPath) -> io::Result<Option<Stat>> {
        if self.0.as_ref().is_some_and(|folder| path.starts_with(folder)) {
            return Ok(None);
        }
        let stat = root.stat(path)?;
        if stat.is_none() && root.stat(&path.parent())?.is_none() {
            self.0 = Some(path.parent());
        }
        Ok(stat)
    }
}

fn open_in(folder: BorrowedFd<'_>, path: &[u8], flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    let mode = fs::Mode::from_raw_mode(if flags.contains(OFlags::CREATE) { 0o600 } else { 0 });
    match fs::openat2(folder, path, flags, mode, ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS) {
        // Without `openat2`, one name at a time is as safe: a `RelPath` holds no `..`.
        Err(Errno::NOSYS | Errno::PERM | Errno::AGAIN) => {
            let mut names = path.split(|&byte| byte == b'/');
            let last = names.next_back().unwrap_or(path);
            let step = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let parent = names.try_fold(rustix::io::fcntl_dupfd_cloexec(folder, 0)?, |parent, name| {
                fs::openat(parent, name, step, fs::Mode::empty())
            })?;
            fs::openat(parent, last, flags, mode)
        }
        result => result,
    }
}

pub(super) fn fits_memory(size: u64) -> io::Result<usize> {
    if size > MEMORY_LIMIT {
        return Err(io::Error::other("it is over the limit of 1 GiB for a file that is edited or compared"));
    }
    Ok(size as usize)
}

pub(crate) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(crate) fn is_folder(stat: &Stat) -> bool {
    kind(stat) == FileType::Directory
}

/// The names in an open folder, sorted, each with whether it is a folder.
pub(crate) fn list(folder: &OwnedFd) -> io::Result<Vec<(Vec<u8>, bool)>> {
    let mut buffer = [MaybeUninit::uninit(); 32 << 10];
    let mut listing = RawDir::new(folder, &mut buffer);
    let mut names = Vec::new();
    while let Some(entry) = listing.next() {
        let entry = match entry {
            Err(Errno::NOENT) => break,
            other => other?,
        };
        let name = entry.file_name();
        if !matches!(name.to_bytes(), b"." | b"..") {
            let holds_more = match entry.file_type() {
                FileType::Unknown => {
                    fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|s| is_folder(&s))
                }
                known => known == FileType::Directory,
            };
            names.push((name.to_bytes().to_vec(), holds_more));
        }
    }
    names.sort_unstable();
    Ok(names)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::support::error::{Context, ErrorKind};
    use crate::tree::{Ignores, Manifest, Rules, walk};

    #[test]
    fn a_stop_request_ends_every_walk_once_the_time_to_wind_up_is_over() {
        let (dir, stop) = (tempfile::tempdir().unwrap(), Cancel::new().unwrap());
        let walks = |noticed: Instant| {
            let root = Root { noticed: noticed.into(), ..Root::open(dir.path()).unwrap().stopped_by(&stop) };
            let rules = Rules::new(Arc::new(root), Ignores::default());
            let root = rules.root();
            [walk(root, &RelPath::ROOT, |_, _| Ok(true)), Manifest::take(root, &rules).map(drop)]
                .map(|walked| walked.context("walk").err().map(|error| error.kind))
        };
        assert_eq!(walks(Instant::now() - WIND_UP), [None; 2]);
        stop.raise();
        assert_eq!(walks(Instant::now() + WIND_UP * 100), [None; 2]);
        assert_eq!(walks(Instant::now() - WIND_UP), [Some(ErrorKind::Stopped); 2]);
    }
}
