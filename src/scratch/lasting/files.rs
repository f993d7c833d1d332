//! A view's source as the host reads and writes it, on either back end, while nothing needs to be mounted.

use std::io;

use rustix::fs::{AtFlags, Stat};

use super::workspace::{Workspace, layer};
use crate::fence::Backend;
use crate::project::Project;
use crate::scratch::overlay::{is_opaque, is_whiteout, make_opaque, white_out};
use crate::tree::{Mode, RelPath, Root, is_folder, list};

pub(super) struct ViewFiles {
    /// The upper layer, or the copy.
    pub own: Root,
    pub snapshot: Root,
    pub backend: Backend,
}

/// What a view has at one path.
pub(super) enum ViewEntry {
    Own(Stat),
    /// Whatever the snapshot has.
    Below,
    Nothing,
}

impl ViewFiles {
    pub fn open(project: &Project, view: &Workspace) -> io::Result<Self> {
        let backend = view.state.backend;
        let (own, snapshot) = (view.files_of(backend), layer(project, &view.state.snapshot));
        Ok(Self { own: Root::open(&own)?, snapshot: Root::open(&snapshot)?, backend })
    }

    /// Whether the lower layers would show at `path` if the upper one had nothing there.
    fn is_open_below(&self, path: &RelPath) -> io::Result<bool> {
        if self.backend == Backend::Copy {
            return Ok(false);
        }
        for folder in path.folders() {
            match self.own.stat(&folder)? {
                None => break,
                Some(stat) if is_folder(&stat) && !is_opaque(&self.own.force_folder(&folder)?) => {}
                Some(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    pub fn find(&self, path: &RelPath) -> io::Result<ViewEntry> {
        Ok(match self.own.stat(path)? {
            Some(stat) if is_whiteout(&stat) => ViewEntry::Nothing,
            Some(stat) => ViewEntry::Own(stat),
            None if self.is_open_below(path)? => ViewEntry::Below,
            None => ViewEntry::Nothing,
        })
    }

    /// Reads one of the view's own files, even if a command took that right from its owner.
    pub fn read_own<T>(&self, path: &RelPath, mode: Mode, read: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match (read(), mode) {
            (Err(error), Mode::File(bits)) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.own.chmod(path, bits | 0o400)?;
                let value = read();
                self.own.chmod(path, bits)?;
                value
            }
            (first, _) => first,
        }
    }

    /// Makes room for a new file at `path`, with the folders above it.
    pub fn clear_for(&self, path: &RelPath) -> io::Result<()> {
        for folder in path.folders() {
            let found = self.own.stat(&folder)?;
            if found.as_ref().is_some_and(is_folder) {
                self.own.force_folder(&folder)?;
                continue;
            }
            self.own.remove_all(&folder)?;
            self.own.make_folder(&folder, 0o777)?;
            if let Some(below) = self.snapshot.stat(&folder)?.filter(is_folder) {
                self.own.chmod(&folder, below.st_mode & 0o1777 | 0o700)?;
                if found.is_some() && self.backend == Backend::Overlay {
                    // What was in its place hid the snapshot's files, which must stay hidden.
                    make_opaque(&self.own, &folder)?;
                }
            }
        }
        self.own.remove_all(path)
    }

    /// Makes a folder of a copy, unless a file is in the way.
    pub fn reach(&self, folder: &RelPath) -> io::Result<()> {
        for step in folder.folders().chain([folder.clone()]) {
            match self.own.stat(&step)? {
                None => self.own.make_folder(&step, 0o777)?,
                Some(stat) if is_folder(&stat) => _ = self.own.force_folder(&step)?,
                Some(_) => break,
            }
        }
        Ok(())
    }

    /// Takes a file out of the view, and with it the folders that this leaves empty.
    pub fn remove(&self, path: &RelPath) -> io::Result<()> {
        for gone in [path.clone()].into_iter().chain(path.folders().rev()) {
            if gone != *path && !self.is_empty_folder(&gone)? {
                break;
            }
            self.own.remove_all(&gone)?;
            if self.is_open_below(&gone)? && self.snapshot.stat(&gone)?.is_some() {
                self.clear_for(&gone)?;
                white_out(&self.own, &gone)?;
            }
        }
        Ok(())
    }

    /// Lets the snapshot's file show in place of an equal one of the view's own, where it can.
    pub fn drop_twin(&self, path: &RelPath) -> io::Result<bool> {
        let can = self.is_open_below(path)?;
        if can {
            self.own.unlink(path, AtFlags::empty())?;
        }
        Ok(can)
    }

    fn is_empty_folder(&self, folder: &RelPath) -> io::Result<bool> {
        for layer in [&self.own, &self.snapshot] {
            let names = if layer.has_folder(folder)? { list(&layer.folder(folder)?)? } else { Vec::new() };
            for (name, _) in names {
                if !matches!(self.find(&folder.join(name))?, ViewEntry::Nothing) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
