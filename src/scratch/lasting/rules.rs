//! What counts as source in a view. The `.gitignore` files are those of the scratch's base, so that a branch switch in
//! the project neither hides its work nor turns its outputs into work.

use std::collections::BTreeMap;
use std::io;

use super::workspace::{Workspace, layer};
use crate::project::Project;
use crate::tree::{Ignores, Manifest, Mode, RelPath, Root, Rules};

const NAME: &str = ".gitignore";

/// The folders of the project that have rules of their own.
pub(super) fn ruled_folders(project: &Root, manifest: &Manifest) -> Vec<RelPath> {
    let is_ruled = |folder: &&RelPath| project.mode(&folder.join(NAME)).is_ok_and(|mode| mode.is_some());
    manifest.folders().filter(is_ruled).cloned().collect()
}

impl Workspace {
    pub(super) fn rules(&self, project: &Project) -> io::Result<Rules> {
        // A `.gitignore` can ignore itself, as a virtual environment's does.
        let layers = [&self.state.snapshot].into_iter().chain(&self.state.loose);
        let layers = layers.map(|name| Root::open(&layer(project, name))).collect::<io::Result<Vec<_>>>()?;
        let mut files = BTreeMap::new();
        for folder in &self.state.ruled_folders {
            let path = folder.join(NAME);
            let file = match self.delta.files().get(&path) {
                Some(delta) => self.delta.read_side(delta.new)?,
                None => layers.iter().find_map(|layer| layer.read(&path).transpose()).transpose()?,
            };
            files
                .extend(file.filter(|file| file.mode != Mode::Link).map(|file| (folder.clone(), file.bytes)));
        }
        let above = project.root.path().ancestors().skip(1);
        let outer_files = above
            .filter_map(|folder| Some((folder.to_owned(), std::fs::read(folder.join(NAME)).ok()?)))
            .collect();
        let (patterns, files) = (self.state.ignore.clone(), Some(files));
        Ok(Rules::new(
            project.root.clone(),
            Ignores { patterns, files, outer_files, ..project.ignores.clone() },
        ))
    }
}
