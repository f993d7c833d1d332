//! Keeps what the set-up steps left in a layer, less its source, as a lower layer for the checks.

use std::io;
use std::path::Path;

use rustix::fs;

use super::Layer;
use super::overlay::Folders;
use crate::fence::View;
use crate::support::error::{Context, Result};
use crate::support::files;
use crate::tree::{Globs, Root};

impl Layer<'_> {
    /// Moves the layer's ignored files and cache writes to `to`, in one step.
    pub fn keep_setup(&self, to: &Path) -> Result<()> {
        self.view().idle.dismiss();
        let keep = || -> io::Result<()> {
            let result = self.folder().join("result");
            std::fs::create_dir_all(result.join(View::FILES))?;
            let files = Root::open(&result.join(View::FILES))?;
            let mut folders = Folders::new(&files, &self.files)?;
            for path in self.written(&Globs::default())?.ignored {
                folders.reach(&path)?;
                fs::renameat(
                    self.files.at(&path.parent())?,
                    path.name(),
                    files.at(&path.parent())?,
                    path.name(),
                )?;
            }
            folders.finish()?;
            for name in files::names(self.folder()).iter().filter(|name| name.starts_with(View::CACHE)) {
                std::fs::rename(self.folder().join(name), result.join(name))?;
            }
            // The layer was volatile, and a half-written result must not be found after a power cut.
            fs::syncfs(std::fs::File::open(&result)?)?;
            // Another process may have kept the same result first.
            std::fs::rename(&result, to).or_else(|error| if to.is_dir() { Ok(()) } else { Err(error) })
        };
        keep().context("keep the result of the set-up")
    }
}
