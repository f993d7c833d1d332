//! Finds what the programs on PATH need in order to run. Reads the host.
//!
//! Nobody asked for these grants by name, so each is judged by what it resolves to: none shows a private folder
//! whole, and none is steered by a link in the project.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::resolver::{RealPath, Resolver};
use crate::support::host::Host;

/// A folder that holds one of these is an installed toolchain, and is shown whole.
const MARKERS: [&str; 7] =
    ["pyvenv.cfg", "conda-meta", "pkg/tool", "lib/jvm.cfg", "lib/node_modules", "lib/rustlib", "bin/m2.conf"];

/// What lies beside a `bin` folder and serves its programs.
const BESIDE_BIN: [&str; 4] = ["lib", "lib64", "libexec", "include"];

/// Of the system's own folders, the one in which people put links by hand.
const LOCAL_BIN: &str = "/usr/local/bin";

pub(super) struct Toolchains<'a> {
    pub resolver: &'a mut Resolver,
    /// The real names of the folders that the profile shows.
    pub shown: &'a [PathBuf],
    /// The real names of the folders that hold far more than a toolchain.
    pub private: &'a [PathBuf],
    pub project: &'a Path,
}

impl Toolchains<'_> {
    pub fn on_path(&mut self, host: &Host) -> Vec<RealPath> {
        let mut needed = Vec::new();
        for folder in BTreeSet::from_iter(host.search_path()) {
            let Some(folder) = self.grantable(&folder) else { continue };
            let whole = self.is_shown(&folder.path) || self.installation(&folder.path).is_some();
            if !whole || folder.path == Path::new(LOCAL_BIN) {
                needed.extend(self.linked_programs(&folder.path));
            }
            needed.extend(self.around(&folder.path));
            needed.push(folder);
        }
        needed
    }

    fn grantable(&mut self, path: &Path) -> Option<RealPath> {
        let found = self.resolver.find(path)?;
        let too_wide = self.private.iter().any(|private| private.starts_with(&found.path));
        (!too_wide && !found.is_steered_from(self.project)).then_some(found)
    }

    fn is_shown(&self, path: &Path) -> bool {
        self.shown.iter().any(|top| path.starts_with(top))
    }

    /// The installed toolchain whose programs `folder` holds.
    fn installation(&mut self, folder: &Path) -> Option<RealPath> {
        let top = folder.parent().filter(|top| folder.ends_with("bin") && !top.ends_with(".local"))?;
        let marked = MARKERS.iter().any(|marker| self.resolver.find(&top.join(marker)).is_some());
        self.grantable(top).filter(|_| marked)
    }

    /// What the programs in `folder` load from beside it.
    fn around(&mut self, folder: &Path) -> Vec<RealPath> {
        let top = folder.parent().filter(|_| folder.ends_with("bin") && !self.is_shown(folder));
        let Some(top) = top.and_then(|top| self.grantable(top)) else { return Vec::new() };
        match self.installation(folder) {
            Some(whole) => vec![whole],
            None => BESIDE_BIN.iter().filter_map(|name| self.grantable(&top.path.join(name))).collect(),
        }
    }

    /// The programs that the links in `folder` lead to. What lies beside such a program is the user's own business,
    /// unless it is plainly part of an installation.
    fn linked_programs(&mut self, folder: &Path) -> Vec<RealPath> {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut needed = Vec::new();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            // What lies in the same folder is shown with it.
            if link.path().read_link().is_ok_and(|target| target.parent() == Some(Path::new(""))) {
                continue;
            }
            let Some(program) = self.grantable(&link.path()).filter(|program| !program.folder) else {
                continue;
            };
            // A folder often holds many names for one program.
            let is_known = needed.iter().any(|known: &RealPath| known.path == program.path);
            if !is_known && !self.is_shown(&program.path) {
                if !program.path.metadata().is_ok_and(|meta| meta.permissions().mode() & 0o111 != 0) {
                    continue;
                }
                let packages =
                    program.path.ancestors().filter(|above| above.ends_with("node_modules")).last();
                needed.extend(packages.and_then(|packages| self.grantable(packages)));
                needed.extend(program.path.parent().map(|bin| self.around(bin)).unwrap_or_default());
            }
            needed.push(program);
        }
        needed
    }
}
