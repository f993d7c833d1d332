//! Decides which host paths a command sees and how, as one list with each folder before what it holds. Both
//! tiers are planned from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::history::OuterGit;
use super::resolver::{RealPath, Resolver};
use super::toolchains::Toolchains;
use super::{Fence, Job, View};
use crate::fence::{Network, Tier};
use crate::support::error::{Error, ErrorCode, Result};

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
    /// A file with this text in place of the host's.
    Copy(String),
    /// This writable folder or file in place of the host's.
    Replaced(PathBuf),
    Project,
}

#[derive(Debug)]
pub(super) struct Placement {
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
struct WantedPaths {
    /// Each with whether it is a folder.
    paths: BTreeMap<PathBuf, (Kind, bool)>,
    resolver: Resolver,
}

impl WantedPaths {
    fn set(&mut self, path: PathBuf, kind: Kind, folder: bool) {
        let slot = self.paths.entry(path).or_insert((kind.clone(), folder));
        *slot = slot.clone().max((kind, folder));
    }

    /// Adds a host path under its real name, which it gives, if the path exists.
    fn add(&mut self, path: &Path, kind: Kind) -> Option<PathBuf> {
        let found = self.resolver.find(path)?;
        self.add_real(found, kind)
    }

    /// The host need not have the file, or the folders above it.
    fn add_copy(&mut self, path: &Path, text: &str) -> Option<PathBuf> {
        let (part, mut found) = path.ancestors().find_map(|part| Some((part, self.resolver.find(part)?)))?;
        if found.folder == (part == path) {
            return None;
        }
        found.path.extend(path.strip_prefix(part).ok()?);
        self.add_real(RealPath { folder: false, ..found }, Kind::Copy(text.into()))
    }

    /// Where a path would be, and whether the last part of it that exists is a folder.
    fn would_be(&mut self, path: &Path) -> Option<RealPath> {
        let (part, mut found) = path.ancestors().find_map(|part| Some((part, self.resolver.find(part)?)))?;
        found.path.extend(path.strip_prefix(part).ok()?);
        Some(found)
    }

    /// The host need not have the folder, or those above it.
    fn add_replaced(&mut self, path: &Path, by: &Path) -> Option<PathBuf> {
        let found = self.would_be(path)?;
        (found.folder == by.is_dir()).then(|| self.add_real(found, Kind::Replaced(by.into())))?
    }

    fn add_real(&mut self, RealPath { path: real, folder, links }: RealPath, kind: Kind) -> Option<PathBuf> {
        // `/proc` and `/dev` are the fence's own, with their links.
        let remade =
            |link: &Path| kind != Kind::Hide && !link.starts_with("/proc") && !link.starts_with("/dev");
        for (link, target) in links.into_iter().filter(|(link, _)| remade(link)) {
            self.set(link, Kind::Link(target), false);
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

pub(super) fn places(fence: &Fence<'_>, view: &View, job: &Job) -> Result<Vec<Placement>> {
    let Fence { host, grants, project, state, .. } = fence;
    let mut wanted = WantedPaths::default();
    // What is never shown whole without a grant that names it.
    let mut private = vec![project.to_path_buf(), "/run".into(), "/home".into()];
    for path in ["/tmp", "/var/tmp", "/dev/shm"].map(Path::new).into_iter().chain(host.home()) {
        match wanted.add(path, Kind::Private) {
            Some(real) => private.push(real),
            None => wanted.set(path.to_owned(), Kind::Private, true),
        }
    }
    let mut shown: Vec<_> = grants.read.iter().filter_map(|path| wanted.add(path, Kind::Read)).collect();
    let history = OuterGit::of(project, &private[1..]);
    for path in grants.cache.iter().chain(&history.folders) {
        let Some(found) = wanted.resolver.find(path) else {
            let may_be_made = fence.tier == Tier::Namespaces
                && path.extension().is_none()
                && (job.fills_caches || !view.caches.is_empty());
            let is_filled = |path: &Path| {
                view.caches.iter().any(|folder| {
                    folder
                        .join(View::cache_name(path))
                        .read_dir()
                        .is_ok_and(|mut inner| inner.next().is_some())
                })
            };
            let new = may_be_made
                .then(|| wanted.would_be(path))
                .flatten()
                .filter(|new| new.folder && (job.fills_caches || is_filled(&new.path)));
            shown.extend(new.and_then(|new| wanted.add_real(new, Kind::Cache)));
            continue;
        };
        // A file cannot have an overlay, so the command gets a copy that it may replace.
        let is_copied = !found.folder && fence.tier == Tier::Namespaces && found.path.is_file();
        if is_copied && let Ok(text) = std::fs::read_to_string(&found.path) {
            wanted.add_real(found, Kind::Copy(text));
            continue;
        }
        // An overlay cannot have its upper layer inside its lower one.
        let kind = if state.starts_with(&found.path) { Kind::Read } else { Kind::Cache };
        shown.extend(wanted.add_real(found, kind));
    }
    let resolver = &mut wanted.resolver;
    for found in (Toolchains { resolver, shown: &shown, private: &private, project }).on_path(host) {
        wanted.add_real(found, Kind::Read);
    }
    for path in job.read.iter().chain(&history.read).chain(&view.objects) {
        wanted.add(path, Kind::Read);
    }
    if grants.network == Network::Host {
        // It is often a link into `/run`.
        wanted.add(Path::new("/etc/resolv.conf"), Kind::Read);
    }
    for path in &grants.write {
        if wanted
            .add(path, Kind::Write)
            .is_some_and(|real| real.starts_with(project) || real.starts_with(state))
        {
            let message =
                format!("the write grant {} lies in the project or the state folder", path.display());
            return Err(Error::new(
                ErrorCode::BadGrant,
                message,
                "drop it: only a commit writes the project",
            ));
        }
    }
    for path in &job.write {
        wanted.add(path, Kind::Write);
    }
    for (path, by) in job.replaced.iter().filter(|(path, _)| !project.starts_with(host.resolve(path))) {
        wanted.add_replaced(path, by);
    }
    wanted.set(project.to_path_buf(), Kind::Project, true);
    if let Some(named) = host.path_var("PWD").filter(|named| *named != host.cwd) {
        // The name by which the caller's shell, and so the build caches, know the project.
        let name = named.ancestors().find(|name| name.canonicalize().is_ok_and(|real| real == *project));
        name.and_then(|name| wanted.add(name, Kind::Project));
    }
    for path in grants.hide.iter().map(PathBuf::as_path).chain([*state]) {
        wanted.add(path, Kind::Hide);
    }
    // Without mounts, no file can take another's place.
    for (path, text) in grants.copies.iter().filter(|_| fence.tier == Tier::Namespaces) {
        wanted.add_copy(path, text);
    }
    Ok(nest(wanted, project))
}

/// Drops what the place above already settles.
fn nest(wanted: WantedPaths, project: &Path) -> Vec<Placement> {
    let mut places: Vec<Placement> = Vec::new();
    // The places that hold the current path, outermost first.
    let mut around: Vec<usize> = Vec::new();
    for (path, (kind, folder)) in wanted.paths {
        while around.pop_if(|last| !path.starts_with(&places[*last].path)).is_some() {}
        let within = around.last().map_or(Kind::Private, |&last| places[last].kind.clone());
        let needed = match (&kind, &within) {
            (Kind::Project, _) => true,
            (_, Kind::Link(_) | Kind::Replaced(_)) | (Kind::Copy(_), Kind::Hide) => false,
            // No mount point is made on the host.
            (Kind::Replaced(_) | Kind::Cache, Kind::Read | Kind::Write) if !path.exists() => false,
            // What is hidden in the project is left out of its view.
            _ if path.starts_with(project) => false,
            (Kind::Hide | Kind::Link(_), _) => within.shows_host() == (kind == Kind::Hide),
            (Kind::Read, _) => !within.shows_host(),
            (Kind::Cache, Kind::Cache | Kind::Write) | (Kind::Write, Kind::Write) => false,
            _ => true,
        };
        if needed {
            around.push(places.len());
            places.push(Placement { path, kind, folder, within });
        }
    }
    places
}
