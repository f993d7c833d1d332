//! What is stored about a commit: as the intent while it is under way, and as the undo record once it has landed.
//! Plain data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::git::{GitLanding, RefMove};
use crate::fence::Hosts;
use crate::oracle::Summary;
use crate::project::policy::Terms;
use crate::project::{Options, stored};
use crate::tree::{Change, Head, RelPath, StoredChange, beneath};

pub(super) const RECORD: &str = "commit.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Purpose {
    /// The intent itself becomes the undo record.
    Commit,
    /// The intent holds an undo record for each change. With the id of each, by the ticket that waits for it.
    Batch(BTreeMap<String, String>),
    InPlace,
    /// With the name of the record that it takes back.
    Undo(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct FolderChanges {
    /// Each with its mode, where that is not the default.
    pub made: BTreeMap<RelPath, Option<u32>>,
    pub removed: BTreeMap<RelPath, u32>,
}

impl FolderChanges {
    /// The share of one change in a batch.
    pub fn of(&self, change: &Change) -> Self {
        let touched = |folder: &RelPath| {
            beneath(change.files(), folder).next().is_some() || lineage(folder).any(|path| change.has(&path))
        };
        let mut share = self.clone();
        share.made.retain(|folder, _| touched(folder));
        share.removed.retain(|folder, _| touched(folder));
        share
    }
}

/// Where a change came from, and how it was judged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Provenance {
    pub scratch: Option<String>,
    /// The branch that the work began on.
    pub home: Option<Head>,
    pub terms: Terms,
    /// The checks' grants, without the values of secrets.
    pub options: Options,
    pub git: Option<GitLanding>,
    /// Its verdict, with each yes that it was given.
    pub summary: Summary,
    /// What the commands of its scratch asked for.
    pub hosts: Hosts,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CommitRecord {
    pub id: String,
    pub purpose: Purpose,
    pub folders: FolderChanges,
    pub change: StoredChange,
    pub provenance: Provenance,
    pub refs: Option<RefMove>,
}

impl stored::Stored for CommitRecord {
    const MIGRATIONS: &[stored::Migration] = &[add_provenance];
}

/// Version 1 did not say how its change was judged, so the configured checks stand in.
fn add_provenance(mut record: Value) -> Option<Value> {
    record.as_object_mut()?.insert("provenance".into(), json!({}));
    Some(record)
}

/// The folders above a path, outermost first, and then the path itself.
pub(super) fn lineage(path: &RelPath) -> impl Iterator<Item = RelPath> {
    path.folders().chain([path.clone()])
}
