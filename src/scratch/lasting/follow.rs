//! Moves a scratch's base to the project as it is today. Only the record changes here; the view catches up when it is
//! next shown.

use std::collections::BTreeSet;
use std::path::Path;

use super::bases::Bases;
use super::git_layer;
use super::ignored::IgnoredPaths;
use super::rules::ruled_folders;
use super::snapshot::{Snapshot, settled_digest};
use super::workspace::{ViewPhase, ViewState, Workspace, layer};
use crate::fence::Backend;
use crate::scratch::base::Base;
use crate::scratch::runner::Runner;
use crate::support::error::{Context, Result};
use crate::tree::{Change, Head, Manifest, Repository, Root};

impl Workspace {
    /// A view for the scratch in this folder. It has no base until it has followed the project once.
    pub fn begin(scratch: &Path, backend: Backend) -> Self {
        let state = ViewState {
            phase: ViewPhase::Behind,
            backend,
            pinned: false,
            git_work: false,
            side_work: false,
            entries: 0,
            snapshot: String::new(),
            git: None,
            loose: None,
            borrowed: None,
            source: None,
            ignored_folders: BTreeSet::new(),
            empty_folders: Vec::new(),
            newer: Vec::new(),
            ruled_folders: Vec::new(),
            ignore: Vec::new(),
            hidden: Vec::new(),
            veiled: Vec::new(),
            known: BTreeSet::new(),
            built: None,
            ignored_work: Vec::new(),
        };
        Self::new(scratch, state, Change::default())
    }

    /// Why the scratch stays on its base between commands whatever the project holds, if it does.
    pub fn pinned(&self) -> Option<&'static str> {
        let reasons = [
            (self.state.pinned, "it was made with --pin"),
            (self.state.git_work, "it has git work of its own"),
        ];
        reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }

    /// The view must not be open. A scratch with git work keeps its `.git`. With `head`, its `.git` has that checked
    /// out, and the caller goes on to shift its base there.
    pub fn follow(
        &mut self,
        runner: &Runner,
        today: &Base,
        head: Option<&Head>,
        bases: &Bases,
    ) -> Result<()> {
        self.take_layers(runner, today, head, bases)?;
        if head.is_none() {
            self.borrow(runner, today, bases);
        } else if self.state.built.is_none() {
            self.state.borrowed = None;
        }
        Ok(())
    }

    /// Chooses the layers that show `today`, which is the walked project.
    pub(super) fn take_layers(
        &mut self,
        runner: &Runner,
        today: &Base,
        head: Option<&Head>,
        bases: &Bases,
    ) -> Result<()> {
        let Runner { project, control, .. } = runner;
        let manifest = today.manifest().context("read the project")?;
        let source = settled_digest(manifest);
        if source.is_none() || source != self.state.source {
            self.follow_source(runner, manifest, bases)?;
            self.state.source = source;
        }
        let snapshot = Snapshot::at(&bases.folder, &self.state.snapshot);
        if !self.state.git_work {
            let repository = Repository::at(project.root.path());
            let git = repository
                .map(|repository| git_layer::take(bases, &project.host, &repository, &snapshot, head))
                .transpose()?;
            if git != self.state.git {
                (self.state.git, self.state.phase) = (git, ViewPhase::Behind);
            }
        }
        let ignored = IgnoredPaths::find(&project.root, manifest, control)?;
        let earlier = self.state.loose.as_ref().and_then(|name| Root::open(&layer(project, name)).ok());
        self.state.loose = ignored.layer(bases, &project.root, earlier.as_ref())?;
        // One that the host has removed may still hold outputs of the scratch's own.
        let mut folders = std::mem::take(&mut self.state.ignored_folders);
        folders.retain(|folder| {
            self.output_of(folder).read_dir().is_ok_and(|mut entries| entries.next().is_some())
        });
        self.state.ignored_folders = &folders | &ignored.folders;
        let empty_folders = manifest.empty_folders().cloned().collect();
        if self.state.empty_folders != empty_folders {
            (self.state.empty_folders, self.state.phase) = (empty_folders, ViewPhase::Behind);
        }
        self.state.ruled_folders = ruled_folders(&project.root, manifest);
        self.state.ignore.clone_from(&project.ignores.patterns);
        Ok(())
    }

    fn follow_source(&mut self, runner: &Runner, manifest: &Manifest, bases: &Bases) -> Result<()> {
        let Runner { project, control, .. } = runner;
        let own = Some(self.state.snapshot.clone()).filter(|name| !name.is_empty());
        let newest = bases.newest_snapshot().filter(|name| Some(name) != own.as_ref());
        let mut near = None;
        for snapshot in own.iter().chain(&newest).map(|name| Snapshot::at(&bases.folder, name)) {
            near = snapshot
                .delta(&project.root, manifest, &project.store.packs())?
                .map(|delta| (snapshot, delta));
            if near.is_some() {
                break;
            }
        }
        let (snapshot, (delta, newer)) = match near {
            Some(near) => near,
            None => (Snapshot::take(bases, &project.root, manifest, control)?, Default::default()),
        };
        self.state.newer = newer.into_iter().collect();
        if let Some(earlier) = own.filter(|own| *own != snapshot.name) {
            let moved = Snapshot::at(&bases.folder, &earlier).differences(&snapshot);
            self.state.known.extend(moved.context("compare the scratches' bases")?);
        }
        if snapshot.name != self.state.snapshot || delta.digest() != self.delta.digest() {
            (self.state.snapshot, self.delta, self.state.phase) = (snapshot.name, delta, ViewPhase::Behind);
        }
        Ok(())
    }
}
