//! The plan for the `landlock` tier: no mounts, so rules on the host's own paths.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{DEVICES, Planner};
use crate::fence::layout::{Kind, Placement};
use crate::fence::spec::Access;
use crate::tree::{RelPath, Root};

impl Planner<'_> {
    /// Without mounts, the command gets a home and a temporary folder of its own, and rules for the rest.
    pub(super) fn landlock_only(&mut self, places: &[Placement]) -> io::Result<()> {
        let [home, temp] = ["home", "tmp"].map(|name| self.view.folder.join(name));
        let files = self.view.files.clone();
        for folder in [&home, &temp, &files] {
            fs::create_dir_all(folder)?;
            self.rule(folder, Access::Write);
        }
        self.rule("/proc", Access::Read);
        for device in DEVICES {
            self.rule(device, Access::Write);
        }
        let holes: Vec<_> =
            places.iter().filter(|place| !place.kind.shows_host() || place.kind == Kind::Project).collect();
        let real_home = self.fence.host.home().and_then(|home| home.canonicalize().ok());
        // These come first, so that what lies above one is a folder, and no link.
        for Placement { path, kind, .. } in places {
            let Kind::Replaced(by) = kind else { continue };
            self.rule(by, Access::Write);
            let inner = real_home.as_ref().and_then(|home| path.strip_prefix(home).ok());
            inner.and_then(|inner| link_below(&home, inner, by));
        }
        let is_opened = |path: &Path| {
            let is_replaced = |place: &Placement| matches!(place.kind, Kind::Replaced(_));
            places.iter().any(|place| is_replaced(place) && place.path.parent() == Some(path))
        };
        for Placement { path, kind, .. } in places {
            match kind {
                Kind::Read | Kind::Cache => self.rule_around(path, Access::Read, &holes),
                Kind::Write => self.rule_around(path, Access::Write, &holes),
                Kind::Link(_) => {}
                _ => continue,
            }
            // Programs that find these two read-only fail, so they start empty.
            let inner = real_home.as_ref().and_then(|home| path.strip_prefix(home).ok());
            if let Some(inner) =
                inner.filter(|inner| !inner.starts_with(".cache") && !inner.starts_with(".npm"))
            {
                link_below(&home, inner, path);
                let entries = is_opened(path).then(|| fs::read_dir(path).ok()).flatten();
                for entry in entries.into_iter().flatten().flatten() {
                    link_below(&home, &inner.join(entry.file_name()), &entry.path());
                }
            }
        }
        for (path, text) in &self.fence.grants.copies {
            let inner = self.fence.host.home().and_then(|home| path.strip_prefix(home).ok());
            inner.and_then(|inner| write_below(&home, inner, text));
        }
        self.env.remove(&OsString::from("XDG_CACHE_HOME"));
        self.env.remove(&OsString::from("CARGO_TARGET_DIR"));
        self.env.extend([("HOME".into(), home.into()), ("TMPDIR".into(), temp.into())]);
        if let Some(path) = self.env.get_mut(&OsString::from("PATH")) {
            let moved = |folder: PathBuf| {
                folder.strip_prefix(self.fence.project).map_or(folder.clone(), |rest| files.join(rest))
            };
            *path = std::env::join_paths(std::env::split_paths(path).map(moved)).unwrap_or(path.clone());
        }
        Ok(())
    }

    /// A Landlock rule covers all below it, so a folder with a hole is granted entry by entry.
    fn rule_around(&mut self, path: &Path, access: Access, holes: &[&Placement]) {
        let below: Vec<_> = holes.iter().copied().filter(|hole| hole.path.starts_with(path)).collect();
        if below.is_empty() {
            return self.rule(path, access);
        }
        if below.iter().any(|hole| hole.path == path) {
            return;
        }
        if below.iter().all(|hole| hole.kind == Kind::Hide && hole.path != self.fence.state) {
            self.rule(path, Access::List);
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                self.rule_around(&entry.path(), access, &below);
            }
        }
    }
}

/// Makes the folders above `home/inner`. An earlier command could write `home`, so no link is followed.
fn reach(home: &Path, inner: &Path) -> Option<(Root, RelPath)> {
    let (root, inner) = (Root::open(home).ok()?, RelPath::within(Path::new(""), inner)?);
    for folder in inner.folders() {
        let _ = root.make_folder(&folder, 0o700);
    }
    Some((root, inner))
}

fn link_below(home: &Path, inner: &Path, target: &Path) -> Option<()> {
    let (root, inner) = reach(home, inner)?;
    rustix::fs::symlinkat(target, root.at(&inner.parent()).ok()?, inner.name()).ok()
}

/// Does nothing where the file, or a link above it, is there already.
fn write_below(home: &Path, inner: &Path, text: &str) -> Option<()> {
    let (root, inner) = reach(home, inner)?;
    root.create(&inner).ok()?.write_all(text.as_bytes()).ok()
}
