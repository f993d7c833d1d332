//! The shelf of kept outputs: their names, their record, how those of a green join them when it lands, and the size
//! limit. It writes only that shelf.
//!
//! `pending-CHANGE-LINE` holds what the checks of a green wrote. `kept-LINE-TIME` holds what landed greens wrote. A
//! line is a series of builds under the same circumstances.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::bundle::{Bundle, claim, discard};
use super::merge::{link_tree, merge};
use super::origin::OutputOrigin;
use crate::fence::View;
use crate::project::Project;
use crate::project::store::{Shelf, Store};
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::support::units::{Size, unique_name};
use crate::tree::{Change, RelPath, Root};

const LIMIT_VARIABLE: &str = "SANDBOX_OUTPUTS_LIMIT";
const DEFAULT_LIMIT: u64 = 4 << 30;
/// Most greens that have not landed never will.
const MOST_PENDING: usize = 20;

pub(super) const KEPT: &str = "kept-";
const PENDING: &str = "pending-";
/// Beside the record, so that pruning need not read that.
const SIZE: &str = "size";

#[derive(Serialize, Deserialize)]
pub(super) struct OutputsRecord {
    /// The kept outputs that a pending build started from.
    pub parent: Option<String>,
    /// The set-up result that they were built on.
    pub setup: Option<String>,
    /// Each outermost path, with the mark of what the host had in its place.
    pub tops: BTreeMap<RelPath, Option<u64>>,
    /// Those that hold only their differences from what lies below them.
    pub partial: BTreeSet<RelPath>,
    /// Those of them that lie on the set-up result.
    pub on_setup: BTreeSet<RelPath>,
    /// The last build ran in a copy, so each folder that it wrote holds all of a build.
    pub are_whole: bool,
    /// The build was granted a secret, which its outputs may hold.
    pub saw_secrets: bool,
    pub origin: OutputOrigin,
}

impl OutputsRecord {
    /// Whether this folder takes the place of an earlier one, and is not laid over it.
    pub fn is_whole(&self, path: &RelPath) -> bool {
        self.are_whole && self.tops.contains_key(path)
    }
}

/// The most bytes that one project's outputs may take. Zero keeps none.
pub(super) fn limit(project: &Project) -> Result<u64> {
    let Some(text) = project.host.var(LIMIT_VARIABLE) else { return Ok(DEFAULT_LIMIT) };
    let size = text.to_string_lossy().parse::<Size>();
    size.map(|size| size.0)
        .map_err(|problem| Error::usage(format_args!("{LIMIT_VARIABLE}: {problem}"), "correct or unset it"))
}

/// The items whose names start with `prefix`, the newest of a line first.
pub(super) fn items(store: &Store, prefix: &str) -> Vec<PathBuf> {
    let shelf = store.path(Shelf::Outputs);
    let names = files::names(&shelf).into_iter().rev();
    names.filter(|name| name.starts_with(prefix)).map(|name| shelf.join(name)).collect()
}

fn pending_prefix(change: &Change) -> String {
    format!("{PENDING}{}-", change.digest().short())
}

fn size(item: &Path) -> u64 {
    fs::read_to_string(item.join(SIZE)).ok().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Drops what an earlier green of this change has built.
pub(super) fn forget(store: &Store, change: &Change, line: &str) {
    let place = store.path(Shelf::Outputs).join(pending_prefix(change) + line);
    if place.exists() {
        discard(store, &place);
    }
}

/// Puts a folder of `bytes` on the shelf, where it serves nobody until `change` lands.
pub(super) fn hold(
    project: &Project,
    change: &Change,
    line: &str,
    folder: &Path,
    bytes: u64,
) -> io::Result<()> {
    let store = &project.store;
    let place = store.shelf(Shelf::Outputs).map_err(io::Error::other)?.join(pending_prefix(change) + line);
    fs::write(folder.join(SIZE), bytes.to_string())?;
    fs::rename(folder, place)?;
    prune(project);
    Ok(())
}

/// Makes what the checks of a change built the project's kept outputs, now that it has landed. A failure costs only
/// a longer build.
pub(crate) fn adopt(project: &Project, change: &Change) {
    let prefix = pending_prefix(change);
    for pending in items(&project.store, &prefix) {
        let name = pending.file_name().unwrap_or_default().to_string_lossy();
        let _ = join_line(&project.store, &pending, &name[prefix.len()..]);
        prune(project);
    }
}

/// All is put together in a workroom, so that a crash leaves no half of it on the shelf.
fn join_line(store: &Store, pending: &Path, line: &str) -> io::Result<()> {
    let room = store.workroom().map_err(io::Error::other)?;
    let (shelf, mut result) = (store.path(Shelf::Outputs), room.path().join("new"));
    fs::rename(pending, &result)?;
    let record: OutputsRecord = Bundle::read_record(&result).ok_or(io::ErrorKind::InvalidData)?;
    if let Some(parent) = &record.parent {
        let joined = room.path().join("joined");
        let bytes = take_over(&shelf.join(parent), &joined)? + size(&result);
        let (new, old) = (Root::open(&result.join(View::FILES))?, Root::open(&joined.join(View::FILES))?);
        let freed = merge(&new, &old, |path| record.is_whole(path))?;
        fs::write(joined.join(SIZE), bytes.saturating_sub(freed).to_string())?;
        Bundle::write_record(&joined, &record)?;
        result = joined;
    }
    let prefix = format!("{KEPT}{line}-");
    for earlier in items(store, &prefix) {
        discard(store, &earlier);
    }
    fs::rename(result, shelf.join(prefix + &unique_name()))
}

/// Gets the files of kept outputs to `to`, and gives their size. Those that a layer lies on must stay as they are.
fn take_over(kept: &Path, to: &Path) -> io::Result<u64> {
    if claim(kept, to) {
        return Ok(size(to));
    }
    let (_held, _): (_, OutputsRecord) = Bundle::open(kept.to_owned()).ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir_all(to.join(View::FILES))?;
    link_tree(&Root::open(&kept.join(View::FILES))?, &Root::open(&to.join(View::FILES))?)?;
    Ok(size(kept))
}

/// Keeps what was used last, as far as it fits the limit. What has landed goes before what has not.
fn prune(project: &Project) {
    let mut room = limit(project).unwrap_or(DEFAULT_LIMIT);
    for (prefix, most) in [(KEPT, usize::MAX), (PENDING, MOST_PENDING)] {
        let mut items = items(&project.store, prefix);
        items.sort_by_cached_key(|item| {
            std::cmp::Reverse(item.metadata().and_then(|meta| meta.modified()).ok())
        });
        for (index, item) in items.iter().enumerate() {
            match room.checked_sub(size(item)).filter(|_| index < most) {
                Some(rest) => room = rest,
                None => drop(discard(&project.store, item)),
            }
        }
    }
}
