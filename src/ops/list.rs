//! `list`: the kept scratches, newest first, each as it stands against today's tree.

use std::cell::LazyCell;

use schemars::JsonSchema;
use serde::Serialize;

use super::attempt::Outcome;
use super::line::Line;
use super::note::{Note, load_scratch};
use super::report::SCHEMA;
use super::steady::Merging;
use crate::ops::steady::merge;
use crate::project::Project;
use crate::scratch::bin::Reason;
use crate::scratch::{Base, Kept, Scratches, bin};
use crate::support::control::Control;
use crate::support::digest::Digest;
use crate::support::error::Result;
use crate::support::units;
use crate::tree::{Change, Head, Root, Tree, disk_usage};
use crate::{ErrorCode, oracle, tree};

/// What `sandbox list --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Listing {
    schema: u32,
    pub scratches: Vec<Listed>,
    /// Only with `--bin`, newest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bin: Option<Vec<InBin>>,
    /// Scratches that could not be read.
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Listed {
    pub name: String,
    /// The folder of its project.
    pub project: String,
    /// The branch that it belongs to, if it has one.
    pub branch: Option<String>,
    /// A named scratch is never pruned.
    named: bool,
    pub saved: String,
    /// Its last verdict. `state` says whether that still holds.
    verdict: Outcome,
    pub state: ScratchState,
    /// Why it does not follow the project, if it does not.
    pub pinned: Option<&'static str>,
    digest: String,
    pub files: usize,
    /// What it takes on disk, apart from the base that all scratches share.
    pub disk_bytes: u64,
}

/// A scratch that `sandbox restore` can bring back.
#[derive(Serialize, JsonSchema)]
pub(crate) struct InBin {
    pub name: String,
    pub project: String,
    /// `discarded`, `pruned` or `landed`.
    pub reason: &'static str,
    pub since: String,
    pub disk_bytes: u64,
}

/// The first of these that applies.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ScratchState {
    /// A command is running in it.
    Running,
    /// It overlaps the project's edits, or has overlaps left to resolve.
    Conflict,
    /// It was green, and the project has changed since.
    Stale,
    Green,
    /// Its checks pass, and a finding waits for a yes.
    Held,
    Red,
    /// It has no verdict, and does not follow the project.
    Pinned,
    /// It has no verdict.
    Unverified,
}

impl Listing {
    pub fn of(projects: &[Project]) -> Self {
        let mut listing = Self { schema: SCHEMA, scratches: Vec::new(), bin: None, warnings: Vec::new() };
        projects.iter().for_each(|project| listing.add(project));
        listing
    }

    pub fn of_bins(projects: &[Project]) -> Self {
        let items = projects.iter().flat_map(|project| {
            bin::all(&project.store).into_iter().map(|binned| InBin {
                project: project.root.path().display().to_string(),
                reason: match binned.reason() {
                    Reason::Discarded => "discarded",
                    Reason::Pruned => "pruned",
                    Reason::Landed(_) => "landed",
                },
                since: units::timestamp(binned.time),
                disk_bytes: binned.bytes(),
                name: binned.name,
            })
        });
        Self { bin: Some(items.collect()), ..Self::of(&[]) }
    }

    fn add(&mut self, project: &Project) {
        // The config says what is ignored. One that cannot be read must not keep a user from their scratches.
        let today = LazyCell::new(|| {
            let configured = project.clone().configured(
                project.read_config().unwrap_or_default(),
                true,
                &Control::new().ok()?,
            );
            Base::of(&configured.ok()?).walk().ok()?.content(&Change::default(), &project.store)
        });
        let head = project.head();
        for name in Scratches(&project.store).names() {
            // A scratch whose view cannot be read is listed as it was last sealed.
            let kept = load_scratch(project, Some(&name)).or_else(|error| {
                let mut kept = Scratches(&project.store).load::<Note>(&name)?.ok_or(error.clone())?;
                self.warnings.push(format!("{name}: {}", error.message));
                kept.note.verdict = Outcome::Unverified;
                Ok(kept)
            });
            match kept.and_then(|kept| Listed::of(project, kept, &head, || *today)) {
                Ok(listed) => self.scratches.push(listed),
                Err(error) if error.code == ErrorCode::ScratchNotFound => {}
                Err(error) => self.warnings.push(error.message),
            }
        }
    }
}

impl Listed {
    /// `today` names the project's bytes. They bear on a scratch only while its branch is checked out.
    fn of(
        project: &Project,
        kept: Kept<Note>,
        head: &Head,
        today: impl Fn() -> Option<Digest>,
    ) -> Result<Self> {
        let Kept { name, named, folder, saved, change, note, view, .. } = kept;
        let line = note.line.clone().unwrap_or(Line::at(head.clone()));
        let (files, is_here) =
            (Tree::of(&project.root), line.switched.is_none() && line.is_checked_out(head));
        let clashes = is_here && !tree::clashes(&change, &files)?.is_empty();
        let pinned = view
            .as_ref()
            .and_then(|view| view.pinned().or(clashes.then_some("the project has changed its files too")));
        let is_current = |note: &Note| note.green_on.is_some() && (!is_here || note.green_on == today());
        let conflicts = || {
            clashes && merge(&change, &files, Merging::Allowed, &project.store).is_err()
                || oracle::require_resolved(&change, &note.blockers).is_err()
        };
        let state = match note.verdict {
            _ if view.is_some_and(|view| !view.peers().is_empty()) => ScratchState::Running,
            _ if conflicts() => ScratchState::Conflict,
            Outcome::Green if is_current(&note) => ScratchState::Green,
            Outcome::Green => ScratchState::Stale,
            Outcome::Held => ScratchState::Held,
            Outcome::Red => ScratchState::Red,
            _ if pinned.is_some() => ScratchState::Pinned,
            _ => ScratchState::Unverified,
        };
        Ok(Self {
            name,
            project: project.root.path().display().to_string(),
            branch: line.place().branch.clone(),
            named,
            saved: units::timestamp(saved),
            verdict: note.verdict,
            state,
            pinned,
            digest: change.digest().to_string(),
            files: change.files().len(),
            disk_bytes: Root::open(&folder).and_then(|folder| disk_usage(&folder)).unwrap_or(0),
        })
    }
}
