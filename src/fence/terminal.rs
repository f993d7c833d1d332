//! Relays between the caller's terminal and a new one inside the fence. The command never holds the outer
//! terminal, so it cannot type into it.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, OutputModes, Termios};

use super::spec::Terminal;
use crate::support::cancel::Cancel;

const RETRY: Duration = Duration::from_millis(5);

/// A background job that reads its terminal is stopped.
pub(super) fn in_foreground() -> bool {
    termios::tcgetpgrp(stdin()).map_or(true, |group| group == rustix::process::getpgrp())
}

/// The terminal to give a command that stands in for this process, if our output is one.
pub(super) fn wanted() -> Option<Terminal> {
    let size = termios::tcgetwinsize(stdout()).ok()?;
    let streams = [io::stdin().is_terminal() && in_foreground(), true, io::stderr().is_terminal()];
    Some(Terminal { streams, rows: size.ws_row, columns: size.ws_col })
}

pub(super) struct Relay {
    master: File,
    /// The outer terminal's modes, while it is raw.
    saved: Option<Termios>,
    resized: Cancel,
    typing: bool,
    /// Keys for which the command's input had no room. No more are read until they have gone.
    waiting: Vec<u8>,
}

impl Relay {
    pub fn start(master: OwnedFd, typing: bool) -> io::Result<Self> {
        let resized = Cancel::new().map_err(io::Error::other)?;
        resized.on_signals(&[libc::SIGWINCH]).map_err(io::Error::other)?;
        let mut relay = Self { master: master.into(), saved: None, resized, typing, waiting: Vec::new() };
        rustix::io::ioctl_fionbio(&relay.master, true)?;
        if typing {
            let mut raw = termios::tcgetattr(stdin())?;
            relay.saved = Some(raw.clone());
            raw.make_raw();
            termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        } else {
            // The outer terminal still turns line feeds into its own line ends.
            let mut inner = termios::tcgetattr(&relay.master)?;
            inner.output_modes.remove(OutputModes::OPOST);
            termios::tcsetattr(&relay.master, OptionalActions::Now, &inner)?;
        }
        Ok(relay)
    }

    pub fn output(&self) -> io::Result<File> {
        self.master.try_clone()
    }

    pub fn keys(&self) -> Option<BorrowedFd<'_>> {
        (self.typing && self.waiting.is_empty()).then(stdin)
    }

    /// When `pass_keys` has to be called although no key has come.
    pub fn next_try(&self) -> Option<Instant> {
        (!self.waiting.is_empty()).then(|| Instant::now() + RETRY)
    }

    pub fn resizes(&self) -> BorrowedFd<'_> {
        self.resized.fd()
    }

    /// Passes on what waits, and with `typed` what has come since.
    pub fn pass_keys(&mut self, typed: bool) {
        let mut keys = [0; 4096];
        match typed.then(|| rustix::io::read(io::stdin().as_fd(), &mut keys)) {
            Some(Ok(size)) if size > 0 => self.waiting.extend(&keys[..size]),
            None | Some(Err(Errno::INTR)) => {}
            _ => self.typing = false,
        }
        if !self.waiting.is_empty() {
            match rustix::io::write(&self.master, &self.waiting) {
                Ok(size) => drop(self.waiting.drain(..size)),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(_) => self.waiting.clear(),
            }
        }
    }

    /// Stops this process as Ctrl-Z would have, and returns once the user's shell has let it go on. With no such shell, the kernel
    /// stops nothing.
    pub fn suspend(&self) {
        let Some((saved, raw)) = self.saved.as_ref().zip(termios::tcgetattr(stdin()).ok()) else { return };
        let _ = termios::tcsetattr(stdin(), OptionalActions::Drain, saved);
        let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &raw);
        self.pass_size();
    }

    pub fn pass_size(&self) {
        self.resized.take();
        let _ = termios::tcgetwinsize(stdout()).and_then(|size| termios::tcsetwinsize(&self.master, size));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(saved) = &self.saved {
            let _ = termios::tcsetattr(stdin(), OptionalActions::Drain, saved);
        }
    }
}
