//! Counts the command's processes and the memory that they really use, from `/proc`. Unlike rlimits, this
//! holds for root and ignores address space that is only reserved.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, getpid};

use crate::fence::spec::{Bounds, Limit};

const TICK: Duration = Duration::from_millis(40);

pub(super) struct Watchdog {
    bounds: Bounds,
    /// Whether `/proc` and the root file system are the fence's own.
    namespaces: bool,
    next: Instant,
}

impl Watchdog {
    pub fn new(bounds: Bounds, namespaces: bool) -> Self {
        Self { bounds, namespaces, next: Instant::now() + TICK }
    }

    /// When it wants to look next.
    pub fn next(&self) -> Option<Instant> {
        self.bounds.memory.or(self.bounds.processes).or(self.bounds.tmpfs_size).map(|_| self.next)
    }

    /// The limit that is passed, if it is time to look and one is.
    pub fn look(&mut self) -> Option<Limit> {
        let start = Instant::now();
        self.next().filter(|next| *next <= start)?;
        let pids: Vec<_> =
            if self.namespaces { all().filter(|pid| !pid.is_init()).collect() } else { descendants() };
        if self.bounds.processes.is_some_and(|most| pids.len() as u64 > most) {
            return Some(Limit::Processes);
        }
        if self.bounds.memory.is_some_and(|most| self.uses_more(&pids, most)) {
            return Some(Limit::Memory);
        }
        self.next = Instant::now() + (start.elapsed() * 9).clamp(TICK, TICK * 10);
        self.full_tmpfs()
    }

    pub fn full_tmpfs(&self) -> Option<Limit> {
        self.bounds.tmpfs_size.is_some_and(|most| self.in_tmpfs() > most).then_some(Limit::Scratch)
    }

    fn in_tmpfs(&self) -> u64 {
        let stat = self.namespaces.then(|| rustix::fs::statvfs("/").ok()).flatten();
        stat.map_or(0, |stat| (stat.f_blocks - stat.f_bfree) * stat.f_frsize)
    }

    /// The quick figure counts a shared page once for each process, so the slow one has to confirm it.
    fn uses_more(&self, pids: &[Pid], most: u64) -> bool {
        let quick = |pid: &Pid| kilobytes(*pid, "status", ["RssAnon:", "RssShmem:", "VmSwap:"]);
        let exact = |pid: &Pid| {
            kilobytes(*pid, "smaps_rollup", ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]).or_else(|| quick(pid))
        };
        let left = most.saturating_sub(self.in_tmpfs()) / 1024;
        pids.iter().filter_map(quick).sum::<u64>() > left && pids.iter().filter_map(exact).sum::<u64>() > left
    }
}

fn kilobytes(pid: Pid, file: &str, fields: [&str; 3]) -> Option<u64> {
    let text = fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).ok()?;
    let value = |line: &str| {
        fields
            .iter()
            .find_map(|field| line.strip_prefix(field)?.split_whitespace().next()?.parse::<u64>().ok())
    };
    String::from_utf8_lossy(&text).lines().filter_map(value).reduce(|sum, value| sum + value)
}

pub(super) fn all() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// Every process below this one.
pub(super) fn descendants() -> Vec<Pid> {
    let mut children: BTreeMap<i32, Vec<Pid>> = BTreeMap::new();
    for pid in all() {
        let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).unwrap_or_default();
        let stat = String::from_utf8_lossy(&stat);
        // The program's name, in brackets, may hold anything.
        if let Some(parent) =
            stat.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(1)?.parse().ok())
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let (mut found, mut pending) = (Vec::new(), vec![getpid()]);
    while let Some(parent) = pending.pop() {
        let below = children.remove(&parent.as_raw_nonzero().get()).unwrap_or_default();
        found.extend(&below);
        pending.extend(below);
    }
    found
}
