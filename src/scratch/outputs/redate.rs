//! Changes that no date tells of, and the dates that make a build start over after one. It only reads.

use std::io;
use std::time::Duration;

use rustix::fs::Stat;

use super::dates::{Dates, LONG_AGO, modified};
use crate::support::units;
use crate::tree::{Change, Delta, Manifest, Mode, RelPath, Root, walk};

/// Below this many source files, copying them all into a layer is not worth avoiding.
const MANY_FILES: usize = 500;
/// The most bytes of outputs that are copied to avoid it.
const FEW_BYTES: u64 = 64 << 20;

/// Whether a new date on this file is not enough. A build tool asks for the date of a link's target, and make does
/// not ask whether its own rules have changed.
pub(super) fn escapes_times(path: &RelPath, is_link: bool) -> bool {
    is_link || matches!(path.name(), b"Makefile" | b"makefile" | b"GNUmakefile" | [.., b'.', b'm', b'k'])
}

pub(super) fn has_link(delta: &Delta) -> bool {
    [delta.old, delta.new].iter().flatten().any(|blob| blob.mode == Mode::Link)
}

/// Whether outputs from before the change could look current although they are not.
pub(super) fn needs_rebuild(change: &Change) -> bool {
    change.files().iter().any(|(path, delta)| delta.new.is_none() || escapes_times(path, has_link(delta)))
}

pub(super) fn all_source_new(manifest: &Manifest) -> Dates {
    let now = units::now();
    manifest.files().map(|path| (path, now)).collect()
}

/// The same order of source and outputs as `all_source_new` gives, for a large source with few outputs, where it is
/// much less to copy.
pub(super) fn few_outputs_old(
    root: &Root,
    manifest: &Manifest,
    tops: &[RelPath],
) -> io::Result<Option<Dates>> {
    let sources = manifest.files().count();
    if sources < MANY_FILES { Ok(None) } else { long_ago(root, tops, sources / 2) }
}

/// Dates that make all in `tops` older than any source, and keep its order. `None` if that is too much to copy.
pub(super) fn long_ago(root: &Root, tops: &[RelPath], most_files: usize) -> io::Result<Option<Dates>> {
    let (mut outputs, mut bytes, mut are_few) = (Vec::new(), 0, true);
    let mut visit = |path: &RelPath, stat: &Stat| {
        outputs.push((modified(stat), path.clone()));
        bytes += stat.st_size as u64;
        are_few = outputs.len() <= most_files && bytes <= FEW_BYTES;
        Ok::<_, io::Error>(are_few)
    };
    for top in tops {
        if root.stat(top)?.map(|stat| visit(top, &stat)).transpose()? == Some(true) {
            walk(root, top, &mut visit)?;
        }
    }
    outputs.sort();
    let ranked =
        outputs.into_iter().zip(0..).map(|((_, path), rank)| (path, LONG_AGO + Duration::from_secs(rank)));
    Ok(are_few.then(|| ranked.collect()))
}
