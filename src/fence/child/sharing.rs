//! The helper's side of a lasting view: it joins a running command's namespaces, takes over its overlays, and offers
//! its own namespaces to the next.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::mount::OpenTreeFlags;
use rustix::thread::move_into_link_name_space;

use crate::fence::spec::{Action, HelperEvent, Invitation, Spec};
use crate::fence::wire;

/// What the parent hands over before anything else.
pub(super) struct Sharing {
    pub invitation: Invitation,
    /// The lock on our mark. Others take the view for running until we are gone, even if the parent is killed.
    _presence: OwnedFd,
    /// The user, mount and perhaps network namespace to join.
    peer: Vec<OwnedFd>,
}

impl Sharing {
    pub fn receive(parent: &UnixStream) -> Option<Self> {
        let (invitation, presence) = wire::receive::<Invitation>(parent).ok()??;
        let peer =
            (0..invitation.joins).map(|_| wire::receive::<()>(parent).ok()??.1).collect::<Option<_>>()?;
        Some(Self { invitation, _presence: presence?, peer })
    }

    pub fn joins(&self) -> bool {
        !self.peer.is_empty()
    }

    /// Enters the peer's user namespace, and its network if both want a private one. Says whether it did the latter.
    pub fn join(&self) -> io::Result<bool> {
        let network = self.peer.get(2).filter(|_| self.invitation.private_network);
        for namespace in self.peer.first().into_iter().chain(network) {
            move_into_link_name_space(namespace.as_fd(), None)?;
        }
        Ok(network.is_some())
    }

    /// Clones of the peer's overlays, by the path at which the plan wants each. An upper layer may be mounted only
    /// once, so this is the one way to share it.
    pub fn overlays(&self, spec: &Spec) -> io::Result<BTreeMap<OsString, OwnedFd>> {
        let Some(theirs) = self.peer.get(1) else { return Ok(BTreeMap::new()) };
        let ours = File::open("/proc/self/ns/mnt")?;
        move_into_link_name_space(theirs.as_fd(), None)?;
        let wanted = spec.ops.iter().filter(|op| matches!(op.action, Action::Adopt | Action::Cache(_)));
        let clones = wanted.filter_map(|op| Some((op.at.clone(), clone_overlay(&op.at)?))).collect();
        Ok(move_into_link_name_space(ours.as_fd(), None).map(|()| clones)?)
    }

    /// Sends the parent our namespaces, which it holds open for others.
    pub fn offer(&self, parent: &UnixStream) -> io::Result<()> {
        let Invitation { namespaces, private_network, .. } = self.invitation;
        let count = if namespaces { 2 + usize::from(private_network) } else { 0 };
        for name in &["user", "mnt", "net"][..count] {
            let namespace = File::open(format!("/proc/self/ns/{name}"))?;
            wire::send(parent, &HelperEvent::Namespace, Some(namespace.as_fd()))?;
        }
        wire::send(parent, &HelperEvent::Joinable, None)
    }
}

/// The peer's command can rename what leads there, so no link is followed, and only an overlay is taken.
fn clone_overlay(path: &OsString) -> Option<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let top = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?;
    let is_overlay =
        rustix::fs::fstatfs(&top).ok()?.f_type == libc::OVERLAYFS_SUPER_MAGIC as rustix::fs::FsWord;
    let flags =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    is_overlay.then(|| rustix::mount::open_tree(&top, "", flags | OpenTreeFlags::AT_EMPTY_PATH).ok())?
}
