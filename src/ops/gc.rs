//! `gc`: measures the state folder, and frees what can be built again. It never removes a scratch, an undo record or
//! a log.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::SCHEMA;
use crate::project::store::{Shelf, Store};
use crate::scratch::outputs::{discard, disk_use};
use crate::support::files;

const REBUILDABLE: [Shelf; 3] = [Shelf::Outputs, Shelf::Setups, Shelf::Greens];

/// The shelves that have a row of their own.
const KINDS: [(&str, &[Shelf]); 7] = [
    ("outputs", &[Shelf::Outputs]),
    ("setups", &[Shelf::Setups]),
    ("greens", &[Shelf::Greens]),
    ("scratches", &[Shelf::Named, Shelf::Scratches]),
    ("undo", &[Shelf::Undo]),
    ("loops", &[Shelf::Loops]),
    ("logs", &[Shelf::Logs]),
];

/// What `sandbox gc --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Collected {
    schema: u32,
    pub state_dir: String,
    /// Nothing was removed, and `freed_bytes` says what would be.
    pub dry_run: bool,
    /// What the state folder took before.
    pub total_bytes: u64,
    pub freed_bytes: u64,
    pub kinds: Vec<SpaceUse>,
}

/// One part of the state folder.
#[derive(Serialize, JsonSchema)]
pub(crate) struct SpaceUse {
    /// `outputs`, `setups`, `greens`, `scratches`, `undo`, `loops`, `logs`, `other` or `other-projects`.
    pub kind: &'static str,
    pub bytes: u64,
    pub freed_bytes: u64,
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct GcFlags {
    /// Free nothing, and say what would be freed
    #[arg(long)]
    pub dry_run: bool,
    /// Also free what other projects can build again, even those that are gone
    #[arg(long)]
    pub all: bool,
}

/// What a running check lies on stays.
pub(crate) fn gc(store: &Store, flags: GcFlags) -> Collected {
    let total_bytes = disk_use(store.top());
    let free = |shelf: PathBuf| -> u64 {
        let items = files::names(&shelf).into_iter().map(|name| shelf.join(name));
        let freed = items
            .map(|item| (disk_use(&item), item))
            .filter(|(_, item)| flags.dry_run || discard(store, item));
        freed.map(|(bytes, _)| bytes).sum()
    };
    let mut kinds = Vec::new();
    for (kind, shelves) in KINDS {
        let bytes = shelves.iter().map(|&shelf| disk_use(&store.path(shelf))).sum();
        let rebuildable = shelves.iter().filter(|shelf| REBUILDABLE.contains(shelf));
        kinds.push(SpaceUse {
            kind,
            bytes,
            freed_bytes: rebuildable.map(|&shelf| free(store.path(shelf))).sum(),
        });
    }
    let mut others = SpaceUse { kind: "other-projects", bytes: 0, freed_bytes: 0 };
    for project in other_projects(store) {
        others.bytes += disk_use(&project);
        for shelf in REBUILDABLE.into_iter().filter(|_| flags.all) {
            others.freed_bytes += free(project.join(store.path(shelf).file_name().unwrap_or_default()));
        }
    }
    let named: u64 = kinds.iter().chain([&others]).map(|row| row.bytes).sum();
    kinds.extend([
        SpaceUse { kind: "other", bytes: total_bytes.saturating_sub(named), freed_bytes: 0 },
        others,
    ]);
    Collected {
        schema: SCHEMA,
        state_dir: store.top().to_string_lossy().into_owned(),
        dry_run: flags.dry_run,
        total_bytes,
        freed_bytes: kinds.iter().map(|row| row.freed_bytes).sum(),
        kinds,
    }
}

/// Their parts of the state folder lie beside this project's.
fn other_projects(store: &Store) -> Vec<PathBuf> {
    let shelf = store.path(Shelf::Outputs);
    let own = shelf.parent().unwrap_or(Path::new(""));
    let all = files::names(&own.with_file_name("")).into_iter().map(|name| own.with_file_name(name));
    all.filter(|project| project != own).collect()
}
