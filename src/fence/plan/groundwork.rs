//! What every new root starts with: `/proc`, `/dev` and the fence's own folder.

use super::{DEVICES, set};
use crate::fence::Fence;
use crate::fence::spec::{Action, Groundwork, Op};

/// The fence's own folder in the new root.
pub(super) const OWN: &str = ".sandbox";
/// What hidden files and folders are covered with.
pub(super) const COVERS: [&str; 2] = [".sandbox/hidden-file", ".sandbox/hidden-folder"];
pub(super) const FOLDERS: [&str; 5] = ["/proc", "/dev", "/dev/pts", "/run", OWN];

pub(in crate::fence) fn groundwork(fence: &Fence<'_>) -> Groundwork {
    let mut ops = Vec::new();
    let mut op = |at: &str, action| ops.push(Op { at: at.into(), action });
    for folder in FOLDERS {
        op(folder, Action::Folder(0o777));
    }
    op(COVERS[0], Action::File);
    op(COVERS[1], Action::Folder(0));
    op("/proc", Action::Proc);
    if rustix::process::geteuid().is_root() {
        // The kernel lets uid 0 write these without any capability.
        for path in ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"] {
            op(path, Action::Freeze);
        }
    }
    for device in DEVICES {
        op(device, Action::File);
        op(device, Action::Device);
    }
    op("/dev/pts", Action::Devpts);
    for (name, number) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
        op(&format!("/dev/{name}"), Action::Symlink(format!("/proc/self/fd{number}").into()));
    }
    op("/dev/ptmx", Action::Symlink("pts/ptmx".into()));
    Groundwork { staging: fence.state.join("mnt").into(), tmpfs_size: set(fence.grants.limits.scratch), ops }
}
