//! Brings a commit to an end from wherever it stands: wholly new if it landed, and otherwise wholly old. Each
//! step looks at what is there, so it can itself be interrupted and run again.

use std::collections::BTreeSet;
use std::{fs, io};

use rustix::fs::AtFlags;
use rustix::io::Errno;

use super::git::RefMove;
use super::intent::{FileSwap, Intent, PARTS, Phase};
use super::land::{ASIDE, suffixed};
use super::record::{Purpose, RECORD, lineage};
use super::ticket::Queue;
use crate::project::store::Shelf;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::{files, parallel};
use crate::tree::{RelPath, remove_all};

const REWRITTEN: &str = ".rewritten";

impl Intent<'_> {
    /// Says what was done.
    pub(super) fn settle(&mut self) -> Result<String> {
        let mut both = Vec::new();
        if self.phase == Phase::Swapped {
            let has_moved = self.in_git(|refs, git, _| refs.has_happened(git))?;
            self.advance(if has_moved { Phase::Landed } else { Phase::Swapping })
                .context("write the intent record")?;
        }
        if self.phase == Phase::Swapping {
            both = self.swap_back()?;
            self.in_git(RefMove::restore_index)?;
            self.sync().and_then(|()| self.advance(Phase::Staging)).context("roll the commit back")?;
        }
        let remove = |step: &FileSwap| match self.root.unlink(&step.staged, AtFlags::empty()) {
            // A name that was never made may lie where nothing can be removed.
            Err(error) if self.root.stat(&step.staged).is_ok_and(|stat| stat.is_some()) => Err(error),
            _ => Ok(()),
        };
        let staged: Vec<_> = self
            .steps
            .iter()
            .filter(|step| self.phase != Phase::Landed || step.delta.old.is_some())
            .collect();
        parallel::map(&staged, |step| remove(step)).context("remove the staged files")?;
        for nest in self.nests.values().filter(|nest| self.root.has_folder(nest).unwrap_or(true)) {
            self.root.remove_all(nest).context("remove the staged files")?;
        }
        if !staged.is_empty() {
            // Without the record, staged files that a power cut brought back would stay for good.
            self.sync().context("sync the project")?;
        }
        self.close()?;
        if !both.is_empty() {
            let message = format!(
                "an interrupted commit was rolled back, but for files edited since: {}",
                both.join("; ")
            );
            return Err(Error::new(
                ErrorCode::RecoveryConflict,
                message,
                "compare the versions, keep what you want, and run the command again",
            ));
        }
        Ok(format!(
            "an interrupted commit was {}",
            if self.phase == Phase::Landed { "finished" } else { "rolled back" }
        ))
    }

    fn close(&self) -> Result<()> {
        let closed = match &self.purpose {
            Purpose::Commit if self.phase == Phase::Landed => {
                let shelf = self.store.shelf(Shelf::Undo)?;
                fs::rename(self.folder(), shelf.join(&self.id))
            }
            Purpose::Batch(tickets) if self.phase == Phase::Landed => {
                let (parts, shelf) = (self.folder().join(PARTS), self.store.shelf(Shelf::Undo)?);
                let hand_out = || {
                    files::names(&parts)
                        .iter()
                        .try_for_each(|id| fs::rename(parts.join(id), shelf.join(id)))?;
                    files::sync_folder(&shelf)?;
                    tickets.iter().try_for_each(|(ticket, id)| Queue(self.store).tell_landed(ticket, id))?;
                    self.forget()
                };
                hand_out()
            }
            Purpose::Undo(name) if self.phase == Phase::Landed => {
                let folder = self.store.path(Shelf::Undo).join(name);
                let _ = fs::remove_file(folder.join(RECORD));
                remove_all(&folder);
                files::sync_folder(&self.store.path(Shelf::Undo)).and_then(|()| self.forget())
            }
            _ => self.forget(),
        };
        closed.context("close the intent record")
    }

    /// Describes each file of which both versions had to be kept.
    fn swap_back(&self) -> Result<Vec<String>> {
        let mut both = Vec::new();
        let mut undo = |step: &FileSwap| -> Result<()> {
            both.extend(self.restore(step).context(format_args!("restore {}", step.path))?);
            Ok(())
        };
        // While a new folder is still staged, whatever has its name is not ours.
        let mut waiting = BTreeSet::new();
        for (folder, nest) in &self.nests {
            waiting.extend(self.root.has_folder(nest).context("read the project")?.then_some(folder));
        }
        let came = |path: &RelPath| !lineage(path).any(|top| waiting.contains(&top));
        self.steps
            .iter()
            .filter(|step| step.delta.new.is_some() && came(&step.path))
            .try_for_each(&mut undo)?;
        for folder in self.folders.made.keys().rev().filter(|folder| came(folder)) {
            match self.root.unlink(folder, AtFlags::REMOVEDIR) {
                // It was never made, or the user has put something in it.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NOTEMPTY) => {}
                other => other.context(format_args!("remove {folder}"))?,
            }
        }
        for (folder, mode) in &self.folders.removed {
            let reachable = || {
                Ok::<_, io::Error>(
                    self.root.has_folder(&folder.parent())? && self.root.stat(folder)?.is_none(),
                )
            };
            let make = reachable()
                .and_then(|reachable| if reachable { self.make_folder(folder, Some(*mode)) } else { Ok(()) });
            make.context(format_args!("restore {folder}"))?;
        }
        self.steps.iter().filter(|step| step.delta.new.is_none()).try_for_each(&mut undo)?;
        Ok(both)
    }

    fn restore(&self, step @ FileSwap { path, delta, staged }: &FileSwap) -> io::Result<Option<String>> {
        let exists = |path: &RelPath| self.root.stat(path).map(|stat| stat.is_some());
        let aside = suffixed(staged, ASIDE);
        if exists(&aside)? {
            // An exchange in three steps was cut short.
            if exists(staged)? && exists(path)? {
                return self.keep_both(step, &aside);
            }
            self.move_to_free(&aside, if exists(staged)? { path } else { staged })?;
        }
        if delta.new.is_some() && self.root.entry(staged)? == delta.after() {
            return Ok(None);
        }
        let now = self.root.entry(path)?;
        let Some(old) = &delta.old else {
            return Ok(match now {
                None => None,
                Some(_) if now == delta.after() => self.move_to_free(path, staged).map(|()| None)?,
                Some(_) => Some(format!("{path} is new, and stays with your edit")),
            });
        };
        if !exists(staged)? {
            if now != delta.after() {
                return Ok(None);
            }
            // The staged name was cleaned away, but the pack has the old bytes too.
            let rewritten = suffixed(staged, REWRITTEN);
            let _ = self.root.unlink(&rewritten, AtFlags::empty());
            self.change.write(old, self.root, &rewritten)?.map_or(Ok(()), |file| file.sync_all())?;
            self.move_to_free(&rewritten, staged)?;
        }
        let moved = match delta.new {
            None => self.move_to_free(staged, path),
            Some(_) if now == delta.after() => self.exchange(staged, path),
            Some(_) => Err(Errno::EXIST),
        };
        match moved {
            Err(Errno::EXIST | Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => self.keep_both(step, staged),
            other => Ok(other.map(|()| None)?),
        }
    }

    /// Leaves the user's version in place, and gives the one from before the commit a name of its own.
    fn keep_both(&self, FileSwap { path, .. }: &FileSwap, held: &RelPath) -> io::Result<Option<String>> {
        let name = &path.name()[..path.name().len().min(200)];
        let kept = held.parent().join(
            [name, format!(".sandbox-old-{}", crate::support::text::tail(&self.id, 6)).as_bytes()].concat(),
        );
        let mut names = std::iter::successors(Some(kept), |name| Some(suffixed(name, "+")));
        let free = names.find(|name| !matches!(self.root.stat(name), Ok(Some(_)))).unwrap_or_default();
        self.move_to_free(held, &free)?;
        Ok(Some(format!("{path} has your edit, and {free} its version from before the commit")))
    }
}
