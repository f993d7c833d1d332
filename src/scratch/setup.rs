//! What the set-up steps left in a layer, less its source, kept as a lower layer for the checks. It writes only the
//! shelf of runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;

use serde::{Deserialize, Serialize};

use super::outputs::gather::{disk_use, gather, partial_tops};
use super::outputs::{OutputRole, OutputSurvey};
use super::runs::{RunKey, RunKind, RunRecord};
use super::spec::Lower;
use super::{Base, Layer};
use crate::fence::View;
use crate::project::Project;
use crate::project::store::Store;
use crate::scratch::runs;
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::files;
use crate::tree::{Entry, Globs, RelPath, Root, Tree};

/// A file in a result, which says that the change that it was made with has landed.
const LANDED: &str = "landed";
/// Each is read at every verdict, and an undo shows in any one of them.
const MOST_WATCHED: usize = 100;

#[derive(Serialize, Deserialize)]
struct SetupFacts {
    /// The change that could influence it.
    made_with: Option<Digest>,
    /// The outermost ignored paths that the steps wrote.
    tops: Vec<RelPath>,
    /// Those that hold only their differences from the host's, each with the mark of that.
    partial: BTreeMap<RelPath, Option<u64>>,
    /// Whether it holds more than installed packages.
    has_outputs: bool,
    /// What the files of the change that it was made with held before. If one does again, that has been taken back.
    before: Vec<(RelPath, Option<Entry>)>,
}

/// It stays in place for as long as this lives.
pub(crate) struct SetupResult(RunRecord<SetupFacts>);

impl SetupResult {
    /// A result for `key` that no change has influenced but this one, or one that has landed and still stands.
    pub fn find(store: &Store, base: &Base, key: &RunKey, change: Digest) -> Result<Option<Self>> {
        for record in key.folders(store).into_iter().filter_map(RunRecord::<SetupFacts>::open) {
            let is_ours = record.facts.made_with.is_none_or(|other| other == change);
            let serves =
                is_ours || record.folder.join(LANDED).exists() && !record.facts.is_taken_back(&base.tree());
            if serves && record.facts.fits(base).context("read the project")? {
                record.mark_used();
                return Ok(Some(Self(record)));
            }
        }
        Ok(None)
    }

    /// Moves the layer's ignored files and cache writes to the shelf, in one step. Until `change` lands, they serve
    /// only that change.
    pub fn keep(
        project: &Project,
        layer: &Layer<'_>,
        key: &RunKey,
        made_with: Option<Digest>,
    ) -> Result<Self> {
        let keep = || -> io::Result<Self> {
            let (host, tops) = (layer.spec.base.project(), layer.written(&Globs::default())?.ignored);
            let survey = OutputSurvey::take(host, &tops, &BTreeSet::new())?;
            let folder = gather(layer, &tops, |top| survey.mark(top).is_none())?;
            let files = Root::open(&folder.join(View::FILES))?;
            let partial = partial_tops(layer, &folder, &tops)?.into_iter();
            let partial: BTreeMap<_, _> = partial.map(|top| (top.clone(), survey.mark(&top))).collect();
            let role =
                |top: &RelPath| OutputRole::of(if partial.contains_key(top) { host } else { &files }, top);
            let has_outputs = tops.iter().any(|top| role(top) == OutputRole::Output);
            let watched = layer.spec.change.files().iter().take(MOST_WATCHED);
            let before = watched.map(|(path, delta)| (path.clone(), delta.before())).collect();
            let facts = SetupFacts { made_with, tops, partial, has_outputs, before };
            for name in files::names(layer.folder()).iter().filter(|name| name.starts_with(View::CACHE)) {
                fs::rename(layer.folder().join(name), folder.join(name))?;
            }
            // The layer was volatile, and a half-written result must not be found after a power cut.
            rustix::fs::syncfs(File::open(&folder)?)?;
            let bytes = disk_use(&folder);
            let record = RunRecord::keep(project, &key.numbered(), facts, folder, bytes)?;
            runs::prune(project);
            Ok(Self(record))
        };
        keep().context("keep the result of the set-up")
    }

    /// No other result ever has it.
    pub fn name(&self) -> String {
        self.0.name()
    }

    pub(super) fn lower(&self) -> Lower {
        let SetupFacts { tops, partial, .. } = &self.0.facts;
        Lower {
            folder: self.0.folder.clone(),
            tops: tops.clone(),
            partial: partial.keys().cloned().collect(),
        }
    }

    /// Whether it needs what the host has at this path.
    pub(super) fn lies_on(&self, top: &RelPath) -> bool {
        self.0.facts.partial.contains_key(top)
    }

    pub(super) fn has(&self, top: &RelPath) -> bool {
        self.0.facts.tops.contains(top)
    }

    pub(super) fn has_outputs(&self) -> bool {
        self.0.facts.has_outputs
    }
}

impl SetupFacts {
    fn is_taken_back(&self, root: &Tree<'_>) -> bool {
        self.before.iter().any(|(path, before)| root.entry(path).is_ok_and(|now| now == *before))
    }

    /// Whether it would cover no source, and be mixed with nothing that the host has made since.
    fn fits(&self, base: &Base) -> io::Result<bool> {
        let ignored = BTreeSet::from_iter(base.ignored());
        for top in self.tops.iter().filter(|top| !ignored.contains(*top)) {
            if !base.tree().is_free(top)? {
                return Ok(false);
            }
        }
        let host = OutputSurvey::take(base.project(), self.partial.keys(), &BTreeSet::new())?;
        Ok(self.partial.iter().all(|(top, mark)| host.mark(top) == *mark))
    }
}

/// Lets the results that were made with this change serve every change, now that it has landed.
pub(crate) fn share_setups(store: &Store, change: Digest) {
    let records =
        RunKey::of(RunKind::Setup).folders(store).into_iter().filter_map(RunRecord::<SetupFacts>::open);
    for record in records.filter(|record| record.facts.made_with == Some(change)) {
        let _ = File::create(record.folder.join(LANDED));
    }
}
