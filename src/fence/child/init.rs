//! Pid 1: reaps orphans, passes signals on, holds the time limit, and leaves no process behind. It ends when
//! its socket to the parent does, since the parent-death signal follows a thread and not a process.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::sys;
use super::watchdog::{self, Watchdog};
use crate::fence::spec::{Bounds, End, Order};
use crate::fence::wire;
use crate::support::cancel::readable;

pub(super) fn supervise(
    parent: &UnixStream,
    children: &OwnedFd,
    command: Pid,
    bounds: Bounds,
    namespaces: bool,
) -> End {
    let deadline = bounds.time.map(|time| Instant::now() + time);
    let mut watchdog = Watchdog::new(bounds, namespaces);
    let end = loop {
        let wait = deadline
            .into_iter()
            .chain(watchdog.next())
            .min()
            .map(|wake| wake.saturating_duration_since(Instant::now()));
        let Ok([ordered, exited]) = readable(&[Some(parent.as_fd()), Some(children.as_fd())], wait) else {
            break End::Cancelled;
        };
        if exited && let Some(end) = reap(children, command) {
            break watchdog.full_tmpfs().map_or(end, End::Limit);
        }
        if ordered {
            match wire::receive(parent) {
                Ok(Some((Order::Signal(signal), _))) => pass_on(command, signal),
                Ok(Some((Order::End(end), _))) => break end,
                _ => break End::Cancelled,
            }
        }
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            break End::TimedOut;
        }
        if let Some(limit) = watchdog.look() {
            break End::Limit(limit);
        }
    };
    end_all(namespaces);
    end
}

/// To the command's process group, as a terminal would; to the command alone if it has none yet.
fn pass_on(command: Pid, signal: i32) {
    if let Some(signal) = Signal::from_named_raw(signal) {
        let _ =
            process::kill_process_group(command, signal).or_else(|_| process::kill_process(command, signal));
    }
}

/// Collects every child that has exited, and gives the command's end if it is one of them.
fn reap(children: &OwnedFd, command: Pid) -> Option<End> {
    let _ = rustix::io::read(children, &mut [0; 1024]);
    while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
        if pid == command {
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
