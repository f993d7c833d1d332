//! Pid 1: reaps orphans, passes signals on, holds the time limit, and leaves no process behind. It ends when
//! its socket to the parent does, since the parent-death signal follows a thread and not a process.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::calls::Listener;
use super::lookups::Lookups;
use super::renames::Overlays;
use super::watchdog::{self, Watchdog};
use super::{doors, sys};
use crate::fence::spec::{Bounds, End, Fault, HelperEvent, Order};
use crate::fence::wire;
use crate::support::cancel::readable;

/// What pid 1 waits for, besides held calls.
struct Duties<'a> {
    parent: &'a UnixStream,
    children: &'a OwnedFd,
    command: Pid,
    deadline: Option<Instant>,
    watchdog: Watchdog,
    inward: Option<UnixStream>,
}

/// What pid 1 does for the command and the parent while it waits.
pub(super) struct Services {
    pub listener: Listener,
    pub overlays: Overlays,
    pub inward: Option<UnixStream>,
}

pub(super) fn supervise(
    parent: &UnixStream,
    children: &OwnedFd,
    command: Pid,
    bounds: Bounds,
    namespaces: bool,
    Services { mut listener, overlays, inward }: Services,
) -> Result<End, Fault> {
    let deadline = bounds.time.map(|time| Instant::now() + time);
    let mut duties =
        Duties { parent, children, command, deadline, watchdog: Watchdog::new(bounds, namespaces), inward };
    let mut lookups = Lookups::default();
    let mut until_end = || loop {
        if let Some(end) = duties.turn(listener.fd(), duties.wait()) {
            return Ok(end);
        }
        let Some(call) = listener.take() else { continue };
        lookups.tell(&call, parent);
        // A large folder takes long to lift, and the limits and orders hold meanwhile.
        let mut end = None;
        let error = overlays.prepare(&call, parent, &mut || {
            end = end.or_else(|| duties.turn(None, Some(Duration::ZERO)));
            end.is_none()
        })?;
        match end {
            Some(end) => return Ok(end),
            None => listener.release(&call, error),
        }
    };
    let end = until_end();
    end_all(namespaces);
    end
}

impl Duties<'_> {
    /// How long until a limit has to be looked at.
    fn wait(&self) -> Option<Duration> {
        let wake = self.deadline.into_iter().chain(self.watchdog.next()).min();
        wake.map(|wake| wake.saturating_duration_since(Instant::now()))
    }

    /// Waits for a duty or for `also`, and does what is due. Gives the command's end once it has come.
    fn turn(&mut self, also: Option<BorrowedFd<'_>>, wait: Option<Duration>) -> Option<End> {
        let fds = [
            Some(self.parent.as_fd()),
            Some(self.children.as_fd()),
            self.inward.as_ref().map(AsFd::as_fd),
            also,
        ];
        let Ok([ordered, exited, asked, _]) = readable(&fds, wait) else { return Some(End::Cancelled) };
        if exited && let Some(end) = reap(self.children, self.command, self.parent) {
            return Some(self.watchdog.full_tmpfs().map_or(end, End::Limit));
        }
        if asked {
            self.inward = self.inward.take().and_then(doors::hand_out_socket);
        }
        if ordered {
            match wire::receive(self.parent) {
                Ok(Some((Order::Signal(signal), _))) => pass_on(self.command, signal),
                Ok(Some((Order::End(end), _))) => return Some(end),
                _ => return Some(End::Cancelled),
            }
        }
        if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return Some(End::TimedOut);
        }
        self.watchdog.look().map(End::Limit)
    }
}

/// To the command's process group, as a terminal would; to the command alone if it has none yet.
fn pass_on(command: Pid, signal: i32) {
    if let Some(signal) = Signal::from_named_raw(signal) {
        let _ =
            process::kill_process_group(command, signal).or_else(|_| process::kill_process(command, signal));
    }
}

/// Collects every child that has exited, and gives the command's end if it is one of them.
fn reap(children: &OwnedFd, command: Pid, parent: &UnixStream) -> Option<End> {
    let _ = rustix::io::read(children, &mut [0; 1024]);
    while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
        if pid == command && status.stopped() {
            let _ = wire::send(parent, &HelperEvent::Stopped, None);
        } else if pid == command {
            return status.exit_status().map(End::Exited).or(status.terminating_signal().map(End::Signaled));
        }
    }
    None
}

fn end_all(namespaces: bool) {
    if namespaces {
        sys::kill_namespace();
        while !matches!(process::wait(WaitOptions::empty()), Err(Errno::CHILD)) {}
        return;
    }
    // Orphans come to us, so having no child means that nothing is left.
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Err(_) => return,
            Ok(None) => {
                for pid in watchdog::descendants() {
                    let _ = process::kill_process(pid, Signal::KILL);
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}
