//! Remembers what a check's tests did on a tree, so that the base is not run for every change. It writes only the state
//! folder, and a record that cannot be read or written merely costs a run.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::tests::TestResults;
use crate::project::config::Check;
use crate::project::store::Shelf;
use crate::scratch::{Base, Runner};
use crate::support::digest::{Digest, Hasher};
use crate::support::files;
use crate::tree::{Change, Entry, Recent, RelPath};

/// Toolchains and ignored files are no part of a record, and they change in time.
const LIFETIME: Duration = Duration::from_secs(86_400);
/// How many greens are kept beside the base, in case one of them lands.
const GREENS: u8 = 4;
/// The files of a green are hashed to recognise it, so a larger one is not kept.
const MOST_PATHS: usize = 1000;

/// A tree is known by the stamps of the files that the change left alone, and by the content of the others.
#[derive(Serialize, Deserialize)]
struct TreeRecord {
    untouched: Digest,
    changed: BTreeMap<RelPath, Option<Entry>>,
    recent: Recent,
    results: TestResults,
}

fn file(runner: &Runner, check: &Check, slot: u8) -> PathBuf {
    let Runner { project, grants, options, .. } = runner;
    let mut hasher = Hasher::default();
    hasher.shape(&(&check.run, &check.cwd, &check.report, &check.naming, &check.inputs, check.timeout));
    hasher.shape(&(&project.config.setup, &project.config.ignore, grants, options.clean, options.timeout));
    project.store.path(Shelf::Reds).join(format!("tests-{}-{slot}", hasher.finish()))
}

/// Keeps the results of a check on `base` with `change` applied.
pub(super) fn remember(runner: &Runner, base: &Base, change: &Change, check: &Check, results: &TestResults) {
    let Some(manifest) = base.manifest().filter(|_| change.files().len() <= MOST_PATHS) else { return };
    let record = TreeRecord {
        untouched: manifest.digest_without(change.paths()),
        changed: change.files().iter().map(|(path, delta)| (path.clone(), delta.after())).collect(),
        recent: manifest.recent(),
        results: results.clone(),
    };
    let slot = if change.is_empty() { 0 } else { 1 + change.digest().0[0] % GREENS };
    if let (Ok(_), Ok(bytes)) = (runner.project.store.shelf(Shelf::Reds), serde_json::to_vec(&record)) {
        let _ = files::replace(&file(runner, check, slot), &bytes, false);
    }
}

/// The results of a check on this very tree, whether it was run as a base or as a green that has since landed.
pub(super) fn recall(runner: &Runner, base: &Base, check: &Check) -> Option<TestResults> {
    let (manifest, root) = (base.manifest()?, base.root());
    (0..=GREENS).find_map(|slot| {
        let path = file(runner, check, slot);
        path.metadata().ok()?.modified().ok()?.elapsed().ok().filter(|age| *age < LIFETIME)?;
        let record: TreeRecord = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
        let is_same =
            record.changed.iter().all(|(path, entry)| root.entry(path).is_ok_and(|now| now == *entry))
                && record.untouched == manifest.digest_without(record.changed.keys())
                && record.recent.changed(root).all(|path| record.changed.contains_key(path));
        if is_same && slot > 0 {
            // It is the base now, and the next green must not take its place.
            let _ = fs::rename(&path, file(runner, check, 0));
        }
        is_same.then_some(record.results)
    })
}
