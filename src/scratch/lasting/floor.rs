//! A view's base as one that checks can run on: the same shared layers, without anything that its commands wrote.

use std::fs::{self, File};
use std::io;

use super::bases::Bases;
use super::git_layer::name_store;
use super::ignored::IgnoredPaths;
use super::snapshot::Snapshot;
use super::workspace::{Workspace, layer};
use crate::fence::Backend;
use crate::project::store::Shelf;
use crate::scratch::base::{Base, Floor};
use crate::scratch::overlay::Folders;
use crate::scratch::runner::Runner;
use crate::support::error::{Context, Result};
use crate::tree::{RelPath, Root, Tree, is_folder, walk};

/// The project as it is now, on a snapshot.
pub(crate) fn snapshot(runner: &Runner) -> Result<Base> {
    let (store, today) = (&runner.project.store, runner.base()?);
    let (bases, mut view) =
        (Bases::lock(store, &runner.control)?, Workspace::begin(&store.packs(), Backend::Overlay));
    view.take_layers(runner, &today, None, &bases)?;
    view.base(runner)
}

impl Workspace {
    /// The tree that it shows under its work.
    pub fn base(&self, Runner { project, control, .. }: &Runner) -> Result<Base> {
        let (shelf, state, room) = (project.store.path(Shelf::Bases), &self.state, project.store.workroom()?);
        let hold =
            |name: &String| File::open(shelf.join(name)).and_then(|file| file.lock_shared().map(|()| file));
        let held = state.bases().map(hold).collect::<io::Result<_>>().context("open the scratch's base")?;
        let mut base = Base::under(self.rules(project).context("read the scratch's base")?).walk()?;
        let manifest = base.manifest().context("read the project")?;
        let mut folders = IgnoredPaths::find(&project.root, manifest, control)?.folders;
        let lay = || {
            let snapshot = Snapshot::at(&shelf, &state.snapshot);
            let (files, mask) = (snapshot.files()?, room.path().join("mask"));
            let tree = Tree::of(&files).with(&self.delta);
            let is_source = |at: &RelPath| {
                at.folders().chain([at.clone()]).any(|path| tree.has_file(&path).unwrap_or(true))
                    || tree.holds(at, |_| Ok(true)).unwrap_or(true)
            };
            folders.retain(|at| !is_source(at));

            fs::create_dir(&mask)?;
            let top = Root::open(&mask)?;
            let mut made = Folders::new(&top, &files)?;
            folders
                .iter()
                .chain(&state.empty_folders)
                .try_for_each(|folder| made.reach(&folder.join("_")))?;
            let objects = state.git.as_ref().map(|git| layer(project, &git.objects));
            if let Some(store) = &objects {
                fs::create_dir_all(mask.join(".git/objects/info"))?;
                name_store(&top, store)?;
            }
            made.finish()?;

            let mut loose = Vec::new();
            if let Some(name) = &state.loose {
                walk(&Root::open(&layer(project, name))?, &RelPath::ROOT, |path, stat| {
                    loose.extend((!is_folder(stat) && path.name() != b".git").then(|| path.clone()));
                    Ok(true)
                })?;
            }
            let shared = state.git.iter().map(|git| &git.name).chain([&state.snapshot]).chain(&state.loose);
            let layers = [mask].into_iter().chain(shared.map(|name| layer(project, name))).collect();
            let unlike = snapshot.unlike_walk(manifest)?;
            Ok::<_, io::Error>(Floor { files, layers, objects, loose, folders, unlike, _held: (room, held) })
        };
        (base.floor, base.ground) =
            (Some(lay().context("open the scratch's base")?.into()), self.delta.clone());
        Ok(base)
    }
}
