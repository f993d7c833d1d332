//! `discard` puts scratches in the bin, and `restore` takes one out.

use schemars::JsonSchema;
use serde::Serialize;

use super::report::SCHEMA;
use crate::project::Project;
use crate::scratch::bin::{self, Reason};
use crate::scratch::{Bases, Scratches, Workspace};
use crate::support::control::Control;
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::lock::Wait;

/// What `sandbox discard --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Discarded {
    schema: u32,
    /// The first of `all`.
    pub discarded: String,
    pub all: Vec<String>,
}

/// What `sandbox restore --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Restored {
    schema: u32,
    /// It has a number after its old name if that is taken.
    pub scratch: String,
}

/// Without names, the newest goes. It waits for the commands that run in each. No record is read, so a damaged scratch
/// can be discarded too.
pub(crate) fn discard(project: &Project, names: &[String], control: &Control) -> Result<Discarded> {
    let scratches = Scratches(&project.store);
    let mut all = Vec::new();
    for name in names.iter().map(|name| Some(&**name)).chain(names.is_empty().then_some(None)) {
        let name = scratches.pick(name)?;
        all.extend((!all.contains(&name)).then_some(name));
    }
    for name in &all {
        let mut wait = Wait::new(control);
        loop {
            let lock = scratches.lock(name, control)?;
            let peers = Workspace::peers_in(&scratches.folder(name)?);
            let Some(peer) = peers.first() else {
                scratches.put_away(name, &Reason::Discarded)?;
                break;
            };
            drop(lock);
            wait.pause(&format!("scratch `{name}`"), || peer.pid())?;
        }
    }
    let _ = Bases::lock(&project.store, control).inspect(|bases| scratches.prune_bases(bases, true));
    Ok(Discarded { schema: SCHEMA, discarded: all[0].clone(), all })
}

/// Brings back the last scratch of this name that went to the bin, or else the last of all.
pub(crate) fn restore(project: &Project, name: Option<&str>) -> Result<Restored> {
    let found =
        bin::all(&project.store).into_iter().find(|binned| name.is_none_or(|name| binned.name == name));
    let missing = || {
        let message =
            name.map_or("the bin is empty".into(), |name| format!("the bin has no scratch `{name}`"));
        Error::new(
            ErrorCode::ScratchNotFound,
            message,
            "`sandbox list --bin` shows what it holds; a scratch stays there for a week",
        )
    };
    Ok(Restored { schema: SCHEMA, scratch: Scratches(&project.store).restore(&found.ok_or_else(missing)?)? })
}
