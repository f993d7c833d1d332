//! `gc`: measures the state folder, and frees what can be built again. It never removes a scratch, an undo record or
//! a log, and empties the bin only when it is told to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rustix::fs::Stat;
use schemars::JsonSchema;
use serde::Serialize;

use super::SCHEMA;
use crate::project::store::{Shelf, Store};
use crate::scratch::runs::is_in_use;
use crate::scratch::{Bases, Scratches};
use crate::support::control::Control;
use crate::support::error::Result;
use crate::support::files;
use crate::tree::{RelPath, Root, is_folder, walk};

const REBUILDABLE: [Shelf; 2] = [Shelf::Runs, Shelf::Bases];

/// The shelves that have a row of their own.
const KINDS: [(&str, &[Shelf]); 7] = [
    ("runs", &[Shelf::Runs]),
    ("bin", &[Shelf::Bin]),
    ("bases", &[Shelf::Bases]),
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
    /// `runs`, `bin`, `bases`, `scratches`, `undo`, `loops`, `logs`, `other` or `other-projects`.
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
    /// Also empty the bin, for good
    #[arg(long)]
    pub bin: bool,
}

/// What a scratch or a running command lies on stays.
pub(crate) fn gc(top: &Path, own: Option<&Store>, flags: GcFlags, control: &Control) -> Result<Collected> {
    let (mut taken, mut kinds, mut others) = (LinkCount::default(), Vec::new(), Store::all(top));
    others.retain(|other| own.is_none_or(|own| own.part() != other.part()));
    let freed = Vec::from_iter(flags.bin.then_some(Shelf::Bin).into_iter().chain(REBUILDABLE));
    let mut measure = |kind, paths: Vec<PathBuf>| {
        let bytes = paths.iter().map(|path| taken.add(path).first_met).sum();
        kinds.push(SpaceUse { kind, bytes, freed_bytes: 0 });
    };
    for (kind, shelves) in KINDS {
        measure(kind, shelves.iter().filter_map(|&shelf| Some(own?.path(shelf))).collect());
    }
    measure("other-projects", others.iter().map(|other| other.part().to_owned()).collect());
    measure("other", vec![top.to_owned()]);

    let mut going = LinkCount::default();
    for ((_, shelves), row) in KINDS.iter().zip(&mut kinds) {
        for (store, &shelf) in
            shelves.iter().filter(|shelf| freed.contains(shelf)).filter_map(|shelf| own.zip(Some(shelf)))
        {
            row.freed_bytes += free(store, shelf, flags, &mut going, control)?;
        }
    }
    for other in others.iter().filter(|_| flags.all) {
        for &shelf in &freed {
            kinds[KINDS.len()].freed_bytes += free(other, shelf, flags, &mut going, control)?;
        }
    }
    Ok(Collected {
        schema: SCHEMA,
        state_dir: top.to_string_lossy().into_owned(),
        dry_run: flags.dry_run,
        total_bytes: kinds.iter().map(|row| row.bytes).sum(),
        freed_bytes: kinds.iter().map(|row| row.freed_bytes).sum(),
        kinds,
    })
}

/// Gives the bytes that come free.
fn free(
    store: &Store,
    shelf: Shelf,
    flags: GcFlags,
    going: &mut LinkCount,
    control: &Control,
) -> Result<u64> {
    let folder = store.path(shelf);
    let bases =
        (shelf == Shelf::Bases && folder.is_dir()).then(|| Bases::lock(store, control)).transpose()?;
    let mut names = files::names(&folder);
    if shelf == Shelf::Bases {
        let in_use = bases.as_ref().and_then(|_| Scratches(store).bases_in_use());
        names.retain(|name| in_use.as_ref().is_some_and(|in_use| !in_use.contains(name)));
    }
    let items = names.into_iter().map(|name| folder.join(name)).filter(|item| !is_in_use(item));
    let measured = items.map(|item| (going.add(&item).last_met, item));
    Ok(measured
        .filter(|(_, item)| flags.dry_run || crate::scratch::runs::discard(store, item))
        .map(|(bytes, _)| bytes)
        .sum())
}

/// Counts each file once, however many names it has. For each inode, it holds how many of them are still to come.
#[derive(Default)]
struct LinkCount(HashMap<u64, u64>);

/// The bytes of the files whose first name was met, and of those whose last one was.
#[derive(Default)]
struct MetBytes {
    first_met: u64,
    last_met: u64,
}

impl LinkCount {
    /// What cannot be read counts for nothing.
    fn add(&mut self, path: &Path) -> MetBytes {
        let mut met = MetBytes::default();
        let mut note = |stat: &Stat| {
            let (bytes, is_new) = (stat.st_blocks as u64 * 512, !self.0.contains_key(&stat.st_ino));
            let names = if is_folder(stat) { 1 } else { stat.st_nlink as _ };
            let left = self.0.entry(stat.st_ino).or_insert(names);
            met.first_met += if is_new { bytes } else { 0 };
            met.last_met += if *left == 1 { bytes } else { 0 };
            *left = left.saturating_sub(1);
            is_new
        };
        if rustix::fs::lstat(path).is_ok_and(|stat| note(&stat) && is_folder(&stat)) {
            let _ = Root::open(path).and_then(|root| walk(&root, &RelPath::ROOT, |_, stat| Ok(note(stat))));
        }
        met
    }
}
