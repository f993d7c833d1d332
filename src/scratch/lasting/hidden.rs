//! Keeps hidden paths and secret values out of a view. What the view has there of its own is moved aside, and comes back later.

use std::io::Write;
use std::{fs, io};

use super::workspace::{Workspace, layer};
use crate::fence::Backend;
use crate::project::Project;
use crate::project::secrets::Veiled;
use crate::scratch::runner::Runner;
use crate::support::digest::Digest;
use crate::support::files;
use crate::tree::{RelPath, Root, remove_all};

/// In each folder on the side: the path, which is written first, and then what was there or the news that nothing was.
const PATH: &str = "path";
const CONTENT: &str = "content";
const NOTHING: &str = "nothing";

impl Workspace {
    /// Whether a command of this runner may join the running view, since that hides all that it must not see.
    pub fn hides_enough_for(&self, runner: &Runner) -> bool {
        runner.hidden().iter().all(|path| self.is_hidden(path))
            && runner.veiled.iter().all(|path| self.state.veiled.contains(path))
    }

    /// Shows these files of the project without their secret values, and those that were veiled before whole again. `top` is the
    /// mask of an overlay, or else the copy. A file that a command has written stays as it is.
    pub(super) fn veil(&mut self, project: &Project, paths: &[RelPath], top: &Root) -> io::Result<()> {
        let earlier = std::mem::replace(&mut self.state.veiled, paths.into());
        let Some(name) = self.state.loose.as_ref() else { return Ok(()) };
        let loose = Root::open(&layer(project, name))?;
        for path in paths.iter().chain(&earlier).filter(|path| !self.is_hidden(path)) {
            let Some((whole, veiled)) = loose.read(path)?.zip(Veiled::file(&loose, path)) else { continue };
            let (whole, veiled) = (whole.bytes, veiled.text.into_bytes());
            let (from, to) = if paths.contains(path) { (whole, veiled) } else { (veiled, whole) };
            let is_due = match self.state.backend {
                Backend::Overlay => paths.contains(path) && top.stat(path)?.is_none(),
                Backend::Copy => top.read(path)?.is_some_and(|own| own.bytes == from),
            };
            if is_due {
                fs::create_dir_all(top.path().join(path.parent().as_path()))?;
                top.remove_all(path).and_then(|()| top.create(path)?.write_all(&to))?;
            }
        }
        Ok(())
    }

    /// No command may be running.
    pub(super) fn hide(&mut self, paths: Vec<RelPath>) -> io::Result<()> {
        self.unhide()?;
        let own = Root::open(&self.files_of(self.state.backend))?;
        for path in &paths {
            let side = self.folder.join("aside").join(Digest::of(path.bytes()).short());
            fs::create_dir_all(&side)?;
            let found = own.stat(path)?;
            files::replace(&side.join(PATH), path.bytes(), found.is_some())?;
            match found {
                Some(_) => rustix::fs::renameat(
                    own.at(&path.parent())?,
                    path.name(),
                    rustix::fs::CWD,
                    side.join(CONTENT),
                )?,
                None => fs::write(side.join(NOTHING), "")?,
            }
        }
        self.state.hidden = paths;
        Ok(())
    }

    /// What commands wrote at a hidden path is dropped.
    pub(super) fn unhide(&mut self) -> io::Result<()> {
        // An overlay that is about to become a copy still has its files in the upper layer.
        let mut places = [Backend::Copy, Backend::Overlay].map(|backend| self.files_of(backend)).into_iter();
        let (aside, own) = (self.folder.join("aside"), places.find_map(|place| Root::open(&place).ok()));
        for side in files::names(&aside).into_iter().map(|name| aside.join(name)) {
            let path = fs::read(side.join(PATH)).ok().and_then(RelPath::new);
            let has = |name| side.join(name).symlink_metadata().is_ok();
            if let Some((own, path)) = own.as_ref().zip(path).filter(|_| has(CONTENT) || has(NOTHING)) {
                own.remove_all(&path)?;
                if has(CONTENT) {
                    for folder in path.folders() {
                        if !own.has_folder(&folder)? {
                            own.remove_all(&folder)?;
                            own.make_folder(&folder, 0o777)?;
                        }
                    }
                    rustix::fs::renameat(
                        rustix::fs::CWD,
                        side.join(CONTENT),
                        own.at(&path.parent())?,
                        path.name(),
                    )?;
                }
            }
            remove_all(&side);
        }
        self.state.hidden.clear();
        Ok(())
    }
}
