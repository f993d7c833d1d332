//! The source that kept outputs were built from, and how today's source has to be dated beside them. It only reads.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::dates::{Dates, modified};
use super::redate::escapes_times;
use crate::support::units;
use crate::tree::{Entry, Manifest, Mode, RelPath, Root};

#[derive(Serialize, Deserialize)]
pub(super) struct OutputOrigin {
    /// A hash of the path of each file that the build saw as the host had it, and the mark of its stamp.
    marks: BTreeMap<u64, Option<u64>>,
    /// The other files, with what they held and the date that they had. A landing gives each file a new date, so that
    /// the host's build sees it, and here it must not look newer than what was built from it.
    dated: BTreeMap<RelPath, (Entry, Duration)>,
    /// No output is dated later.
    pub finished: Duration,
}

/// The source files that are not as the build saw them.
#[derive(Default)]
pub(super) struct Redating {
    /// Those that need another date than they have.
    pub needed: Dates,
    /// The others, with their own.
    pub own: Dates,
}

fn hash(path: &RelPath) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(path)
}

/// Whether a change to this path may turn outputs into source, or the other way round.
pub(super) fn sets_ignore_rules(path: &RelPath) -> bool {
    path.name() == b".gitignore"
}

impl OutputOrigin {
    /// For a build that has just ended. Of the manifest's files, it saw those that `as_on_host` picks, and `dated`.
    pub fn new(
        manifest: &Manifest,
        as_on_host: impl Fn(&RelPath) -> bool,
        dated: BTreeMap<RelPath, (Entry, Duration)>,
    ) -> Self {
        let plain = manifest.marks().filter(|(path, _)| as_on_host(path) && !dated.contains_key(path));
        Self { marks: plain.map(|(path, mark)| (hash(&path), mark)).collect(), dated, finished: units::now() }
    }

    /// The dates that make exactly the files which have changed since look newer than the outputs; `None` if no dates
    /// can tell what has happened. `host_built` is the latest date of the host's own outputs.
    pub fn dates(
        &self,
        root: &Root,
        manifest: &Manifest,
        is_seen: impl Fn(&RelPath) -> bool,
        host_built: Duration,
    ) -> io::Result<Option<Redating>> {
        let (mut dates, mut found, now) = (Redating::default(), 0, units::now());
        for (path, mark) in manifest.marks().filter(|(path, _)| is_seen(path)) {
            let earlier = self.marks.get(&hash(&path));
            found += usize::from(earlier.is_some());
            if mark.is_some() && earlier == Some(&mark) {
                continue;
            }
            let Some(stat) = root.stat(&path)? else { return Ok(None) };
            let is_link = Mode::from_stat(stat.st_mode) == Some(Mode::Link);
            let own = modified(&stat);
            let needed = match self.dated.get(&path) {
                // What the host has built since may come from other bytes, so it must not look newer.
                Some(&(entry, date)) if root.entry(&path).ok().flatten() == Some(entry) => {
                    (host_built < date || own < date).then_some(date)
                }
                _ if escapes_times(&path, is_link) || sets_ignore_rules(&path) => return Ok(None),
                _ => (own <= self.finished).then_some(now),
            };
            match needed {
                Some(date) => dates.needed.insert(path, date),
                None => dates.own.insert(path, own),
            };
        }
        let is_gone = |path: &RelPath| !root.mode(path).is_ok_and(|mode| mode.is_some());
        Ok((found == self.marks.len() && !self.dated.keys().any(is_gone)).then_some(dates))
    }
}
