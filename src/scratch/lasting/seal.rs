//! Derives a scratch's change from its view. It only reads the view, so it also serves while commands run there.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::io;

use super::files::{ViewEntry, ViewFiles};
use super::seen::{Holds, Seen};
use super::snapshot::Snapshot;
use super::workspace::{ViewPhase, Workspace};
use crate::fence::{self, Backend};
use crate::project::store::Shelf;
use crate::project::{Project, secrets};
use crate::scratch::outputs::{Doubt, OutputSurvey, is_within};
use crate::scratch::overlay;
use crate::scratch::written::Pinned;
use crate::support::error::{Context, Result};
use crate::support::{files, parallel, units};
use crate::tree::{
    Change, ChangeBuilder, Delta, Entry, Globs, Manifest, Mode, RelPath, Repository, Root, Tree, is_folder,
    walk,
};

/// A running command may remove or shorten a file as it is read.
const TRIES: usize = 20;

impl Workspace {
    /// The work that the view holds now. `earlier` is the work that it held when it was last sealed. With it
    /// comes the phase that the view is in once no command runs.
    pub fn seal(&mut self, project: &Project, earlier: &Change) -> Result<(Change, ViewPhase)> {
        if self.is_lost() {
            return Ok((earlier.clone(), ViewPhase::Behind));
        }
        let mut tries = 1;
        loop {
            match self.try_seal(project, earlier) {
                Err(error)
                    if tries < TRIES
                        && matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) =>
                {
                    tries += 1
                }
                other => return other.context("read the scratch"),
            }
        }
    }

    /// Completes the renames of folders that a kill cut short. No command may be running.
    pub fn finish_renames(&self) -> Result<()> {
        let outputs = files::names(&self.outputs()).into_iter().map(|name| self.outputs().join(name));
        let uppers = outputs.chain([self.files_of(Backend::Overlay)]).filter(|upper| upper.exists());
        uppers.into_iter().try_for_each(|upper| fence::finish_lifts(&upper)).context("read the scratch")
    }

    fn try_seal(&mut self, project: &Project, earlier: &Change) -> io::Result<(Change, ViewPhase)> {
        let (files, mut seen) = (ViewFiles::open(project, self)?, Seen::load(self));
        let (mut paths, mut ignored) = self.written(project, &files, &seen)?;
        paths.extend(earlier.paths().chain(self.delta.paths()).cloned());
        paths.retain(|path| !self.is_hidden(path));
        ignored.extend(self.drop_newly_ignored(project, &files, &mut paths)?);
        let paths = Vec::from_iter(paths);
        let looks = parallel::map(&paths, |path| look(&files, &seen, path))?;

        let (mut builder, mut phase) = (ChangeBuilder::new(&project.store.packs()), ViewPhase::Level);
        let (git, repository) = (self.own_git(project), Repository::around(project.root.path()));
        let left_out = LazyCell::new(|| {
            git.as_ref()
                .zip(repository.as_ref())
                .map(|(git, repository)| git.left_out(repository, &project.root))
                .unwrap_or_default()
        });
        let mut out_of_sight = BTreeSet::new();
        for (path, Look { stat, original, now }) in paths.iter().zip(looks) {
            // What a sparse checkout has taken out of sight is not deleted.
            if now.is_none() && is_within(&left_out, path) {
                out_of_sight.insert(path.clone());
                continue;
            }
            if let Some((stat, entry)) = stat.zip(now) {
                seen.note(path, &stat, if now == original { Holds::Original } else { Holds::Entry(entry) });
            }
            // Where the work has the path already, it keeps the bytes that it started from, for a later merge.
            let (work, base) = (earlier.files().get(path), self.delta.files().get(path));
            let below = base.map_or(original, Delta::after);
            if work.map_or(below, Delta::before) == now {
                // Work from an older base was taken back. Left in the view, those bytes would count as an edit.
                if below != now {
                    phase = ViewPhase::Behind;
                }
                continue;
            }
            let old = match (work, base) {
                (Some(work), _) => builder.blob(earlier, work.old)?,
                (_, Some(base)) => builder.blob(&self.delta, base.new)?,
                _ => builder.path(&files.snapshot, path)?,
            };
            let add = |Entry { mode, .. }| match stat {
                Some(_) => files.read_own(path, mode, || builder.path_with_mode(&files.own, path, mode)),
                None => builder.path_with_mode(&files.snapshot, path, mode),
            };
            let new = now.map(add).transpose()?;
            builder.set(path.clone(), Delta { old, new });
        }
        builder.carry(earlier, |path| self.is_hidden(path) || out_of_sight.contains(path))?;
        drop(left_out);
        let _ = seen.save();

        self.state.known.extend(paths);
        self.state.built = (!ignored.is_empty()).then(|| units::now().as_secs() + 1);
        self.state.ignored_work =
            ignored.into_iter().filter(|top| self.is_ignored_work(project, &files, top)).take(100).collect();
        if let Some(git) = git.filter(|_| !self.is_hidden(&RelPath::ROOT.join(".git"))) {
            let work = git.work(repository.as_ref())?;
            (self.state.git_work, self.state.side_work) = (work.any, work.aside);
        }
        Ok((builder.seal(), phase))
    }

    /// Takes the new files that the view's own ignore rules cover out of `paths`, and gives their outermost ignored paths.
    fn drop_newly_ignored(
        &mut self,
        project: &Project,
        files: &ViewFiles,
        paths: &mut BTreeSet<RelPath>,
    ) -> io::Result<BTreeSet<RelPath>> {
        let base = Tree::of(&files.snapshot).with(&self.delta);
        let tops = self.rules(project)?.drop_newly_ignored(&files.own, &base, paths)?;
        // Otherwise they would be taken for work that was given up, and be removed.
        self.state.known.retain(|path| paths.contains(path) || !is_within(&tops, path));
        Ok(tops)
    }

    /// The source paths that may differ from the snapshot, and the outermost ignored paths that the view has of its own.
    fn written(
        &self,
        project: &Project,
        files: &ViewFiles,
        seen: &Seen,
    ) -> io::Result<(BTreeSet<RelPath>, Vec<RelPath>)> {
        let rules = self.rules(project)?;
        if files.backend == Backend::Overlay {
            let pinned = Pinned { change: &Change::default(), globs: &Globs::default() };
            let written = overlay::written(&files.own, &files.snapshot, &rules, &pinned)?;
            let is_written = |folder: &&RelPath| {
                self.output_of(folder).read_dir().is_ok_and(|mut entries| entries.next().is_some())
            };
            let mut ignored = Vec::from_iter(self.state.ignored_folders.iter().filter(is_written).cloned());
            // The project's git may no longer track a file that the base had as source.
            let was_source = |path: &RelPath| files.snapshot.mode(path).is_ok_and(|mode| mode.is_some());
            let (source, others): (Vec<_>, Vec<_>) = written.ignored.into_iter().partition(was_source);
            ignored.extend(others);
            return Ok((written.touched.into_keys().chain(source).collect(), ignored));
        }
        // The manifest would take a folder that a command closed for an empty one.
        files.own.force_folder(&RelPath::ROOT)?;
        walk(&files.own, &RelPath::ROOT, |path, stat| {
            let is_closed = is_folder(stat) && stat.st_mode & 0o500 != 0o500;
            is_closed.then(|| files.own.force_folder(path)).transpose()?;
            Ok(!self.state.ignored_folders.contains(path))
        })?;
        let manifest = Manifest::take(&files.own, &rules)?;
        let snapshot = Snapshot::at(&project.store.path(Shelf::Bases), &self.state.snapshot);
        let all: BTreeSet<_> = manifest.files().chain(snapshot.paths()?).collect();
        let differs = parallel::map(&Vec::from_iter(all), |path| {
            Ok::<_, io::Error>(match files.own.stat(path)? {
                Some(stat) => (seen.get(path, &stat) != Some(Holds::Original)).then(|| path.clone()),
                // A file that the snapshot could not read was never in the view.
                None => files.snapshot.stat(path)?.map(|_| path.clone()),
            })
        })?;
        Ok((differs.into_iter().flatten().collect(), manifest.ignored().cloned().collect()))
    }

    /// A copy has the project's ignored files too, with their dates.
    fn is_ignored_work(&self, project: &Project, files: &ViewFiles, top: &RelPath) -> bool {
        let newest = |root: &Root| {
            OutputSurvey::take(root, [top], &BTreeSet::new()).ok()?.newest().map(|newest| newest.0)
        };
        let is_doubtful =
            [&files.own, &*project.root].iter().all(|root| Doubt::new(project).covers(root, top));
        (is_doubtful
            || secrets::may_hold_secrets(top) && !self.state.veiled.contains(top)
            || self.state.veiled.contains(top) && files.backend == Backend::Overlay)
            && (files.backend == Backend::Overlay || newest(&files.own) > newest(&project.root))
    }
}

/// One source path of a view.
pub(super) struct Look {
    /// Of the view's own file, if it has one.
    pub stat: Option<rustix::fs::Stat>,
    /// What the snapshot has.
    pub original: Option<Entry>,
    /// What the view shows.
    pub now: Option<Entry>,
}

pub(super) fn look(files: &ViewFiles, seen: &Seen, path: &RelPath) -> io::Result<Look> {
    let original = files.snapshot.entry(path)?;
    let (stat, now) = match files.find(path)? {
        ViewEntry::Nothing => (None, None),
        ViewEntry::Below => (None, original),
        ViewEntry::Own(stat) => match (Mode::from_stat(stat.st_mode), seen.get(path, &stat)) {
            (None, _) => (None, None),
            (_, Some(Holds::Original)) => (Some(stat), original),
            (_, Some(Holds::Entry(entry))) => (Some(stat), Some(entry)),
            (Some(mode), None) => {
                (Some(stat), Some(files.read_own(path, mode, || files.own.entry_with_mode(path, mode))?))
            }
        },
    };
    Ok(Look { stat, original, now })
}
