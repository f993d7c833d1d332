//! Takes the ignored files out of a layer, so that later layers can lie on them. It writes only in that layer's folder.

use std::collections::BTreeSet;
use std::fs::{self};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::dates::age;
use crate::fence::View;
use crate::scratch::layer::Layer;
use crate::scratch::overlay::{Folders, is_opaque, make_opaque};
use crate::support::units;
use crate::tree::{Change, RelPath, Root, disk_usage};

/// Moves these ignored paths out of a layer, which is of no more use then, into a new folder inside its own.
/// A folder from a copy, or one for which `is_whole` holds, will hide whatever the host puts in its place.
pub(in crate::scratch) fn gather(
    layer: &Layer<'_>,
    tops: &[RelPath],
    is_whole: impl Fn(&RelPath) -> bool,
) -> io::Result<PathBuf> {
    layer.view().idle.dismiss();
    let folder = layer.folder().join("bundle");
    fs::create_dir_all(folder.join(View::FILES))?;
    let files = Root::open(&folder.join(View::FILES))?;
    let mut folders = Folders::new(&files, &layer.files)?;
    let now = units::now();
    for top in tops {
        folders.reach(top)?;
        rustix::fs::renameat(
            layer.files.at(&top.parent())?,
            top.name(),
            files.at(&top.parent())?,
            top.name(),
        )?;
        age(&files, top, now, &Change::default())?;
        if (layer.is_copy() || is_whole(top)) && files.has_folder(top)? {
            // Where a copy cannot have the mark, no overlay will ever lie on it.
            make_opaque(&files, top).or_else(|error| if layer.is_copy() { Ok(()) } else { Err(error) })?;
        }
    }
    folders.finish().map(|()| folder)
}

/// Those of the `tops` gathered from `layer` into `folder` that hold only their differences from what lay below.
pub(in crate::scratch) fn partial_tops(
    layer: &Layer<'_>,
    folder: &Path,
    tops: &[RelPath],
) -> io::Result<BTreeSet<RelPath>> {
    let files = Root::open(&folder.join(View::FILES))?;
    let is_partial = |top: &&RelPath| files.folder(top).is_ok_and(|own| !is_opaque(&own));
    Ok(tops.iter().filter(|_| !layer.is_copy()).filter(is_partial).cloned().collect())
}

/// The bytes that a file or a folder takes on the disk; none if it is not there.
pub(in crate::scratch) fn disk_use(path: &Path) -> u64 {
    let Ok(meta) = path.symlink_metadata() else { return 0 };
    let inside = if meta.is_dir() { Root::open(path).and_then(|root| disk_usage(&root)).ok() } else { None };
    meta.blocks().max(1) * 512 + inside.unwrap_or(0)
}
