//! The helper as its parent holds it. Once a command and all its processes have ended, the helper only keeps the
//! mounts. Taking those down, and freeing the blocks of the folders that they pin, is slow, so nobody waits for it
//! unless the same layer is to be mounted again.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::{child, spec};
use crate::support::parallel::locked;

/// Helpers that were let go, and are still to be reaped.
static LEAVING: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// One that was started before its command was known.
static EARLY: Mutex<Option<(Helper, Outputs)>> = Mutex::new(None);

/// Standard output, standard error, and room for a terminal.
type Outputs = [Option<File>; 3];

/// Forks the usual helper for the first command, which is cheaper than loading the program again. Call it first in
/// `main`.
pub(crate) fn start_early(attached: bool) {
    *locked(&EARLY) = Helper::connect(attached, child::fork_helper).ok();
}

/// It ends everything when its socket closes.
#[derive(Debug)]
pub(super) struct Helper {
    pub socket: UnixStream,
    pub pid: Pid,
    let_go: bool,
}

impl Helper {
    pub fn start(program: &Path, mode: &[&str], attached: bool) -> io::Result<(Self, Outputs)> {
        let fits = |(_, [_, stderr, _]): &(Self, Outputs)| {
            stderr.is_some() == attached && mode == [spec::PRIVATE_NETWORK]
        };
        if let Some(early) = locked(&EARLY).take().filter(fits) {
            return Ok(early);
        }
        Self::connect(attached, |[socket, stdout, stderr]| {
            let mut command = Command::new(program);
            command.arg0("sandbox").arg(spec::HELPER).args(mode).env_clear();
            command.stdin(socket).stdout(stdout).stderr(stderr).spawn().map(|child| Pid::from_child(&child))
        })
    }

    /// Only an attached command has two output pipes; with one, a log keeps the order of the lines.
    fn connect(
        attached: bool,
        spawn: impl FnOnce([OwnedFd; 3]) -> io::Result<Pid>,
    ) -> io::Result<(Self, Outputs)> {
        let (socket, theirs) = UnixStream::pair()?;
        let (stdout, to_stdout) = io::pipe()?;
        let (stderr, to_stderr) = if attached {
            io::pipe().map(|(from, to)| (Some(from), to))?
        } else {
            (None, to_stdout.try_clone()?)
        };
        let pid = spawn([theirs.into(), to_stdout.into(), to_stderr.into()])?;
        let outputs =
            [Some(stdout), stderr, None].map(|pipe| pipe.map(|pipe| File::from(OwnedFd::from(pipe))));
        Ok((Self { socket, pid, let_go: false }, outputs))
    }

    pub fn kill(&self) {
        let _ = kill_process(self.pid, Signal::KILL);
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        if self.let_go {
            let mut leaving = locked(&LEAVING);
            leaving.retain(|&pid| matches!(waitpid(Some(pid), WaitOptions::NOHANG), Ok(None)));
            leaving.push(self.pid);
        } else {
            let _ = rustix::io::retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()));
        }
    }
}

/// The helper of a view's last command.
#[derive(Debug, Default)]
pub(crate) struct Idle(Mutex<Option<Helper>>);

impl Idle {
    pub(super) fn hold(&self, helper: Helper) {
        *locked(&self.0) = Some(helper);
    }

    /// Waits until the view is no longer mounted.
    pub fn dismiss(&self) {
        locked(&self.0).take();
    }
}

impl Drop for Idle {
    fn drop(&mut self) {
        locked(&self.0).iter_mut().for_each(|helper| helper.let_go = true);
    }
}
