//! What `stat` says of a file, and when that is enough to tell that it has not changed.

use rustix::fs::Stat;

/// Any write changes the ctime, which no unprivileged call can set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    inode: u64,
    size: u64,
    mtime: i64,
    ctime: i64,
    mode: u32,
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        let nanos = |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
        Self {
            inode: stat.st_ino,
            size: stat.st_size as u64,
            mtime: nanos(stat.st_mtime, stat.st_mtime_nsec as i64),
            ctime: nanos(stat.st_ctime, stat.st_ctime_nsec as i64),
            mode: stat.st_mode,
        }
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn mode(&self) -> u32 {
        self.mode
    }

    /// The numbers that make it up.
    pub fn numbers(&self) -> [u64; 5] {
        [self.inode, self.size, self.mtime as u64, self.ctime as u64, self.mode.into()]
    }

    /// When the file last changed, if its date says that it is older, as after `mv` or `cp -p`.
    pub(super) fn arrival(&self) -> Option<std::time::Duration> {
        (self.ctime.saturating_sub(self.mtime) > 1_000_000_000)
            .then(|| std::time::Duration::from_nanos(self.ctime as u64))
    }

    /// Whether a write from `moment` on could leave this stamp as it is, because the file system's clock has
    /// not ticked since the last one.
    pub fn is_recent(&self, moment: std::time::Duration) -> bool {
        let tick = if self.ctime % 1_000_000_000 == 0 { 2_000_000_000 } else { 12_000_000 };
        self.ctime.saturating_add(tick) >= moment.as_nanos() as i64
    }
}
