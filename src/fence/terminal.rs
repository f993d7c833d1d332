//! Relays between the caller's terminal and a new one inside the fence. The command never holds the outer
//! terminal, so it cannot type into it.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, OutputModes, Termios};

use super::spec::Terminal;
use crate::support::cancel::Cancel;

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
}

impl Relay {
    pub fn start(master: OwnedFd, typing: bool) -> io::Result<Self> {
        let resized = Cancel::new().map_err(io::Error::other)?;
        resized.on_signals(&[libc::SIGWINCH]).map_err(io::Error::other)?;
        let mut relay = Self { master: master.into(), saved: None, resized, typing };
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
        self.typing.then(stdin)
    }

    pub fn resizes(&self) -> BorrowedFd<'_> {
        self.resized.fd()
    }

    /// Passes on what was typed. Keys that find the command's input full are dropped, as a terminal drops them.
    pub fn pass_keys(&mut self) {
        let mut keys = [0; 1024];
        match rustix::io::read(io::stdin().as_fd(), &mut keys) {
            Ok(size) if size > 0 => drop(self.master.write_all(&keys[..size])),
            Err(rustix::io::Errno::INTR) => {}
            _ => self.typing = false,
        }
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
