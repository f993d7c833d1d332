//! The private network. Making one takes as long as a third of the mounts, so pid 1's parent does it meanwhile, and
//! pid 1 joins it before anything runs.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use rustix::process::{PidfdFlags, getpid, pidfd_open};
use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};

use super::{Step, sys};
use crate::fence::spec::{Fault, Stage};

pub(super) struct Network {
    maker: OwnedFd,
    ready: (PipeReader, PipeWriter),
}

impl Network {
    /// Before the fork.
    pub fn plan() -> Result<Self, Fault> {
        let maker = pidfd_open(getpid(), PidfdFlags::empty()).step(Stage::Namespaces, "open a pidfd")?;
        Ok(Self { maker, ready: io::pipe().step(Stage::Other, "make a pipe")? })
    }

    pub fn make(mut self) -> Result<(), Fault> {
        sys::unshare(libc::CLONE_NEWNET).step(Stage::Namespaces, "create a network namespace")?;
        sys::raise_loopback().step(Stage::Namespaces, "start the loopback interface")?;
        self.ready.1.write_all(b"!").step(Stage::Other, "tell pid 1")
    }

    /// False if it could not be made, which its maker reports.
    pub fn join(self) -> Result<bool, Fault> {
        let Self { maker, ready: (mut wait, tell) } = self;
        drop(tell);
        if wait.read_exact(&mut [0]).is_err() {
            return Ok(false);
        }
        move_into_thread_name_spaces(maker.as_fd(), ThreadNameSpaceType::NETWORK)
            .step(Stage::Namespaces, "join the network namespace")?;
        Ok(true)
    }
}
