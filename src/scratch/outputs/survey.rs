//! A walk of the host's ignored files, which finds how new they are and whether they have changed. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::time::Duration;

use rustix::fs::{self, AtFlags, Stat};

use super::dates::modified;
use super::role::OutputRole;
use crate::support::parallel;
use crate::tree::{RelPath, Root, is_folder, list};

/// What was found in one outermost path.
#[derive(Default)]
struct Summary {
    /// The sum of a hash of each entry, so that the order of the walk does not matter.
    mark: u64,
    newest: (Duration, RelPath),
}

impl Summary {
    fn note(&mut self, folder: &RelPath, name: &[u8], stat: &Stat) {
        let mut hasher = DefaultHasher::new();
        (folder, name, stat.st_ino, stat.st_size, modified(stat), stat.st_ctime, stat.st_ctime_nsec)
            .hash(&mut hasher);
        self.mark = self.mark.wrapping_add(hasher.finish());
        if modified(stat) > self.newest.0 {
            self.newest = (modified(stat), folder.join(name));
        }
    }

    fn add(&mut self, other: Self) {
        self.mark = self.mark.wrapping_add(other.mark);
        if other.newest > self.newest {
            self.newest = other.newest;
        }
    }
}

pub(crate) struct OutputSurvey(BTreeMap<RelPath, Summary>);

/// How many file operations a folder stands for, when threads are weighed against the work.
const FOLDER_WEIGHT: usize = 64;

impl OutputSurvey {
    /// Walks those of `tops` that exist. Packages are walked in full only if they are in `whole`.
    pub fn take<'t>(
        root: &Root,
        tops: impl IntoIterator<Item = &'t RelPath>,
        whole: &BTreeSet<RelPath>,
    ) -> io::Result<Self> {
        let (mut found, mut level) = (BTreeMap::<RelPath, Summary>::new(), Vec::new());
        for top in tops {
            let Some(stat) = root.stat(top)? else { continue };
            let role = OutputRole::of(root, top);
            if role.bears_on_builds() {
                let (summary, descends) = (
                    found.entry(top.clone()).or_default(),
                    role == OutputRole::Output || whole.contains(top),
                );
                if descends || !is_folder(&stat) {
                    summary.note(&top.parent(), top.name(), &stat);
                }
                let folders =
                    [top.clone()].into_iter().chain((!descends).then(|| site_packages(root, top)).flatten());
                level.extend(folders.filter(|_| is_folder(&stat)).map(|folder| (top, folder, descends)));
            }
        }
        while !level.is_empty() {
            let scans =
                parallel::map_weighing(level.len() * FOLDER_WEIGHT, &level, |(_, path, descends)| {
                    scan(root, path, *descends)
                })?;
            let mut next = Vec::new();
            for ((top, _, descends), (summary, folders)) in level.into_iter().zip(scans) {
                found.entry(top.clone()).or_default().add(summary);
                next.extend(folders.into_iter().filter(|_| descends).map(|folder| (top, folder, true)));
            }
            level = next;
        }
        Ok(Self(found))
    }

    /// A number that changes with anything in `top`; `None` if it was not there.
    pub fn mark(&self, top: &RelPath) -> Option<u64> {
        self.0.get(top).map(|summary| summary.mark)
    }

    /// The latest date of all, and the path that has it.
    pub fn newest(&self) -> Option<&(Duration, RelPath)> {
        self.newest_of_each().max()
    }

    pub fn newest_of_each(&self) -> impl Iterator<Item = &(Duration, RelPath)> {
        self.0.values().map(|summary| &summary.newest)
    }
}

/// Where a virtual environment has its packages.
fn site_packages(root: &Root, top: &RelPath) -> Option<RelPath> {
    let versions = list(&root.folder(&top.join("lib")).ok()?).ok()?;
    versions.iter().map(|(name, _)| name).max().map(|name| top.join("lib").join(name).join("site-packages"))
}

/// Sums up the entries of one folder, and gives those that are folders. Tools keep their caches among packages in folders
/// with a leading dot, so those count only in a whole walk.
fn scan(root: &Root, path: &RelPath, is_whole: bool) -> io::Result<(Summary, Vec<RelPath>)> {
    let (mut summary, mut folders) = (Summary::default(), Vec::new());
    // What has gone, or what we may not read, no check can read either.
    let Ok(folder) = root.folder(path) else { return Ok((summary, folders)) };
    for (name, _) in list(&folder)?.into_iter().filter(|(name, is_folder)| {
        name != b"__pycache__" && (is_whole || !is_folder || !name.starts_with(b"."))
    }) {
        if let Ok(stat) = fs::statat(&folder, &name[..], AtFlags::SYMLINK_NOFOLLOW) {
            summary.note(path, &name, &stat);
            folders.extend(is_folder(&stat).then(|| path.join(name)));
        }
    }
    Ok((summary, folders))
}
