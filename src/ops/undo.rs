//! `undo`: takes a landing back, and keeps it as a scratch. `log` without a name lists the landings.

use std::ops::ControlFlow;
use std::ops::ControlFlow::{Break, Continue};

use schemars::JsonSchema;
use serde::Serialize;

use super::attempt::Attempt;
use super::line::Line;
use super::note::Note;
use super::open::{open_runner, open_runner_with};
use super::report::{ChangeReport, SCHEMA};
use super::slot::{Keep, Saving, Slot};
use super::steady::Merging;
use crate::commit::{Landed, Landings, Lock, PastLanding};
use crate::ops::steady;
use crate::ops::steady::merge;
use crate::project::config::{Config, GuardMode};
use crate::project::policy::{Accepted, Policy, Terms};
use crate::project::{Options, Project};
use crate::scratch::bin::Reason;
use crate::scratch::{Runner, Scratches, bin};
use crate::support::control::Control;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::{text, units};
use crate::tree::{self, Change, Globs, Tree};
use crate::{ErrorCode, Outcome, Report};

/// What `sandbox undo --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Undone {
    schema: u32,
    /// What the undo did to the project.
    pub change: ChangeReport,
    /// The id of the landing that was taken back.
    pub landing: String,
    /// The name under which its change is kept.
    pub scratch: String,
    /// What the undo did in git, for a landing with `-m` or `--branch`.
    pub git: Option<String>,
}

/// What `sandbox log --json` prints without a name.
#[derive(Serialize, JsonSchema)]
pub(crate) struct LandingLog {
    schema: u32,
    /// Those that can be undone, newest first.
    pub landings: Vec<LoggedLanding>,
    /// Landings that could not be read.
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct LoggedLanding {
    #[serde(flatten)]
    pub landed: Landed,
    pub time: String,
    /// The scratch that it came from.
    pub scratch: Option<String>,
    pub change: ChangeReport,
}

impl LandingLog {
    pub fn of(project: &Project) -> Self {
        let landings = Landings(&project.store);
        let mut log = Self { schema: SCHEMA, landings: Vec::new(), warnings: Vec::new() };
        for loaded in landings.ids().iter().rev().filter_map(|id| landings.load(id).transpose()) {
            match loaded {
                Ok(PastLanding { id, time, change, provenance, .. }) => log.landings.push(LoggedLanding {
                    landed: Landed::new(&id, &provenance),
                    time: units::timestamp(time),
                    scratch: provenance.scratch,
                    change: ChangeReport::of(&change),
                }),
                Err(error) => log.warnings.push(error.message),
            }
        }
        log
    }
}

/// Takes back the landing with this id, or else the newest. It is held where that would leave a red tree.
pub(crate) fn undo(
    project: &Project,
    control: &Control,
    id: Option<&str>,
    accepted: &Accepted,
) -> Result<ControlFlow<Box<Report>, Undone>> {
    let landing = Landings(&project.store).pick(id)?;
    let change =
        if landing.is_branch() { Change::default() } else { taking_back(project, &landing, id.is_some())? };
    // A broken config or a profile that is gone must not keep the user from undoing.
    let open = |options| open_runner_with(project.clone(), Config::default(), options, control);
    let runner = open(Options::default().over(landing.provenance.options.clone()))
        .or_else(|_| open(Options::default()))?;
    if !matches!(accepted, Accepted::All)
        && let Some(held) = judge_what_is_left(project, control, &landing, &change)
    {
        return Ok(Break(held.into()));
    }
    // The scratch comes first, so that no crash can lose the change.
    let kept = if landing.is_branch() { landing.change.clone() } else { change.inverse() };
    let (name, was_kept) = give_back(&runner, &landing)?;
    let mut slot = Slot::open_beside(&runner, Keep::Named(&name), Terms::default())?;
    let (reason, is_new) = (Reason::Landed(landing.id.clone()), slot.note.is_none());
    let returned = if was_kept { slot.on_base(&kept.inverse())? } else { Change::default() };
    if is_new {
        slot.terms = landing.provenance.terms.clone();
        slot.line = landing.provenance.home.clone().map_or(slot.line.clone(), Line::at);
        slot.keep(Saving::unverified(&kept, "undo"))?;
    } else if was_kept {
        slot.absorb(None)?;
        slot.shift_base(&returned, "undo")?;
    }
    let git = Lock::take(project, control).and_then(|lock| lock.undo(&landing, &change)).inspect_err(
        |_| match (is_new, was_kept) {
            (true, _) => Scratches(&project.store).remove(&name),
            (_, true) => _ = slot.shift_base(&returned.inverse(), &format!("landing {}", landing.id)),
            _ => _ = Scratches(&project.store).put_away(&name, &reason),
        },
    )?;
    Scratches(&project.store).mark_undone(&name, !was_kept);
    Ok(Continue(Undone {
        schema: SCHEMA,
        change: ChangeReport::of(&change),
        landing: landing.id,
        scratch: name.clone(),
        git,
    }))
}

/// Taking back a landing that others have followed makes a tree that has never existed, so that is judged first. Gives
/// the report if it does not pass.
fn judge_what_is_left(
    project: &Project,
    control: &Control,
    landing: &PastLanding,
    change: &Change,
) -> Option<Report> {
    let landings = Landings(&project.store);
    let mut later =
        landings.ids().into_iter().filter(|id| *id > landing.id).filter_map(|id| landings.load(&id).ok()?);
    later.find(|past| !change.is_empty() && !past.is_branch())?;
    let runner =
        open_runner(project.clone(), Options::default().over(landing.provenance.options.clone()), control);
    let mut report = runner.map_or_else(Report::from, |runner| {
        Report::of(&runner, || {
            // What the landing's own flags asked for may be just what is taken back.
            let terms = if runner.project.config.check.is_empty() {
                landing.provenance.terms.clone()
            } else {
                Terms::default()
            };
            let policy = Policy {
                guard: GuardMode::Off,
                require_proof: false,
                protect: Globs::default(),
                exits: Vec::new(),
                can_land: false,
                ..Policy::new(&runner.project, &terms)?
            };
            steady::judge(&runner, runner.base()?, change, &policy).map(Attempt::judged)
        })
    });
    if report.passed || report.verdict == Outcome::Unverified {
        return None;
    } else if report.error.as_ref().is_none_or(|error| error.kind != ErrorKind::Stopped) {
        let hint =
            format!("nothing was undone; `sandbox undo {} --accept` takes it back all the same", landing.id);
        let why =
            report.error.take().map_or("the checks fail without that landing".into(), |error| error.message);
        (report.verdict, report.error) =
            (Outcome::Held, Some(Error::new(ErrorCode::RedAfterUndo, why, hint)));
    }
    Some(report)
}

/// Finds the scratch that a landing came from, in the bin if need be, or else a name for a new one. Also says whether
/// that has gone on since the landing.
fn give_back(runner: &Runner, landing: &PastLanding) -> Result<(String, bool)> {
    let (store, gave) = (&runner.project.store, landing.provenance.scratch.as_deref());
    let (scratches, what) = (Scratches(store), format!("landing {}", landing.id));
    let kept = gave.and_then(|name| scratches.load::<Note>(name).ok()?).filter(|kept| kept.view.is_some());
    if let Some(kept) =
        kept.filter(|kept| kept.checkpoints().flatten().any(|checkpoint| checkpoint.what == what))
    {
        return Ok((kept.name, true));
    }
    let binned =
        bin::all(store).into_iter().find(|binned| binned.reason() == Reason::Landed(landing.id.clone()));
    Ok((binned.map_or_else(|| scratches.reserve_undone(gave), |binned| scratches.restore(&binned))?, false))
}

/// A landing that the user has named is merged out of the edits that came after it.
fn taking_back(project: &Project, landing: &PastLanding, merges: bool) -> Result<Change> {
    let change = landing.change.inverse();
    let changed = tree::clashes(&change, &Tree::of(&project.root))?;
    if changed.is_empty() {
        return Ok(change);
    }
    let conflict = |hint: &str| {
        let message = format!("conflict: {} changed since the landing", text::some(&changed));
        Error::new(ErrorCode::Conflict, message, format_args!("nothing was undone; {hint}"))
    };
    if !merges {
        return Err(conflict(&format!("`sandbox undo {}` merges it out of those edits", landing.id)));
    }
    merge(&change, &Tree::of(&project.root), Merging::Allowed, &project.store).map_err(|error| {
        match error.kind {
            ErrorKind::Conflict => conflict("those edits overlap it, so take them back first"),
            _ => error,
        }
    })
}
