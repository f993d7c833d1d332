//! Makes a view show its base with the work on top, after a follow, a rewind, a rebase or an edit. It leaves outputs
//! and git work alone, and can be cut short and done again at any point.

use std::collections::BTreeSet;
use std::io;

use rustix::fs::AtFlags;

use super::files::ViewFiles;
use super::seal::{Look, look};
use super::seen::Seen;
use super::workspace::{Workspace, layer};
use crate::fence::Backend;
use crate::project::Project;
use crate::scratch::copying::{copy_if_there, copy_whole, times};
use crate::support::error::{Context, Result};
use crate::support::parallel;
use crate::tree::{Change, Delta, RelPath, Root};

impl Workspace {
    /// Notes the paths that `show` is about to write. The record has to be saved between the two.
    pub fn expect(&mut self, work: &Change) {
        self.state.known.extend(work.paths().chain(self.delta.paths()).cloned());
    }

    /// No command may be running.
    pub fn show(&mut self, project: &Project, work: &Change) -> Result<()> {
        let mut show = || {
            self.unhide()?;
            self.make_files(project)?;
            let files = ViewFiles::open(project, self)?;
            self.state.known = self.show_source(project, &files, work)?;
            if files.backend == Backend::Copy {
                self.state.empty_folders.iter().try_for_each(|folder| files.reach(folder))?;
            }
            if !self.state.git_work {
                files.own.remove_all(&RelPath::ROOT.join(".git"))?;
                let git = self.state.git.as_ref().filter(|_| files.backend == Backend::Copy);
                git.map_or(Ok(()), |git| copy_whole(&Root::open(&layer(project, &git.name))?, &files.own))?;
            }
            Ok::<_, io::Error>(())
        };
        show().context("bring the scratch's view up to date")
    }

    /// Gives the paths at which the view still has something of its own.
    fn show_source(
        &self,
        project: &Project,
        files: &ViewFiles,
        work: &Change,
    ) -> io::Result<BTreeSet<RelPath>> {
        let mut seen = Seen::load(self);
        self.state.known.iter().for_each(|path| seen.doubt(path));
        seen.save()?;
        let paths = Vec::from_iter(&self.state.known);
        let looks = parallel::map(&paths, |path| look(files, &seen, path))?;
        let source = |path: &RelPath| {
            [work, &self.delta].into_iter().find_map(|change| Some((change, change.files().get(path)?)))
        };
        let wanted = |path, look: &Look| source(path).map_or(look.original, |(_, delta)| Delta::after(delta));
        // Deletions come first, since a folder may take a file's place.
        for (path, look) in paths.iter().zip(&looks) {
            if look.now.is_some() && wanted(path, look).is_none() {
                files.remove(path)?;
            }
        }
        work.outwait_bytecode(&files.own);
        let mut own = BTreeSet::new();
        for (&path, look) in paths.iter().zip(&looks) {
            let wanted = wanted(path, look);
            let is_right = wanted == look.now && !self.looks_older_than_outputs(files, path, look)?;
            let is_twin = wanted.is_some() && wanted == look.original;
            let stays_own = if wanted.is_none() || !is_right {
                wanted != look.original || !is_right
            } else if is_twin && look.stat.is_some() && self.state.built.is_none() {
                !files.drop_twin(path)?
            } else {
                look.stat.is_some()
            };
            let is_plain_copy = is_twin && files.backend == Backend::Copy;
            own.extend((stays_own && !is_plain_copy).then(|| path.clone()));
            if wanted.is_some() && !is_right {
                files.clear_for(path)?;
                match source(path).and_then(|(change, delta)| Some((change, delta.new?))) {
                    Some((change, blob)) => drop(change.write(&blob, &files.own, path)?),
                    None => copy_if_there(&files.snapshot, &files.own, path)?,
                }
                self.date(
                    project,
                    files,
                    path,
                    !work.has(path) && look.stat.is_none() && project.root.entry(path).ok() == Some(wanted),
                )?;
            }
        }
        Ok(own)
    }

    /// A newer snapshot keeps the project's times, which may lie before the scratch's last build.
    fn looks_older_than_outputs(&self, files: &ViewFiles, path: &RelPath, look: &Look) -> io::Result<bool> {
        let below = self.state.built.filter(|_| look.stat.is_none() && look.now.is_some());
        let Some(built) = below else { return Ok(false) };
        Ok(files.snapshot.stat(path)?.is_some_and(|stat| stat.st_mtime < built as i64))
    }

    /// A file that was written has to look newer than the outputs. While all of those are the host's, one that is
    /// only the project's keeps its time, so that they stay warm.
    fn date(
        &self,
        project: &Project,
        files: &ViewFiles,
        path: &RelPath,
        is_projects: bool,
    ) -> io::Result<()> {
        let original =
            project.root.stat(path).ok().flatten().filter(|_| is_projects && self.state.built.is_none());
        match original {
            Some(stat) => Ok(rustix::fs::utimensat(
                files.own.at(&path.parent())?,
                path.name(),
                &times(&stat),
                AtFlags::SYMLINK_NOFOLLOW,
            )?),
            None => touch(&files.own, path),
        }
    }
}

/// Dates a file now, by the fine clock.
pub(super) fn touch(files: &Root, path: &RelPath) -> io::Result<()> {
    let now = rustix::fs::Timespec::try_from(crate::support::units::now()).map_err(io::Error::other)?;
    let times = rustix::fs::Timestamps { last_access: now, last_modification: now };
    Ok(rustix::fs::utimensat(files.at(&path.parent())?, path.name(), &times, AtFlags::SYMLINK_NOFOLLOW)?)
}
