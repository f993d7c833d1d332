//! `discard`: deletes a scratch.

use schemars::JsonSchema;
use serde::Serialize;

use super::SCHEMA;
use crate::project::Project;
use crate::scratch::Scratches;
use crate::support::error::Result;

/// What `sandbox discard --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Discarded {
    schema: u32,
    pub discarded: String,
}

impl Discarded {
    pub fn of(
        project: &Project,
        name: Option<&str>,
        cancel: &crate::support::cancel::Cancel,
    ) -> Result<Self> {
        let scratches = Scratches(&project.store);
        let discarded = scratches.pick(name)?;
        let _lock = scratches.lock(&discarded, cancel)?;
        scratches.remove(&discarded);
        Ok(Self { schema: SCHEMA, discarded })
    }
}
