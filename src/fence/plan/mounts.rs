//! The plan for the `namespaces` tier: a new root, made by a flat list of mount operations.

use std::ffi::OsString;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Planner;
use super::groundwork::{COVERS, FOLDERS, OWN};
use crate::fence::layout::{Kind, Placement};
use crate::fence::spec::{Access, Action, Layers, Op};
use crate::fence::{Backend, View};

impl Planner<'_> {
    fn op(&mut self, at: impl AsRef<Path>, action: Action) {
        self.ops.push(Op { at: at.as_ref().into(), action });
    }

    /// Makes a folder and those above it.
    fn folder(&mut self, path: &Path) {
        if let Some(parent) = path.parent()
            && self.made.insert(path.into())
        {
            self.folder(parent);
            self.op(path, Action::Folder(0o777));
        }
    }

    pub(super) fn mounts(&mut self, places: &[Placement]) -> io::Result<()> {
        self.made.extend(FOLDERS.map(OsString::from));
        self.rule("/", Access::Read);
        self.rule("/dev", Access::Write);
        self.rule("/proc", Access::Write);
        for Placement { path, kind, folder, within } in places {
            if !within.shows_host() {
                let is_folder = *folder && !matches!(kind, Kind::Link(_));
                self.folder(if is_folder { path } else { path.parent().unwrap_or(path) });
                if !is_folder && !matches!(kind, Kind::Link(_) | Kind::Copy(_)) {
                    self.op(path, Action::File);
                }
            }
            let action = match kind {
                Kind::Private if !within.shows_host() => None,
                Kind::Private => Some(Action::Tmpfs),
                Kind::Link(target) => Some(Action::Symlink(target.into())),
                Kind::Copy(text) if !within.shows_host() => Some(Action::Text(text.clone())),
                Kind::Copy(text) => {
                    let from = OsString::from(format!("{OWN}/copy-{}", self.ops.len()));
                    self.op(&from, Action::Text(text.clone()));
                    Some(Action::Bind { from, write: false })
                }
                Kind::Read => Some(Action::Bind { from: path.into(), write: false }),
                Kind::Write => Some(Action::Bind { from: path.into(), write: true }),
                Kind::Replaced(by) => {
                    if *within == Kind::Cache && *folder {
                        self.op(path, Action::Folder(0o700));
                    }
                    self.rule(path, Access::Write);
                    Some(Action::Bind { from: by.into(), write: true })
                }
                Kind::Cache => Some(Action::Cache(self.cache_layers(path)?)),
                Kind::Hide
                    if places
                        .iter()
                        .any(|inner| inner.within == Kind::Hide && inner.path.starts_with(path)) =>
                {
                    Some(Action::Tmpfs)
                }
                Kind::Hide => Some(Action::Hide(COVERS[usize::from(*folder)].into())),
                Kind::Project if self.view.backend == Backend::Overlay => {
                    self.project_overlay(path)?;
                    None
                }
                Kind::Project => Some(Action::Bind { from: self.view.files.clone().into(), write: true }),
            };
            self.ops.extend(action.map(|action| Op { at: path.into(), action }));
            let shown =
                |path: &Path| places.iter().any(|top| top.kind.shows_host() && path.starts_with(&top.path));
            match kind {
                Kind::Private | Kind::Write | Kind::Cache | Kind::Project => self.rule(path, Access::Write),
                // A linked `~/.local`, of which only parts are shown, takes new files as a plain one does.
                Kind::Link(target) if !shown(target) => self.rule(target, Access::Write),
                _ => {}
            }
        }
        // The project is a mount, and its repository may start above it.
        self.env.insert("GIT_DISCOVERY_ACROSS_FILESYSTEM".into(), "1".into());
        Ok(())
    }

    fn project_overlay(&mut self, path: &Path) -> io::Result<()> {
        let View { files, lower, mounts, lasting, .. } = self.view;
        if lasting.as_ref().is_some_and(|lasting| lasting.joins.is_some()) {
            self.op(path, Action::Adopt);
            return Ok(());
        }
        self.op(path, Action::Overlay(self.layers(lower, files, lasting.is_some())?));
        for mount in mounts.iter().filter(|mount| mount.upper.exists()) {
            let layers = self.layers(&mount.lower, &mount.upper, lasting.is_some())?;
            self.op(path.join(mount.at.as_path()), Action::Overlay(layers));
        }
        Ok(())
    }

    fn layers(&self, lower: &[PathBuf], upper: &Path, durable: bool) -> io::Result<Layers> {
        let lower = lower.iter().map(OsString::from).collect();
        Ok(Layers { lower, upper: upper.into(), work: self.work_folder()?, durable })
    }

    /// A volatile overlay marks its work folder as used, so each mount gets a new one.
    fn work_folder(&self) -> io::Result<OsString> {
        let work = self.view.folder.join(format!("work-{}", crate::support::units::unique_name()));
        fs::create_dir(&work).map(|()| work.into())
    }

    fn cache_layers(&mut self, path: &Path) -> io::Result<Layers> {
        let name = View::cache_name(path);
        // Where the host has no such folder, an empty one lies at the bottom.
        let path = &if path.exists() { path.into() } else { PathBuf::from(self.work_folder()?) };
        // Memory is much quicker to set up than a disk, and from Linux 6.6 on it holds an overlay's attributes.
        if !self.view.keep_caches && crate::support::host::kernel_is(6, 6) {
            let [upper, work] = ["upper", "work"].map(|part| OsString::from(format!("{OWN}/{name}-{part}")));
            self.op(&upper, Action::Folder(0o777));
            self.op(&work, Action::Folder(0o777));
            return Ok(Layers { lower: vec![path.into()], upper, work, durable: false });
        }
        let mode = path.metadata()?.permissions().mode() | 0o700;
        // A command that joins takes the running view's caches, and throws away what it writes to any other.
        let lasting = self.view.lasting.as_ref().filter(|lasting| lasting.joins.is_none());
        let upper = lasting.map_or(&self.view.folder, |lasting| &lasting.folder).join(&name);
        fs::DirBuilder::new().recursive(true).mode(mode).create(&upper)?;
        let between =
            self.view.caches.iter().map(|folder| folder.join(&name)).filter(|folder| folder.is_dir());
        self.layers(&Vec::from_iter(between.chain([path.into()])), &upper, lasting.is_some())
    }
}
