//! Makes a view's own folder: an empty upper layer, or a copy of all its layers. A scratch that began on an overlay
//! becomes a copy with all that it holds where an overlay can no longer be had.

use std::path::Path;
use std::{fs, io};

use super::seen::{Holds, Seen};
use super::workspace::{ViewPhase, Workspace, layer};
use crate::fence::Backend;
use crate::project::Project;
use crate::scratch::copying::{copy_if_there, copy_whole};
use crate::scratch::overlay::{is_opaque, is_whiteout};
use crate::tree::{Mode, RelPath, Root, is_folder, remove_all, walk};

impl Workspace {
    /// The view must not be open. It never goes back to an overlay.
    pub fn become_copy(&mut self) {
        if self.state.backend == Backend::Overlay {
            (self.state.backend, self.state.phase) = (Backend::Copy, ViewPhase::Behind);
        }
    }

    pub(super) fn make_files(&self, project: &Project) -> io::Result<()> {
        let [own, upper] = [self.state.backend, Backend::Overlay].map(|backend| self.files_of(backend));
        if self.state.backend == Backend::Overlay {
            return fs::create_dir_all(own);
        }
        if !own.exists() {
            let draft = own.with_extension("draft");
            remove_all(&draft);
            fs::create_dir_all(&draft)?;
            self.fill(project, &Root::open(&draft)?, &upper)?;
            rustix::fs::syncfs(fs::File::open(&draft)?)?;
            fs::rename(&draft, own)?;
        }
        remove_all(&upper);
        remove_all(&self.outputs());
        Ok(())
    }

    fn fill(&self, project: &Project, copy: &Root, upper: &Path) -> io::Result<()> {
        copy_whole(&Root::open(&layer(project, &self.state.snapshot))?, copy)?;
        let mut originals = Vec::new();
        walk(copy, &RelPath::ROOT, |path, stat| {
            originals.extend(Mode::from_stat(stat.st_mode).map(|_| (path.clone(), *stat)));
            Ok(true)
        })?;
        let mut seen = Seen::load(self);
        originals.iter().for_each(|(path, stat)| seen.note(path, stat, Holds::Original));
        seen.save()?;
        for name in self.state.git.iter().map(|git| &git.name).chain(&self.state.loose) {
            copy_whole(&Root::open(&layer(project, name))?, copy)?;
        }
        let mut shown = Vec::new();
        for folder in &self.state.ignored_folders {
            if folder
                .folders()
                .chain([folder.clone()])
                .any(|path| copy.mode(&path).is_ok_and(|mode| mode.is_some()))
            {
                continue;
            }
            let inner = copy.path().join(folder.as_path());
            fs::create_dir_all(&inner)?;
            if project.root.has_folder(folder)? {
                copy_whole(&Root::open(&project.root.path().join(folder.as_path()))?, &Root::open(&inner)?)?;
            }
            shown.push((self.output_of(folder), inner));
        }
        if let Some(borrowed) = &self.state.borrowed {
            lay_over(&layer(project, &borrowed.outputs), copy)?;
        }
        shown.iter().try_for_each(|(own, inner)| lay_over(own, &Root::open(inner)?))?;
        lay_over(upper, copy)
    }
}

/// Does to a copy what an overlay would make of this upper layer, if it exists.
fn lay_over(upper: &Path, copy: &Root) -> io::Result<()> {
    if !upper.exists() {
        return Ok(());
    }
    let upper = Root::open(upper)?;
    walk(&upper, &RelPath::ROOT, |path, stat| {
        let merges = is_folder(stat) && !is_opaque(&upper.force_folder(path)?) && copy.has_folder(path)?;
        if merges {
            return copy.force_folder(path).map(|_| true);
        }
        copy.remove_all(path)?;
        if is_folder(stat) {
            copy.make_folder(path, stat.st_mode & 0o777 | 0o700)?;
        } else if !is_whiteout(stat) {
            copy_if_there(&upper, copy, path)?;
        }
        Ok(true)
    })
}
