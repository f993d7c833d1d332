//! Says how the fence is to mount a view, for its first command or for one that joins.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::borrowed::copy_dated;
use super::files::{ViewEntry, ViewFiles};
use super::git_layer::name_store;
use super::show::touch;
use super::workspace::{ViewPhase, Workspace, layer};
use crate::fence::{Backend, Entrance, Lasting, OutputMount, Presence, View};
use crate::scratch::outputs::{Dates, modified, set_date};
use crate::scratch::overlay::{Folders, white_out};
use crate::scratch::runner::Runner;
use crate::support::error::{Context, Result};
use crate::tree::{Change, RelPath, Root, remove_all};

impl Workspace {
    /// For the first command. The view has to be level with its record, which is saved as open before the command
    /// starts.
    pub fn mount(&mut self, runner: &Runner, work: &Change, room: &Path) -> Result<View> {
        let mut mount = || {
            self.hide(runner.hidden())?;
            let files = ViewFiles::open(&runner.project, self)?;
            self.settle_borrowed(&runner.project, &files, work)?;
            let mut view = self.enter(runner, None, room)?;
            if files.backend == Backend::Overlay {
                view.mounts = self.output_mounts(runner, &files)?;
                let git = self.state.git.iter().map(|git| &git.name);
                let shared = git
                    .chain(self.source_layers(runner.options.clean))
                    .map(|name| layer(&runner.project, name));
                view.lower = [self.mask(runner, &files, &view.mounts)?].into_iter().chain(shared).collect();
            }
            let veiled = if runner.options.clean && files.backend == Backend::Overlay {
                &[]
            } else {
                &runner.veiled[..]
            };
            self.veil(&runner.project, veiled, &Root::open(view.lower.first().unwrap_or(&view.files))?)?;
            for (path, date) in self.newer() {
                if files.own.stat(&path)?.is_some_and(|stat| modified(&stat) < date) {
                    set_date(&files.own, &path, date)?;
                }
            }
            if let Some(store) = &view.objects {
                if let Some(mask) = view.lower.first() {
                    fs::create_dir_all(mask.join(".git/objects/info"))?;
                }
                name_store(&Root::open(view.lower.first().unwrap_or(&view.files))?, store)?;
            }
            // The host may have built since the work was written, and until the scratch builds, those outputs show.
            let borrows =
                !view.mounts.is_empty() || self.state.loose.is_some() || self.state.borrowed.is_some();
            if borrows && self.state.built.is_none() {
                work.paths().for_each(|path| _ = touch(&files.own, path));
            }
            Ok::<_, io::Error>(view)
        };
        mount().context("prepare the scratch's view")
    }

    /// For a further command; `None` while those that run are starting or ending.
    pub fn join(&mut self, runner: &Runner, room: &Path) -> Result<Option<View>> {
        let entrance = self.peers().iter().find_map(|peer| peer.entrance());
        entrance
            .map(|entrance| self.enter(runner, Some(entrance), room))
            .transpose()
            .context("join the scratch's view")
    }

    /// Borrowed outputs bring dates of their own.
    fn newer(&self) -> Dates {
        let is_due = |(path, _): &&(RelPath, _)| self.state.borrowed.is_none() && !self.is_hidden(path);
        self.state.newer.iter().filter(is_due).cloned().collect()
    }

    /// `room` holds what only this command needs.
    fn enter(
        &mut self,
        Runner { project, .. }: &Runner,
        joins: Option<Entrance>,
        room: &Path,
    ) -> io::Result<View> {
        let git = self.state.git.as_ref().filter(|_| !self.is_hidden(&RelPath::ROOT.join(".git")));
        let view = View {
            files: self.own_files(),
            lower: Vec::new(),
            objects: git.map(|git| layer(project, &git.objects)),
            keep_caches: joins.is_none(),
            lasting: Some(Lasting {
                folder: self.folder.clone(),
                presence: Presence::enter(&self.marks())?,
                joins,
            }),
            ..View::new(room.into(), self.state.backend, project.root.path())
        };
        (self.state.phase, self.state.entries) = (ViewPhase::Open, self.state.entries + 1);
        Ok(view)
    }

    /// Where the scratch has made or removed an ignored folder itself, the host's stays out of sight.
    fn output_mounts(&self, runner: &Runner, files: &ViewFiles) -> io::Result<Vec<OutputMount>> {
        let (project, nothing, mut mounts) = (&runner.project.root, self.folder.join("nothing"), Vec::new());
        for at in self.state.ignored_folders.iter().filter(|folder| !self.is_hidden(folder)) {
            let is_source = at
                .folders()
                .chain([at.clone()])
                .any(|path| files.snapshot.mode(&path).is_ok_and(|mode| mode.is_some()));
            let is_hosts = project.has_folder(at)? && !runner.options.clean;
            let upper = self.output_of(at);
            if is_source || !matches!(files.find(at)?, ViewEntry::Below) || !is_hosts && !upper.exists() {
                continue;
            }
            [&upper, &nothing].into_iter().try_for_each(fs::create_dir_all)?;
            let hides_inside = self.state.hidden.iter().any(|path| path.starts_with(at));
            let mask = hides_inside.then(|| self.folder.join("mask").join(at.as_path()));
            let hosts = if is_hosts { project.path().join(at.as_path()) } else { nothing.clone() };
            mounts.push(OutputMount {
                at: at.clone(),
                lower: mask.into_iter().chain(self.layers_below(runner, at, hosts)).collect(),
                upper,
            });
        }
        Ok(mounts)
    }

    /// The topmost lower layer, which is made anew for each mount.
    fn mask(&self, runner: &Runner, files: &ViewFiles, mounts: &[OutputMount]) -> io::Result<PathBuf> {
        let (path, project) = (self.folder.join("mask"), &runner.project);
        remove_all(&path);
        fs::create_dir(&path)?;
        let mask = Root::open(&path)?;
        let mut folders = Folders::new(&mask, &project.root)?;
        let wanted =
            mounts.iter().map(|mount| &mount.at).chain(&self.state.empty_folders).chain([&project.cwd]);
        for folder in wanted.filter(|folder| !self.is_hidden(folder)) {
            folders.reach(&folder.join("_"))?;
        }
        copy_dated(&files.snapshot, &mask, &mut folders, &self.newer())?;
        runner.veiled.iter().filter(|path| !self.is_hidden(path)).try_for_each(|path| folders.reach(path))?;
        let hidden = &self.state.hidden;
        for path in hidden.iter().filter(|path| !path.folders().any(|above| hidden.contains(&above))) {
            folders.reach(path)?;
            if mask.stat(path)?.is_none() {
                white_out(&mask, path)?;
            }
        }
        folders.finish().map(|()| path)
    }
}
