//! System calls that the kernel holds for pid 1 to look at. It reads their arguments through `/proc`.
//!
//! The caller can change an argument after it was read, so no protection may ever rest on one.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::sys;

/// Hears the held calls of one command and all its processes.
pub(super) struct Listener(Option<OwnedFd>);

impl Listener {
    pub fn new(fd: Option<OwnedFd>) -> Self {
        fd.iter().for_each(|fd| sys::wake_on_one_core(fd.as_fd()));
        Self(fd)
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(AsFd::as_fd)
    }

    /// The call that waits, if one does.
    pub fn take(&mut self) -> Option<HeldCall> {
        let mut polled = [PollFd::new(self.0.as_ref()?, PollFlags::IN)];
        poll(&mut polled, Some(&Timespec::default())).ok()?;
        let events = polled[0].revents();
        if events.contains(PollFlags::IN) {
            return sys::receive_call(self.fd()?).ok().map(HeldCall);
        }
        // With the last process gone, an older kernel would let us wait for ever.
        if events.contains(PollFlags::HUP) {
            self.0 = None;
        }
        None
    }

    /// Without an `error`, the kernel goes on with the call, and judges it as it would have without us.
    pub fn release(&self, call: &HeldCall, error: Option<Errno>) {
        // The caller may have been killed meanwhile.
        let _ = self.fd().map(|fd| sys::release_call(fd, call.0.id, error.map(Errno::raw_os_error)));
    }
}

pub(super) struct HeldCall(libc::seccomp_notif);

impl HeldCall {
    pub fn number(&self) -> libc::c_long {
        self.0.data.nr.into()
    }

    pub fn argument(&self, index: usize) -> u64 {
        self.0.data.args[index]
    }

    /// As much as can be read, up to `most`, of what an argument points to.
    pub fn bytes(&self, index: usize, most: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; most];
        let memory = File::open(format!("/proc/{}/mem", self.0.pid)).ok()?;
        let size = memory.read_at(&mut bytes, self.argument(index)).ok()?;
        bytes.truncate(size);
        Some(bytes)
    }

    /// A name by which pid 1 finds the path in argument `index`, which starts at the descriptor in argument `folder`.
    pub fn path(&self, folder: Option<usize>, index: usize) -> Option<PathBuf> {
        let bytes = self.bytes(index, libc::PATH_MAX as usize)?;
        let path = Path::new(OsStr::from_bytes(&bytes[..memchr::memchr(0, &bytes)?]));
        let caller = PathBuf::from(format!("/proc/{}", self.0.pid));
        if path.is_absolute() {
            return Some(path.strip_prefix("/proc/self").map_or(path.into(), |rest| caller.join(rest)));
        }
        let start = match folder.map(|folder| self.argument(folder) as i32) {
            None | Some(libc::AT_FDCWD) => caller.join("cwd"),
            Some(fd) => caller.join(format!("fd/{fd}")),
        };
        Some(start.read_link().ok()?.join(path)).filter(|path| path.is_absolute())
    }
}
