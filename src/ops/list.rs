//! `list`: the kept scratches, first those that need a person and then the newest, each as it stands against today's tree.

use std::cell::LazyCell;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::agent::{Activity, AgentStatus};
use super::attempt::Outcome;
use super::diff::FileStat;
use super::line::Line;
use super::note::{Note, load_scratch};
use super::report::SCHEMA;
use super::steady::Merging;
use crate::ops::steady::merge;
use crate::project::Project;
use crate::scratch::bin::Reason;
use crate::scratch::{Base, HostBook, Kept, Scratches, bin};
use crate::support::control::Control;
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::units;
use crate::tree::{Change, FileDiff, Head, Root, Tree, disk_usage};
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
    pub verdict: Outcome,
    pub state: ScratchState,
    /// What its agent does, if it has had one.
    pub activity: Option<Activity>,
    /// When that began.
    pub since: Option<String>,
    /// What kept its agent from running, or its work from landing.
    pub failure: Option<String>,
    /// What the proxy has refused its commands, and `sandbox allow` has not granted since.
    pub refused_hosts: Vec<String>,
    /// The other scratches that change one of its files.
    pub overlaps: Vec<String>,
    /// Why it does not follow the project, if it does not.
    pub pinned: Option<&'static str>,
    digest: String,
    pub files: usize,
    /// How many lines it adds and takes away.
    pub added: usize,
    pub removed: usize,
    #[serde(skip)]
    change: Change,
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
        listing.scratches.sort_by_key(|listed| std::cmp::Reverse(listed.urgency()));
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
        let (head, first) = (project.head(), self.scratches.len());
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
        let own = &mut self.scratches[first..];
        for at in 0..own.len() {
            let shares = |other: &&Listed| {
                other.name != own[at].name && other.change.paths().any(|path| own[at].change.has(path))
            };
            own[at].overlaps = own.iter().filter(shares).map(|other| other.name.clone()).collect();
        }
    }
}

impl Listed {
    /// An agent that cannot go on needs a person more than work that is done.
    fn urgency(&self) -> u8 {
        match self.activity {
            Some(Activity::Waiting) => 2,
            Some(Activity::Working) if !self.refused_hosts.is_empty() => 2,
            Some(Activity::Working) => 0,
            Some(Activity::Ended) => 1,
            None => u8::from(self.state == ScratchState::Held),
        }
    }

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
        let (agent, stats) = (
            AgentStatus::read(&folder),
            FileStat::of(&change, &FileDiff::all(&change).context("read the scratch")?)?,
        );
        Ok(Self {
            activity: agent.as_ref().map(|agent| agent.activity),
            since: agent.as_ref().map(|agent| units::timestamp(Duration::from_secs(agent.since))),
            failure: agent
                .and_then(|agent| agent.error())
                .filter(|_| state != ScratchState::Conflict)
                .map(|error| error.message),
            refused_hosts: HostBook::in_folder(&folder).read().asked.refused.into_iter().collect(),
            overlaps: Vec::new(),
            added: stats.iter().flat_map(|stat| stat.added).sum(),
            removed: stats.iter().flat_map(|stat| stat.removed).sum(),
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
            change,
        })
    }
}
