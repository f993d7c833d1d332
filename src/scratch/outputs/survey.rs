//! A walk of the host's ignored files, which finds how new they are and whether they have changed. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::time::Duration;

use rustix::fs::{self, AtFlags, Stat};

use super::dates::modified;
use crate::support::parallel;
use crate::tree::{RelPath, Root, is_folder, list};

/// What an outermost ignored path is to a build.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutputRole {
    /// Anything else, so a build tool may trust it by its time.
    Output,
    /// Installed packages. They are many and are not built from the source, so a glance at their top level will do.
    Packages,
    /// Python's caches, which hold only while their source has exactly the time that they name.
    Bytecode,
    /// What an editor keeps beside the source.
    Editor,
}

impl OutputRole {
    pub fn of(root: &Root, top: &RelPath) -> Self {
        let name = top.name();
        let is_swap = name.starts_with(b".") && matches!(name, [.., b'.', b's', b'w', _]);
        match name {
            b"__pycache__" | b".pytest_cache" => Self::Bytecode,
            b".idea" | b".vscode" | b".DS_Store" | [.., b'~'] | [b'.', b'#', ..] | [b'#', .., b'#'] => {
                Self::Editor
            }
            _ if is_swap => Self::Editor,
            b"node_modules" => Self::Packages,
            _ if root.stat(&top.join("pyvenv.cfg")).is_ok_and(|stat| stat.is_some()) => Self::Packages,
            _ => Self::Output,
        }
    }

    pub fn bears_on_builds(self) -> bool {
        matches!(self, Self::Output | Self::Packages)
    }
}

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
                found.entry(top.clone()).or_default().note(&top.parent(), top.name(), &stat);
                let descends = role == OutputRole::Output || whole.contains(top);
                level.extend(is_folder(&stat).then(|| (top, top.clone(), descends)));
            }
        }
        while !level.is_empty() {
            let scans =
                parallel::map_weighing(level.len() * FOLDER_WEIGHT, &level, |(_, path, _)| scan(root, path))?;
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

/// Sums up the entries of one folder, and gives those that are folders.
fn scan(root: &Root, path: &RelPath) -> io::Result<(Summary, Vec<RelPath>)> {
    let (mut summary, mut folders) = (Summary::default(), Vec::new());
    // What has gone, or what we may not read, no check can read either.
    let Ok(folder) = root.folder(path) else { return Ok((summary, folders)) };
    for (name, _) in list(&folder)?.into_iter().filter(|(name, _)| name != b"__pycache__") {
        if let Ok(stat) = fs::statat(&folder, &name[..], AtFlags::SYMLINK_NOFOLLOW) {
            summary.note(path, &name, &stat);
            folders.extend(is_folder(&stat).then(|| path.join(name)));
        }
    }
    Ok((summary, folders))
}
