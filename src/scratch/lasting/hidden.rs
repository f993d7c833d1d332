//! Keeps hidden paths out of a view. What the view has there of its own is moved aside, and comes back later.

use std::{fs, io};

use super::workspace::Workspace;
use crate::fence::Backend;
use crate::support::digest::Digest;
use crate::support::files;
use crate::tree::{RelPath, Root, remove_all};

/// In each folder on the side: the path, which is written first, and then what was there or the news that nothing was.
const PATH: &str = "path";
const CONTENT: &str = "content";
const NOTHING: &str = "nothing";

impl Workspace {
    /// Whether a command from which these paths are hidden may join the running view.
    pub fn hides(&self, paths: &[RelPath]) -> bool {
        paths.iter().all(|path| self.is_hidden(path))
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
