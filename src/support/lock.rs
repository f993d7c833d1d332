//! Waits for a file lock in a way that hears a stop request, and says for whom it waits.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use super::control::Control;
use super::error::{Context, Result};
use super::text;

/// A shorter wait is not worth a line.
const PATIENCE: Duration = Duration::from_millis(300);

/// Takes an exclusive lock. `what` completes the sentence "…, which is using".
pub(crate) fn take(file: &File, what: &str, control: &Control) -> Result<()> {
    let mut wait = Wait::new(control);
    loop {
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => wait.pause(what, || holder(file))?,
            other => return other.context("take a lock"),
        }
    }
}

/// One wait for another process. It polls, since a blocked `flock` would not hear a stop request.
pub(crate) struct Wait<'a> {
    control: &'a Control,
    since: Instant,
    told: bool,
}

impl<'a> Wait<'a> {
    pub fn new(control: &'a Control) -> Self {
        Self { control, since: Instant::now(), told: false }
    }

    pub fn pause(&mut self, what: &str, holder: impl FnOnce() -> Option<u32>) -> Result<()> {
        let waited = self.since.elapsed();
        if waited > PATIENCE && !std::mem::replace(&mut self.told, true) {
            let who = holder().map_or("another process".into(), describe);
            self.control.observer.waiting(&format!("waiting for {who}, which is using {what}"));
        }
        self.control.cancel.sleep((waited / 2).clamp(Duration::from_millis(1), Duration::from_millis(20)))
    }
}

/// The kernel lists a lock as `1: FLOCK ADVISORY WRITE PID MAJOR:MINOR:INODE 0 EOF`.
pub(crate) fn holder(file: &File) -> Option<u32> {
    let inode = format!(":{}", file.metadata().ok()?.ino());
    fs::read_to_string("/proc/locks").ok()?.lines().find_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "FLOCK", _, _, pid, place, ..] if place.ends_with(&inode) => pid.parse().ok(),
            _ => None,
        }
    })
}

/// Only the program and its verb, since a flag may hold a secret.
fn describe(pid: u32) -> String {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let line = String::from_utf8_lossy(&line);
    let mut words = line.split('\0');
    let program = words.next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    match words.find(|word| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase())) {
        Some(verb) => text::visible(&format!("`{program} {}` (process {pid})", text::head(verb, 12))),
        None => format!("process {pid}"),
    }
}
