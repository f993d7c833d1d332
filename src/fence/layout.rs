//! Decides which host paths a command sees and how, as one list with each folder before what it holds. Both
//! tiers are planned from it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Fence, Job, toolchains};
use crate::fence::Network;
use crate::support::error::{Error, Result};
use crate::tree::Repository;

/// Where two kinds name one path, the later kind wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// Empty and writable.
    Private,
    /// A name for a path that is listed under its real one.
    Link(PathBuf),
    Read,
    Cache,
    Write,
    Hide,
    Project,
}

#[derive(Debug)]
pub(super) struct Place {
    pub path: PathBuf,
    pub kind: Kind,
    pub folder: bool,
    /// The kind of the nearest place above it.
    pub within: Kind,
}

impl Kind {
    /// Whether the host's files show there.
    pub fn shows_host(&self) -> bool {
        matches!(self, Self::Read | Self::Cache | Self::Write | Self::Project)
    }
}

#[derive(Default)]
struct Wishes {
    /// Each with whether it is a folder.
    paths: BTreeMap<PathBuf, (Kind, bool)>,
    /// The real names of folders, which many paths share.
    real_folders: BTreeMap<OsString, PathBuf>,
}

impl Wishes {
    fn set(&mut self, path: PathBuf, kind: Kind, folder: bool) {
        let slot = self.paths.entry(path).or_insert((kind.clone(), folder));
        *slot = slot.clone().max((kind, folder));
    }

    /// The real name of a path that exists, and whether it is a folder.
    fn find(&mut self, path: &Path) -> Option<(PathBuf, bool)> {
        let own = path.symlink_metadata().ok()?;
        // With a slash or a dot at its end, a link would pass for what it leads to.
        let plain = |name: &&std::ffi::OsStr| {
            !own.is_symlink()
                && path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes())
                && !path.as_os_str().as_encoded_bytes().ends_with(b"/.")
        };
        let Some((parent, name)) = path.parent().zip(path.file_name().filter(plain)) else {
            return Some((path.canonicalize().ok()?, path.metadata().ok()?.is_dir()));
        };
        if !self.real_folders.contains_key(parent.as_os_str()) {
            let (real, _) = self.find(parent)?;
            self.real_folders.insert(parent.into(), real);
        }
        Some((self.real_folders.get(parent.as_os_str())?.join(name), own.is_dir()))
    }

    /// Adds a host path under its real name, which it gives, if the path exists.
    fn add(&mut self, path: &Path, kind: Kind) -> Option<PathBuf> {
        let (real, folder) = self.find(path)?;
        if real != path && kind != Kind::Hide && !path.iter().any(|name| name == "..") {
            self.set(path.to_owned(), Kind::Link(real.clone()), false);
        }
        let kind = if kind == Kind::Cache && !folder { Kind::Read } else { kind };
        if real.parent().is_none() && kind.shows_host() {
            // The root cannot be mounted over, and `/proc`, `/dev` and `/run` are ours.
            let ours =
                |path: &PathBuf| ["/proc", "/dev", "/run", "/tmp"].iter().any(|own| path == Path::new(own));
            for inner in
                std::fs::read_dir(&real).ok()?.flatten().map(|entry| entry.path()).filter(|path| !ours(path))
            {
                self.add(&inner, kind.clone());
            }
        } else {
            self.set(real.clone(), kind, folder);
        }
        Some(real)
    }
}

pub(super) fn places(fence: &Fence<'_>, job: &Job) -> Result<Vec<Place>> {
    let Fence { host, grants, project, state, .. } = fence;
    let mut wishes = Wishes::default();
    for path in ["/tmp", "/var/tmp", "/dev/shm"].map(Path::new).into_iter().chain(host.home()) {
        if wishes.add(path, Kind::Private).is_none() {
            wishes.set(path.to_owned(), Kind::Private, true);
        }
    }
    let shown = grants.read.iter().chain(&grants.cache).map(|path| path.as_os_str()).collect();
    let toolchains = toolchains::on_path(host, &shown, project);
    for path in grants.read.iter().chain(&toolchains).chain(&job.read) {
        wishes.add(path, Kind::Read);
    }
    if grants.network == Network::Host {
        // It is often a link into `/run`.
        wishes.add(Path::new("/etc/resolv.conf"), Kind::Read);
    }
    // A linked worktree or a submodule keeps its git folder outside the project.
    let git =
        Repository::at(project).map(|repository| repository.common).filter(|git| !git.starts_with(project));
    for path in grants.cache.iter().chain(&git) {
        // An overlay cannot have its upper layer inside its lower one.
        wishes.add(path, if state.starts_with(path) { Kind::Read } else { Kind::Cache });
    }
    for path in &grants.write {
        if wishes
            .add(path, Kind::Write)
            .is_some_and(|real| real.starts_with(project) || real.starts_with(state))
        {
            let message =
                format!("the write grant {} lies in the project or the state folder", path.display());
            return Err(Error::refused("bad_grant", message, "drop it: only a commit writes the project"));
        }
    }
    for path in &job.write {
        wishes.add(path, Kind::Write);
    }
    wishes.set(project.to_path_buf(), Kind::Project, true);
    if let Some(named) = host.path_var("PWD").filter(|named| *named != host.cwd) {
        // The name by which the caller's shell, and so the build caches, know the project.
        let name = named.ancestors().find(|name| name.canonicalize().is_ok_and(|real| real == *project));
        name.and_then(|name| wishes.add(name, Kind::Project));
    }
    for path in grants.hide.iter().map(PathBuf::as_path).chain([*state]) {
        wishes.add(path, Kind::Hide);
    }
    Ok(nest(wishes, project))
}

/// Drops what the place above already settles.
fn nest(wishes: Wishes, project: &Path) -> Vec<Place> {
    let mut places: Vec<Place> = Vec::new();
    // The places that hold the current path, outermost first.
    let mut around: Vec<usize> = Vec::new();
    for (path, (kind, folder)) in wishes.paths {
        while around.pop_if(|last| !path.starts_with(&places[*last].path)).is_some() {}
        let within = around.last().map_or(Kind::Private, |&last| places[last].kind.clone());
        let needed = match (&kind, &within) {
            (Kind::Project, _) => true,
            (_, Kind::Link(_)) => false,
            // What is hidden in the project is left out of its view.
            _ if path.starts_with(project) => false,
            (Kind::Hide | Kind::Link(_), _) => within.shows_host() == (kind == Kind::Hide),
            (Kind::Read, _) => !within.shows_host(),
            (Kind::Cache, Kind::Cache | Kind::Write) | (Kind::Write, Kind::Write) => false,
            _ => true,
        };
        if needed {
            around.push(places.len());
            places.push(Place { path, kind, folder, within });
        }
    }
    places
}
