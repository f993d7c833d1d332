//! Saves the bytes that a command on the live tree starts from. If the user edits one of its files meanwhile, those are gone from
//! the project, and a merge needs them. It only reads, and holds what it has read in memory.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Layer;
use super::outputs::is_within;
use crate::support::cancel::Cancel;
use crate::support::error::Result;
use crate::support::parallel;
use crate::tree::{Content, RelPath, is_folder, walk};

/// The files that the command has written come first. Others are read ahead up to half of this.
const MOST_BYTES: u64 = 64 << 20;
const LARGEST: u64 = 4 << 20;
const PAUSE: Duration = Duration::from_millis(5);
/// So many files are read ahead between two looks at the layer.
const BATCH: usize = 256;

#[derive(Default)]
struct Originals {
    files: BTreeMap<RelPath, Content>,
    bytes: u64,
}

/// The layer's seal then has them.
pub(crate) fn save_originals_during<T>(layer: &Layer<'_>, work: impl FnOnce() -> T) -> Result<T> {
    let done = Cancel::new()?;
    let (value, saved) =
        parallel::beside(|| (work(), done.raise()).0, Some(|| Originals::save(layer, &done)));
    layer.originals.get_or_init(|| saved.unwrap_or_default().files);
    Ok(value)
}

impl Originals {
    fn save(layer: &Layer<'_>, done: &Cancel) -> Self {
        let (mut saved, base, began) = (Self::default(), layer.spec.base, Instant::now());
        let Ok(manifest) = base.manifest() else { return saved };
        let (mut ahead, mut pause) = (manifest.files(), PAUSE);
        let ignored = base.ignored().into_iter().chain([RelPath::ROOT.join(".git")]).collect();
        while done.sleep(pause).is_ok() {
            let start = Instant::now();
            // A copy would have to be walked as a whole.
            let mut written = Vec::new();
            let _ = walk(&layer.files, &RelPath::ROOT, |path, stat| {
                let is_source =
                    !layer.is_copy() && base.root().stat(path)?.is_some() && !is_within(&ignored, path);
                written.extend((is_source && !is_folder(stat)).then(|| path.clone()));
                Ok(is_source)
            });
            pause = (start.elapsed() * 20).max(PAUSE).max(began.elapsed().min(Duration::from_secs(20)) / 20);
            let more =
                Vec::from_iter(ahead.by_ref().take(if saved.bytes < MOST_BYTES / 2 { BATCH } else { 0 }));
            pause = if more.is_empty() { pause } else { pause.min(PAUSE) };
            let mut read = BTreeMap::new();
            for path in
                written.iter().chain(&more).filter(|path| !saved.files.contains_key(*path) && !done.raised())
            {
                let fits = |size: &u64| *size <= LARGEST && saved.bytes + size <= MOST_BYTES;
                if let Some(size) = base.tree().size(path).ok().flatten().filter(fits) {
                    saved.bytes += size;
                    read.extend(
                        base.project().read(path).ok().flatten().map(|content| (path.clone(), content)),
                    );
                }
            }
            let late = manifest
                .changes_among(base.project(), read.keys())
                .map(|late| Vec::from_iter(late.into_keys().cloned()));
            saved.files.extend(
                read.into_iter().filter(|(path, _)| late.as_ref().is_ok_and(|late| !late.contains(path))),
            );
        }
        saved
    }
}
