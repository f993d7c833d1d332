//! Where an agent's conversations in one scratch are kept. They go with that scratch, and those on the host stay out of
//! sight, so that the last one is always the right one to go on with.

use std::fs;
use std::path::PathBuf;

use crate::project::Project;
use crate::project::presets::Preset;
use crate::project::profile::Profile;
use crate::scratch::Scratches;
use crate::support::error::{Context, Result};
use crate::tree::{RelPath, Root, is_folder, walk};

/// Stands for the agent's whole folder, where the host had none to lie below it.
const HOME: &str = "home";
/// Stands for the folder of conversations alone.
const HISTORY: &str = "history";
/// A file that says that there is a conversation to go on with.
const BEGUN: &str = "begun";

pub(super) struct Conversations<'a> {
    project: &'a Project,
    preset: &'a Preset,
    folder: PathBuf,
}

impl<'a> Conversations<'a> {
    pub fn of(project: &'a Project, scratch: &str, preset: &'a Preset) -> Result<Self> {
        let folder = Scratches(&project.store).folder(scratch)?.join("agents").join(&preset.program);
        Ok(Self { project, preset, folder })
    }

    pub fn have_begun(&self) -> bool {
        self.folder.join(BEGUN).exists()
    }

    /// Gives the host's path that the fence is to replace, and the folder that takes its place.
    pub fn begin(&self) -> Result<Option<(PathBuf, PathBuf)>> {
        let homes = Profile { write: self.preset.home.clone(), ..Profile::default() };
        let home = homes.resolve(&self.project.host, self.project.root.path())?.write.pop();
        let replaced = home.and_then(|home| match !home.exists() || self.folder.join(HOME).exists() {
            true => Some((home, self.folder.join(HOME))),
            false => Some((home.join(self.preset.history.as_ref()?), self.folder.join(HISTORY))),
        });
        fs::create_dir_all(replaced.as_ref().map_or(&self.folder, |(_, own)| own))
            .and_then(|()| fs::write(self.folder.join(BEGUN), ""))
            .context("make a folder for the agent's history")?;
        Ok(replaced)
    }

    /// For an agent that has failed. If it has stored nothing, it would fail again when told to go on.
    pub fn forget_if_empty(&self) {
        let Some((history, root)) = self.preset.history.as_ref().zip(Root::open(&self.folder).ok()) else {
            return;
        };
        let mut has_file = false;
        for top in [RelPath::ROOT.join(HISTORY), RelPath::ROOT.join(HOME).join(history)] {
            let _ = walk(&root, &top, |_, stat| {
                has_file |= !is_folder(stat);
                Ok(!has_file)
            });
        }
        if !has_file {
            let _ = fs::remove_file(self.folder.join(BEGUN));
        }
    }
}
