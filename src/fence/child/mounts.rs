//! Performs the parent's list of mount operations on a new root, and moves into it.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, UnmountFlags};

use super::step::OrFault;
use super::sys;
use crate::fence::spec::{Action, Fault, FaultKind, Groundwork, HelperEvent, Layers, Op, Spec};
use crate::fence::wire;

const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID;
const SAFE: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Starts the new root. That is the working folder from here on, which keeps every look-up short.
pub(super) fn start(groundwork: &Groundwork, parent: &UnixStream) -> Result<(), Fault> {
    let Groundwork { staging, tmpfs_size, ops } = groundwork;
    let start = || -> io::Result<()> {
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        tmpfs(Path::new(staging), *tmpfs_size)?;
        Ok(rustix::process::chdir(staging)?)
    };
    start().step(FaultKind::Namespaces, "mount a new root")?;
    perform_all(ops, *tmpfs_size, parent, &BTreeMap::new())
}

/// Gives handles on the overlays' own innermost folders. A folder that is removed while one is open is freed later.
pub(super) fn finish(
    spec: &Spec,
    parent: &UnixStream,
    adopted: &BTreeMap<OsString, OwnedFd>,
) -> Result<Vec<OwnedFd>, Fault> {
    perform_all(&spec.ops, spec.bounds.tmpfs_size, parent, adopted)?;
    let pin = |op: &Op| match &op.action {
        Action::Overlay(layers) | Action::Cache(layers) => rustix::fs::open(
            Path::new(&layers.work).join("work/incompat/volatile"),
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        )
        .ok(),
        _ => None,
    };
    let pinned = spec.ops.iter().filter_map(pin).collect();
    let enter = || -> rustix::io::Result<()> {
        rustix::process::pivot_root(".", ".")?;
        mount::unmount(".", UnmountFlags::DETACH)
    };
    enter().step(FaultKind::Namespaces, "enter the new root").map(|()| pinned)
}

fn perform_all(
    ops: &[Op],
    tmpfs_size: Option<u64>,
    parent: &UnixStream,
    adopted: &BTreeMap<OsString, OwnedFd>,
) -> Result<(), Fault> {
    for Op { at, action } in ops {
        let target = Path::new(OsStr::from_bytes(at.as_bytes().strip_prefix(b"/").unwrap_or(at.as_bytes())));
        let (stage, verb) = match action {
            Action::Overlay(_) => (FaultKind::Overlay, "mount an overlay on"),
            Action::Proc | Action::Devpts | Action::Device => (FaultKind::Namespaces, "mount"),
            _ => (FaultKind::Other, "set up"),
        };
        let mut result = match adopted.get(at).filter(|_| matches!(action, Action::Adopt | Action::Cache(_)))
        {
            Some(overlay) => {
                Ok(mount::move_mount(overlay, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
                    .step(FaultKind::Other, format_args!("join the view of {}", at.display()))?)
            }
            None => perform(action, Path::new(at), target, tmpfs_size),
        };
        if let (Err(error), Action::Cache(_)) = (&result, action) {
            let note = format!("the cache {} is read-only, since an overlay failed: {error}", at.display());
            let _ = wire::send(parent, &HelperEvent::Note(note), None);
            result =
                perform(&Action::Bind { from: at.clone(), write: false }, Path::new(at), target, tmpfs_size);
        }
        // A path that this process cannot reach is out of the command's reach too: nothing to show or to hide.
        let optional = matches!(
            action,
            Action::Hide(_) | Action::Freeze | Action::Cache(_) | Action::Bind { write: false, .. }
        );
        match result {
            Err(error)
                if optional
                    && matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EACCES | libc::ENOTDIR)) => {}
            other => other.step(stage, format_args!("{verb} {}", at.display()))?,
        }
    }
    Ok(())
}

fn perform(action: &Action, at: &Path, target: &Path, tmpfs_size: Option<u64>) -> io::Result<()> {
    match action {
        Action::Folder(mode) => match rustix::fs::mkdir(target, Mode::from_raw_mode(*mode)) {
            Err(rustix::io::Errno::EXIST) => Ok(()),
            other => Ok(other?),
        },
        Action::File => Ok(rustix::fs::mknodat(CWD, target, FileType::RegularFile, Mode::empty(), 0)?),
        Action::Text(text) => std::fs::write(target, text),
        Action::Symlink(to) => std::os::unix::fs::symlink(to, target),
        Action::Tmpfs => tmpfs(target, tmpfs_size),
        Action::Proc => Ok(mount::mount("proc", target, "proc", SAFE | MountFlags::NOEXEC, None)?),
        Action::Devpts => {
            let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
            Ok(mount::mount("devpts", target, "devpts", flags, c"newinstance,ptmxmode=0666,mode=620")?)
        }
        Action::Device => bind(at, target, READ_ONLY),
        Action::Bind { from, write: true } => bind(Path::new(from), target, libc::MOUNT_ATTR_NOSUID),
        Action::Bind { from, write: false } => bind(Path::new(from), target, READ_ONLY),
        Action::Overlay(layers) | Action::Cache(layers) => overlay(layers, target),
        Action::Adopt => Err(io::Error::other("the running command no longer has the project there")),
        Action::Hide(cover) => bind(Path::new(cover), target, READ_ONLY),
        Action::Freeze => bind(target, target, READ_ONLY),
    }
}

fn tmpfs(target: &Path, size: Option<u64>) -> io::Result<()> {
    // A full tmpfs shows the watchdog that the limit was passed.
    let size = size.map(|size| format!(",size={}", size.saturating_add(1 << 20))).unwrap_or_default();
    Ok(mount::mount("tmpfs", target, "tmpfs", SAFE, &*CString::new(format!("mode=755{size}"))?)?)
}

fn bind(from: &Path, target: &Path, flags: u64) -> io::Result<()> {
    mount::mount_bind_recursive(from, target)?;
    // A failure here must never pass for a missing path, or the mount would stay writable.
    sys::set_mount_flags(target, flags).map_err(io::Error::other)
}

/// `volatile` skips the sync of the whole file system at unmount; only sealed data needs to last.
fn overlay(layers: &Layers, target: &Path) -> io::Result<()> {
    let escape = |path: &OsStr| -> Vec<u8> {
        let escaped = |&byte: &u8| b",:\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
        path.as_bytes().iter().flat_map(escaped).collect()
    };
    let lower = layers.lower.iter().map(|path| escape(path)).collect::<Vec<_>>().join(&b':');
    let (upper, work) = (escape(&layers.upper), escape(&layers.work));
    let volatile: &[u8] = if layers.durable { b"" } else { b"volatile," };
    let options =
        [volatile, b"userxattr,index=off,lowerdir=", &lower[..], b",upperdir=", &upper, b",workdir=", &work]
            .concat();
    if options.len() >= rustix::param::page_size() {
        return Err(io::Error::other("its paths are too long for the kernel's mount options"));
    }
    Ok(mount::mount("overlay", target, "overlay", SAFE, &*CString::new(options)?)?)
}
