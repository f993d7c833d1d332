//! A view that outlasts its commands, and how several commands share it at once. Each leaves a mark that is locked
//! for as long as it or its helper lives, and that says where its namespaces can be joined.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::spec::{self, Invitation};
use super::wire;
use crate::support::{files, units};

/// What a lasting view has beyond a throwaway one.
#[derive(Debug)]
pub(crate) struct Lasting {
    /// Holds the caches' upper layers, and all else that counts towards the `scratch` limit.
    pub folder: PathBuf,

    pub presence: Presence,
    /// The running view that this command joins, in place of mounting its own.
    pub joins: Option<Entrance>,
}

impl Lasting {
    /// Hands the helper our mark and the namespaces to join. `mode` is the one that a throwaway view would get.
    pub(super) fn invite(&self, helper: &UnixStream, mode: &str) -> io::Result<()> {
        let namespaces = mode != spec::NO_NAMESPACES;
        let peer = self.joins.as_ref().filter(|_| namespaces).map_or(&[][..], |entrance| &entrance.0);
        let invitation =
            Invitation { namespaces, private_network: mode == spec::PRIVATE_NETWORK, joins: peer.len() };
        wire::send(helper, &invitation, Some(self.presence.file.as_fd()))?;
        peer.iter().try_for_each(|namespace| wire::send(helper, &(), Some(namespace.as_fd())))
    }
}

/// The user, mount and perhaps network namespace of a running command. It has none in a lesser tier.
#[derive(Debug)]
pub(crate) struct Entrance(Vec<OwnedFd>);

/// The process that holds the namespaces open, with each one's descriptor and inode.
#[derive(Default, Serialize, Deserialize)]
struct Address {
    pid: u32,
    namespaces: Vec<(i32, u64)>,
}

/// Our own mark.
#[derive(Debug)]
pub(crate) struct Presence {
    path: PathBuf,
    file: File,
}

impl Presence {
    /// The caller keeps others from looking at `folder` meanwhile.
    pub fn enter(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let path = folder.join(format!("{}-{}", units::unique_name(), std::process::id()));
        let file = File::create_new(&path)?;
        file.lock().map(|()| Self { path, file })
    }

    /// The descriptors have to stay open for as long as others may join.
    pub(super) fn announce(&self, namespaces: &[OwnedFd]) -> io::Result<()> {
        let number = |fd: &OwnedFd| Ok((fd.as_raw_fd(), rustix::fs::fstat(fd)?.st_ino));
        let namespaces = namespaces.iter().map(number).collect::<io::Result<_>>()?;
        (&self.file).write_all(&serde_json::to_vec(&Address { pid: std::process::id(), namespaces })?)
    }

    /// The command has ended, though its helper may hold the mounts for a moment yet.
    pub fn leave(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.leave();
    }
}

/// Another command in the view.
pub(crate) struct Peer(PathBuf);

impl Peer {
    pub fn all(folder: &Path) -> Vec<Self> {
        let is_held = |path: &PathBuf| File::open(path).is_ok_and(|file| file.try_lock_shared().is_err());
        files::names(folder).iter().map(|name| folder.join(name)).filter(is_held).map(Self).collect()
    }

    pub fn pid(&self) -> Option<u32> {
        self.0.to_str()?.rsplit('-').next()?.parse().ok()
    }

    /// `None` while it is starting or ending, or where its process is out of our reach.
    pub fn entrance(&self) -> Option<Entrance> {
        let Address { pid, namespaces } = serde_json::from_slice(&fs::read(&self.0).ok()?).ok()?;
        let open = |&(fd, inode): &(i32, u64)| {
            // The number may have been used again, even for a FIFO, on which opening would block.
            let path = format!("/proc/{pid}/fd/{fd}");
            let is_it = |meta: io::Result<fs::Metadata>| meta.is_ok_and(|meta| meta.ino() == inode);
            let file = is_it(fs::metadata(&path)).then(|| File::open(&path).ok())??;
            is_it(file.metadata()).then(|| file.into())
        };
        namespaces.iter().map(open).collect::<Option<_>>().map(Entrance)
    }
}
