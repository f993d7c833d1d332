//! The way forward: see that the change fits, stage it, swap each file in, and check what came out.

use std::collections::BTreeSet;
use std::io;

use rustix::fs::{AtFlags, RenameFlags};
use rustix::io::Errno;

use super::conflict::conflict;
use super::git::RefMove;
use super::intent::{FileSwap, Intent, Phase};
use super::record::{FolderChanges, lineage};
use super::stage::own_like_folder;
use crate::support::error::{Context, Error, Result};
use crate::support::parallel;
use crate::tree::{Change, Mode, RelPath, Root, is_folder};

/// Works out which folders come and go, and refuses what plainly does not fit, before anything is written.
pub(super) fn survey(root: &Root, change: &Change, undone: Option<&FolderChanges>) -> Result<FolderChanges> {
    let stat = |path: &RelPath| root.stat(path).context(format_args!("read {path}"));
    let mut folders = FolderChanges::default();
    for folder in change.emptied(root).context("read the project")? {
        let replaced = || lineage(&folder).any(|above| change.has(&above));
        if undone.is_none_or(|undone| undone.made.contains_key(&folder) || replaced()) {
            folders.removed.extend(stat(&folder)?.map(|stat| (folder, stat.st_mode & 0o7777)));
        }
    }
    let files: Vec<_> = change.files().iter().collect();
    let fits = parallel::map(&files, |(path, delta)| {
        Ok::<_, Error>(match (stat(path)?, delta.old) {
            (Some(stat), Some(old)) => {
                Mode::from_stat(stat.st_mode) == Some(old.mode) && stat.st_size as u64 == old.size
            }
            (Some(_), None) => folders.removed.contains_key(*path),
            (None, old) => old.is_none(),
        })
    })?;
    let mut clashes: Vec<_> =
        files.iter().zip(fits).filter(|(_, fits)| !fits).map(|((path, _), _)| (*path).clone()).collect();

    let parents: BTreeSet<_> =
        files.iter().filter(|(_, delta)| delta.old.is_none()).map(|(path, _)| path.parent()).collect();
    let restored = undone.iter().flat_map(|undone| undone.removed.keys().cloned());
    let needed: BTreeSet<_> =
        parents.into_iter().chain(restored).flat_map(|top| lineage(&top).collect::<Vec<_>>()).collect();
    for folder in needed {
        match stat(&folder)? {
            Some(stat) if is_folder(&stat) => drop(folders.removed.remove(&folder)),
            Some(_) if !change.has(&folder) => clashes.push(folder),
            _ => {
                let mode = undone.and_then(|undone| undone.removed.get(&folder).copied());
                folders.made.insert(folder, mode);
            }
        }
    }
    if clashes.is_empty() { Ok(folders) } else { Err(conflict(&clashes)) }
}

impl Intent<'_> {
    pub(super) fn carry_out(mut self) -> Result<()> {
        let mut has_moved = false;
        let mut forward = || {
            self.stage()?;
            self.advance(Phase::Swapping).context("write the intent record")?;
            self.in_git(RefMove::move_index)?;
            self.swap()?;
            self.sync().context("sync the project")?;
            if self.refs.is_some() {
                self.advance(Phase::Swapped).context("write the intent record")?;
                self.in_git(RefMove::move_ref)?;
                has_moved = true;
            }
            self.advance(Phase::Landed).context("write the intent record")
        };
        let result = forward();
        match self.settle() {
            // The files are in place and synced; the next command clears up what is left.
            _ if has_moved || self.phase == Phase::Landed => Ok(()),
            Ok(_) => result,
            Err(unsettled) => Err(match result {
                Err(cause) => Error { message: format!("{cause}; then: {unsettled}"), ..unsettled },
                Ok(()) => unsettled,
            }),
        }
    }

    fn swap(&self) -> Result<()> {
        let (deletions, writes): (Vec<_>, Vec<_>) =
            self.steps.iter().filter(|step| !self.is_nested(step)).partition(|step| step.delta.new.is_none());
        parallel::map(&deletions, |step| self.swap_one(step))?;
        for folder in self.folders.removed.keys().rev() {
            match self.root.unlink(folder, AtFlags::REMOVEDIR) {
                // Someone has put a file there, or it is a mount point. If it is in the way, the swap says so.
                Err(Errno::NOTEMPTY | Errno::BUSY | Errno::NOENT) => {}
                other => other.context(format_args!("remove {folder}"))?,
            }
        }
        for (folder, nest) in &self.nests {
            moved(self.move_to_free(nest, folder), folder)?;
        }
        parallel::map(&writes, |step| self.swap_one(step)).map(drop)
    }

    pub(super) fn make_folder(&self, folder: &RelPath, mode: Option<u32>) -> io::Result<()> {
        match self.root.make_folder(folder, 0o777) {
            Err(Errno::EXIST) if self.root.has_folder(folder)? => {}
            other => other?,
        }
        own_like_folder(self.root, folder)?;
        mode.map_or(Ok(()), |mode| {
            Ok(rustix::fs::fchmod(self.root.folder(folder)?, rustix::fs::Mode::from_raw_mode(mode))?)
        })
    }

    fn swap_one(&self, FileSwap { path, delta, staged }: &FileSwap) -> Result<()> {
        let result = match (delta.old, delta.new) {
            (None, _) => self.move_to_free(staged, path),
            (_, None) => self.move_to_free(path, staged),
            _ => self.exchange(staged, path),
        };
        moved(result, path)?;
        // Whatever was at the path at that instant is now at the staged name.
        if delta.old.is_some()
            && self.root.entry(staged).context(format_args!("read {path}"))? != delta.before()
        {
            return Err(conflict([path]));
        }
        Ok(())
    }

    /// Renames, unless something is at `to`.
    pub(super) fn move_to_free(&self, from: &RelPath, to: &RelPath) -> rustix::io::Result<()> {
        match self.root.rename(from, to, RenameFlags::NOREPLACE) {
            Err(Errno::INVAL | Errno::NOSYS) => match self.root.stat(to) {
                Ok(None) => self.root.rename(from, to, RenameFlags::empty()),
                _ => Err(Errno::EXIST),
            },
            other => other,
        }
    }

    /// In one step where the file system can, else in three, by way of `aside`.
    pub(super) fn exchange(&self, staged: &RelPath, path: &RelPath) -> rustix::io::Result<()> {
        match self.root.rename(staged, path, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS) => {
                let aside = suffixed(staged, ASIDE);
                [(path, &aside), (staged, path), (&aside, staged)]
                    .iter()
                    .try_for_each(|(from, to)| self.move_to_free(from, to))
            }
            other => other,
        }
    }
}

/// A path that is taken, or gone, has changed since the survey.
fn moved(result: rustix::io::Result<()>, path: &RelPath) -> Result<()> {
    match result {
        Err(Errno::NOENT | Errno::EXIST | Errno::NOTDIR | Errno::LOOP) => Err(conflict([path])),
        other => other.context(format_args!("replace {path}")),
    }
}

pub(super) const ASIDE: &str = ".aside";

pub(super) fn suffixed(path: &RelPath, suffix: &str) -> RelPath {
    path.parent().join([path.name(), suffix.as_bytes()].concat())
}
