//! `list`: the kept scratches, newest first.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Note, Outcome, SCHEMA};
use crate::project::Project;
use crate::scratch::{Kept, Scratches};
use crate::support::units;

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
    pub named: bool,
    pub saved: String,
    /// Its last verdict. A green may no longer hold.
    pub verdict: Outcome,
    pub digest: String,
    pub files: usize,
}

impl Listing {
    pub fn of(project: &Project) -> Self {
        let scratches = Scratches(&project.store);
        let mut listing = Self { schema: SCHEMA, scratches: Vec::new(), warnings: Vec::new() };
        for loaded in scratches.names().iter().filter_map(|name| scratches.load::<Note>(name).transpose()) {
            match loaded {
                Ok(Kept { name, named, saved, change, note }) => listing.scratches.push(Listed {
                    name,
                    named,
                    saved: units::timestamp(saved),
                    verdict: note.verdict,
                    digest: change.digest().to_string(),
                    files: change.files().len(),
                }),
                Err(error) => listing.warnings.push(error.message),
            }
        }
        listing
    }
}
