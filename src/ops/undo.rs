//! `undo`: takes a landing back, and keeps it as a scratch. `log` without a name lists the landings.

use schemars::JsonSchema;
use serde::Serialize;

use super::attempt::{Landed, Outcome};
use super::open::open_runner_with;
use super::report::{ChangeReport, SCHEMA};
use super::slot::{Keep, Slot};
use crate::ErrorCode;
use crate::commit::{Landings, Lock, PastLanding, Receipt};
use crate::project::config::Config;
use crate::project::{Options, Project};
use crate::scratch::Scratches;
use crate::support::control::Control;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::{text, units};
use crate::tree::{self, Change};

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
                    landed: Receipt { id, git: provenance.git }.into(),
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

/// Takes back the landing with this id, or else the newest.
pub(crate) fn undo(project: &Project, control: &Control, id: Option<&str>) -> Result<Undone> {
    let landing = Landings(&project.store).pick(id)?;
    let change =
        if landing.is_branch() { Change::default() } else { taking_back(project, &landing, id.is_some())? };
    // A broken config or a profile that is gone must not keep the user from undoing.
    let open = |options| open_runner_with(project.clone(), Config::default(), options, control);
    let runner = open(Options::default().over(landing.provenance.options.clone()))
        .or_else(|_| open(Options::default()))?;
    // The scratch comes first, so that no crash can lose the change.
    let name = Scratches(&project.store).reserve_undone()?;
    let mut slot = Slot::open(&runner, Keep::Named(&name), landing.provenance.terms.clone())?;
    let kept = if landing.is_branch() { landing.change.clone() } else { change.inverse() };
    let undone = slot
        .keep(&kept, Outcome::Unverified, None)
        .and_then(|_| Lock::take(project, control)?.undo(&landing, &change));
    let git = undone.inspect_err(|_| slot.remove())?;
    Ok(Undone {
        schema: SCHEMA,
        change: ChangeReport::of(&change),
        landing: landing.id,
        scratch: name.clone(),
        git,
    })
}

/// A landing that the user has named is merged out of the edits that came after it.
fn taking_back(project: &Project, landing: &PastLanding, merges: bool) -> Result<Change> {
    let change = landing.change.inverse();
    let changed = change.clashes(&project.root)?;
    if changed.is_empty() {
        return Ok(change);
    }
    let conflict = |hint: &str| {
        let message = format!("conflict: {} changed since the commit", text::some(&changed));
        Error::new(ErrorCode::Conflict, message, format_args!("nothing was undone; {hint}"))
    };
    if !merges {
        return Err(conflict(&format!("`sandbox undo {}` merges it out of those edits", landing.id)));
    }
    tree::rebase(&change, &project.root, &project.store.packs()).map_err(|error| match error.kind {
        ErrorKind::Conflict => conflict("those edits overlap it, so take them back first"),
        _ => error,
    })
}
