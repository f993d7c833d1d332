//! The helper as its parent holds it. Once a command and all its processes have ended, the helper only keeps the
//! mounts. Taking those down, and freeing the blocks of the folders that they pin, is slow, so nobody waits for it
//! unless the same layer is to be mounted again.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Mutex, PoisonError};

use super::spec;

/// Helpers that were let go, and are still to be reaped.
static LEAVING: Mutex<Vec<Child>> = Mutex::new(Vec::new());

/// One that was started before its command was known.
static EARLY: Mutex<Option<(Helper, Outputs)>> = Mutex::new(None);

/// Standard output, standard error, and room for a terminal.
type Outputs = [Option<File>; 3];

/// Starts the usual helper for an attached command, so that it loads while the config is read.
pub(crate) fn start_early(program: &Path) {
    let early = Helper::start(program, spec::PRIVATE_NETWORK, true).ok();
    *EARLY.lock().unwrap_or_else(PoisonError::into_inner) = early;
}

/// It ends everything when its socket closes.
#[derive(Debug)]
pub(super) struct Helper {
    pub socket: UnixStream,
    process: Option<Child>,
}

impl Helper {
    /// Only an attached command has two output pipes; with one, a log keeps the order of the lines.
    pub fn start(program: &Path, namespaces: &str, attached: bool) -> io::Result<(Self, Outputs)> {
        let early = EARLY.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(early) = early.filter(|_| attached && namespaces == spec::PRIVATE_NETWORK) {
            return Ok(early);
        }
        let (socket, theirs) = UnixStream::pair()?;
        let (stdout, to_stdout) = io::pipe()?;
        let (stderr, to_stderr) = if attached {
            io::pipe().map(|(from, to)| (Some(from), to))?
        } else {
            (None, to_stdout.try_clone()?)
        };
        let mut command = Command::new(program);
        command.arg0("sandbox").args([spec::HELPER, namespaces]).env_clear().process_group(0);
        let process = command.stdin(OwnedFd::from(theirs)).stdout(to_stdout).stderr(to_stderr).spawn()?;
        let outputs =
            [Some(stdout), stderr, None].map(|pipe| pipe.map(|pipe| File::from(OwnedFd::from(pipe))));
        Ok((Self { socket, process: Some(process) }, outputs))
    }

    pub fn id(&self) -> u32 {
        self.process.as_ref().map_or(0, Child::id)
    }

    pub fn kill(&mut self) {
        self.process.iter_mut().for_each(|process| _ = process.kill());
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        self.process.iter_mut().for_each(|process| _ = process.wait());
    }
}

/// The helper of a view's last command.
#[derive(Debug, Default)]
pub(crate) struct Idle(Mutex<Option<Helper>>);

impl Idle {
    pub(super) fn hold(&self, helper: Helper) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(helper);
    }

    /// Waits until the view is no longer mounted.
    pub fn dismiss(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

impl Drop for Idle {
    fn drop(&mut self) {
        let mut helper = self.0.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        let mut leaving = LEAVING.lock().unwrap_or_else(PoisonError::into_inner);
        leaving.retain_mut(|process| matches!(process.try_wait(), Ok(None)));
        leaving.extend(helper.as_mut().and_then(|helper| helper.process.take()));
    }
}
