//! `discard`: deletes a scratch.

use schemars::JsonSchema;
use serde::Serialize;

use super::SCHEMA;
use crate::project::Project;
use crate::scratch::{Bases, Scratches, Workspace};
use crate::support::control::Control;
use crate::support::error::Result;
use crate::support::lock::Wait;

/// What `sandbox discard --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Discarded {
    schema: u32,
    pub discarded: String,
}

impl Discarded {
    /// It waits for the commands that run there. The record is not read, so a damaged scratch can be discarded too.
    pub fn of(project: &Project, name: Option<&str>, control: &Control) -> Result<Self> {
        let (scratches, mut wait) = (Scratches(&project.store), Wait::new(control));
        let discarded = scratches.pick(name)?;
        loop {
            let lock = scratches.lock(&discarded, control)?;
            let peers = Workspace::peers_in(&scratches.folder(&discarded)?);
            let Some(peer) = peers.first() else {
                scratches.remove(&discarded);
                break;
            };
            drop(lock);
            wait.pause(&format!("scratch `{discarded}`"), || peer.pid())?;
        }
        let _ = Bases::lock(&project.store, control).and_then(|bases| scratches.prune_bases(&bases, true));
        Ok(Self { schema: SCHEMA, discarded })
    }
}
