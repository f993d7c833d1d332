//! What the set-up steps left in a layer, less its source, kept as a lower layer for the checks. It writes only the
//! shelf of set-up results.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;

use serde::{Deserialize, Serialize};

use super::outputs::{Bundle, OutputRole, OutputSurvey, walked};
use super::spec::Lower;
use super::{Base, Layer};
use crate::fence::View;
use crate::project::store::{Shelf, Store};
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::{files, units};
use crate::tree::{Entry, Globs, RelPath, Root};

/// A file in a result, which says that the change that it was made with has landed.
const LANDED: &str = "landed";
/// Each is read at every verdict, and an undo shows in any one of them.
const MOST_WATCHED: usize = 100;

#[derive(Serialize, Deserialize)]
struct SetupRecord {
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
pub(crate) struct SetupResult {
    bundle: Bundle,
    record: SetupRecord,
}

/// The part of a name that says which change could influence a result.
fn made_with(change: Option<Digest>) -> String {
    format!("-with-{}-", change.map_or("nothing".into(), |digest| digest.short()))
}

impl SetupResult {
    /// A result for `key` that no change has influenced but this one, or one that has landed and still stands.
    pub fn find(store: &Store, base: &Base, key: &str, change: Digest) -> Result<Option<Self>> {
        let shelf = store.path(Shelf::Setups);
        let is_ours =
            |name: &str| [None, Some(change)].iter().any(|change| name.contains(&made_with(*change)));
        let serves = |name: &String| {
            name.starts_with(key) && (is_ours(name) || shelf.join(name).join(LANDED).exists())
        };
        for name in files::names(&shelf).into_iter().filter(serves) {
            if let Some((bundle, record)) = Bundle::open::<SetupRecord>(shelf.join(&name))
                && (is_ours(&name) || !record.is_taken_back(base.root()))
                && record.fits(base, walked(base)?.ignored().collect()).context("read the project")?
            {
                bundle.mark_used();
                return Ok(Some(Self { bundle, record }));
            }
        }
        Ok(None)
    }

    /// Moves the layer's ignored files and cache writes to the shelf, in one step. Until `change` lands, they serve
    /// only that change.
    pub fn keep(store: &Store, layer: &Layer<'_>, key: &str, change: Option<Digest>) -> Result<Self> {
        let place =
            store.shelf(Shelf::Setups)?.join(format!("{key}{}{}", made_with(change), units::unique_name()));
        let keep = || -> io::Result<Self> {
            let (host, tops) = (layer.spec.base.root(), layer.written(&Globs::default())?.ignored);
            let survey = OutputSurvey::take(host, &tops, &BTreeSet::new())?;
            let folder = Bundle::gather(layer, &tops, |top| survey.mark(top).is_none())?;
            let files = Root::open(&folder.join(View::FILES))?;
            let partial = Bundle::partial(layer, &folder, &tops)?.into_iter();
            let partial: BTreeMap<_, _> = partial.map(|top| (top.clone(), survey.mark(&top))).collect();
            let role =
                |top: &RelPath| OutputRole::of(if partial.contains_key(top) { host } else { &files }, top);
            let has_outputs = tops.iter().any(|top| role(top) == OutputRole::Output);
            let watched = layer.spec.change.files().iter().take(MOST_WATCHED);
            let before = watched.map(|(path, delta)| (path.clone(), delta.before())).collect();
            Bundle::write_record(&folder, &SetupRecord { tops, partial, has_outputs, before })?;
            for name in files::names(layer.folder()).iter().filter(|name| name.starts_with(View::CACHE)) {
                fs::rename(layer.folder().join(name), folder.join(name))?;
            }
            // The layer was volatile, and a half-written result must not be found after a power cut.
            rustix::fs::syncfs(File::open(&folder)?)?;
            // Held before it is on the shelf, where `gc` could take it.
            let (mut bundle, record) = Bundle::open(folder.clone()).ok_or(io::ErrorKind::InvalidData)?;
            fs::rename(&folder, &place)?;
            bundle.folder.clone_from(&place);
            Ok(Self { bundle, record })
        };
        keep().context("keep the result of the set-up")
    }

    /// No other result ever has it.
    pub fn name(&self) -> String {
        self.bundle.name()
    }

    pub(super) fn lower(&self) -> Lower {
        let SetupRecord { tops, partial, .. } = &self.record;
        Lower {
            folder: self.bundle.folder.clone(),
            tops: tops.clone(),
            partial: partial.keys().cloned().collect(),
        }
    }

    /// Whether it needs what the host has at this path.
    pub(super) fn lies_on(&self, top: &RelPath) -> bool {
        self.record.partial.contains_key(top)
    }

    pub(super) fn has(&self, top: &RelPath) -> bool {
        self.record.tops.contains(top)
    }

    pub(super) fn has_outputs(&self) -> bool {
        self.record.has_outputs
    }
}

impl SetupRecord {
    fn is_taken_back(&self, root: &Root) -> bool {
        self.before.iter().any(|(path, before)| root.entry(path).is_ok_and(|now| now == *before))
    }

    /// Whether it would cover no source, and be mixed with nothing that the host has made since.
    fn fits(&self, base: &Base, ignored: BTreeSet<&RelPath>) -> io::Result<bool> {
        for top in self.tops.iter().filter(|top| !ignored.contains(top)) {
            if base.root().stat(top)?.is_some() {
                return Ok(false);
            }
        }
        let host = OutputSurvey::take(base.root(), self.partial.keys(), &BTreeSet::new())?;
        Ok(self.partial.iter().all(|(top, mark)| host.mark(top) == *mark))
    }
}

/// Lets the results that were made with this change serve every change, now that it has landed.
pub(crate) fn share_setups(store: &Store, change: Digest) {
    let (shelf, mark) = (store.path(Shelf::Setups), made_with(Some(change)));
    for name in files::names(&shelf).iter().filter(|name| name.contains(&mark)) {
        let _ = File::create(shelf.join(name).join(LANDED));
    }
}
