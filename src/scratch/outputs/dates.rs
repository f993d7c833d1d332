//! Modification times, which build tools go by. It writes only in a folder that it is given.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use rustix::fs::{self, AtFlags, Stat, Timespec, Timestamps};

use crate::tree::{Change, RelPath, Root, walk};

/// Paths, each with the time since the epoch that a layer shows for it.
pub(crate) type Dates = BTreeMap<RelPath, Duration>;

/// Older than any source, and still a date that a zip file can hold: 2 January 1980.
pub(super) const LONG_AGO: Duration = Duration::from_secs(315_619_200);

pub(crate) fn modified(stat: &Stat) -> Duration {
    Duration::new(stat.st_mtime.try_into().unwrap_or(0), stat.st_mtime_nsec as u32)
}

pub(crate) fn set_date(root: &Root, path: &RelPath, date: Duration) -> io::Result<()> {
    let time = Timespec::try_from(date).map_err(io::Error::other)?;
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(fs::utimensat(root.at(&path.parent())?, path.name(), &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Makes all in `top` that is dated `moment` or later look old, so that it is built again. The files of `change`
/// are spared, since they have to look new.
pub(crate) fn age(root: &Root, top: &RelPath, moment: Duration, change: &Change) -> io::Result<()> {
    let mut visit = |path: &RelPath, stat: &Stat| {
        if modified(stat) >= moment && !change.has(path) {
            set_date(root, path, LONG_AGO)?;
        }
        Ok(true)
    };
    root.stat(top)?.map(|stat| visit(top, &stat)).transpose()?;
    walk(root, top, &mut visit)
}
