//! Finds what a host path resolves to, and every link on the way there. Reads the host.
//!
//! The fence compares paths only by their real names. It makes each link again, so that the other names work too.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

/// The kernel follows no more than this in one path.
const MOST_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub(crate) struct RealPath {
    pub path: PathBuf,
    pub folder: bool,
    /// Where each link that was followed really lies, and what it resolves to.
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl RealPath {
    /// Whether a link in `folder` had a say in where the path leads.
    pub fn is_steered_from(&self, folder: &Path) -> bool {
        self.links.iter().any(|(link, _)| link.starts_with(folder))
    }
}

/// Remembers its answers, since the paths of a profile share most of their folders.
#[derive(Default)]
pub(crate) struct Resolver {
    known: HashMap<OsString, Option<RealPath>>,
}

impl Resolver {
    /// `None` where nothing is there.
    pub fn find(&mut self, path: &Path) -> Option<RealPath> {
        self.remembered(path, 0)
    }

    fn remembered(&mut self, path: &Path, depth: usize) -> Option<RealPath> {
        if let Some(known) = self.known.get(path.as_os_str()) {
            return known.clone();
        }
        let found = self.look(path, depth);
        self.known.insert(path.into(), found.clone());
        found
    }

    fn look(&mut self, path: &Path, depth: usize) -> Option<RealPath> {
        let mut parts = path.components();
        let last = parts.next_back()?;
        if last == Component::RootDir {
            return Some(RealPath { path: "/".into(), folder: true, links: Vec::new() });
        }
        let mut found = self.remembered(parts.as_path(), depth).filter(|parent| parent.folder)?;
        if last == Component::ParentDir {
            found.path.pop();
            return Some(found);
        }
        let entry = found.path.join(last);
        let own = entry.symlink_metadata().ok()?;
        if !own.is_symlink() {
            return Some(RealPath { path: entry, folder: own.is_dir(), links: found.links });
        }
        if depth == MOST_LINKS {
            return None;
        }
        let mut target = self.remembered(&found.path.join(entry.read_link().ok()?), depth + 1)?;
        target.links.extend(found.links);
        target.links.push((entry, target.path.clone()));
        (target.links.len() <= MOST_LINKS).then_some(target)
    }
}
