//! `list`: the kept scratches, newest first, each as it stands against today's tree.

use std::cell::LazyCell;

use schemars::JsonSchema;
use serde::Serialize;

use super::attempt::Outcome;
use super::note::{Note, load_scratch};
use super::report::SCHEMA;
use super::settle::is_judged_source;
use crate::project::Project;
use crate::scratch::{Base, Kept, Scratches};
use crate::support::control::Control;
use crate::support::error::Result;
use crate::support::units;
use crate::tree::{Root, disk_usage};
use crate::{ErrorCode, oracle};

/// What `sandbox list --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Listing {
    schema: u32,
    pub scratches: Vec<Listed>,
    /// Scratches that could not be read.
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Listed {
    pub name: String,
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

/// The first of these that applies.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ScratchState {
    /// A command is running in it.
    Running,
    /// It needs `sandbox rebase`, or has overlaps left to resolve.
    Conflict,
    /// It was green, and the project has changed since.
    Stale,
    Green,
    Red,
    /// It has no verdict, and does not follow the project.
    Pinned,
    /// It has no verdict.
    Unverified,
}

impl Listing {
    pub fn of(project: &Project) -> Self {
        // The config says what is ignored. One that cannot be read must not keep a user from their scratches.
        let today = LazyCell::new(|| {
            let config = project.read_config().unwrap_or_default();
            Base::of(&project.clone().configured(config, true, &Control::new()?)?).walk()
        });
        let mut listing = Self { schema: SCHEMA, scratches: Vec::new(), warnings: Vec::new() };
        for name in Scratches(&project.store).names() {
            let is_current = |note: &Note| {
                let is_judged =
                    |green| today.as_ref().is_ok_and(|today| is_judged_source(green, today, &project.store));
                note.green.as_ref().is_none_or(is_judged)
            };
            // A scratch whose view cannot be read is listed as it was last sealed.
            let kept = load_scratch(project, Some(&name)).or_else(|error| {
                let mut kept = Scratches(&project.store).load::<Note>(&name)?.ok_or(error.clone())?;
                listing.warnings.push(format!("{name}: {}", error.message));
                kept.note.verdict = Outcome::Unverified;
                Ok(kept)
            });
            match kept.and_then(|kept| Listed::of(project, kept, is_current)) {
                Ok(listed) => listing.scratches.push(listed),
                Err(error) if error.code == ErrorCode::ScratchNotFound => {}
                Err(error) => listing.warnings.push(error.message),
            }
        }
        listing
    }
}

impl Listed {
    fn of(project: &Project, kept: Kept<Note>, is_current: impl Fn(&Note) -> bool) -> Result<Self> {
        let Kept { name, named, folder, saved, change, note, view, .. } = kept;
        let pinned = view.as_ref().map(|view| view.stays(&change, &project.root)).transpose()?.flatten();
        let conflicts = || {
            Ok::<_, crate::Error>(
                !change.clashes(&project.root)?.is_empty()
                    || oracle::require_resolved(&change, &note.blockers).is_err(),
            )
        };
        let state = match note.verdict {
            _ if view.is_some_and(|view| !view.peers().is_empty()) => ScratchState::Running,
            _ if conflicts()? => ScratchState::Conflict,
            Outcome::Green if is_current(&note) => ScratchState::Green,
            Outcome::Green => ScratchState::Stale,
            Outcome::Red => ScratchState::Red,
            _ if pinned.is_some() => ScratchState::Pinned,
            _ => ScratchState::Unverified,
        };
        Ok(Self {
            name,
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
