//! A folder in the state folder that holds ignored files from a layer, and a record of them. Whoever uses one holds a
//! shared lock on it, and only the holder of the exclusive lock moves or removes it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::dates::age;
use crate::fence::View;
use crate::project::store::Store;
use crate::scratch::layer::Layer;
use crate::scratch::overlay::{Folders, is_opaque, make_opaque};
use crate::support::units;
use crate::tree::{Change, RelPath, Root, disk_usage};

const RECORD: &str = "record-1";

pub(crate) struct Bundle {
    pub folder: PathBuf,
    lock: File,
}

impl Bundle {
    /// `None` if it has gone, is going, or has a record that this release cannot read.
    pub fn open<T: DeserializeOwned>(folder: PathBuf) -> Option<(Self, T)> {
        let lock = File::open(&folder).ok().filter(|lock| lock.try_lock_shared().is_ok())?;
        let record = Self::read_record(&folder)?;
        Some((Self { folder, lock }, record))
    }

    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Pruning goes by this time.
    pub fn mark_used(&self) {
        let _ = self.lock.set_modified(SystemTime::now());
    }

    pub fn read_record<T: DeserializeOwned>(folder: &Path) -> Option<T> {
        postcard::from_bytes(&fs::read(folder.join(RECORD)).ok()?).ok()
    }

    pub fn write_record(folder: &Path, record: &impl Serialize) -> io::Result<()> {
        fs::write(folder.join(RECORD), postcard::to_stdvec(record).map_err(io::Error::other)?)
    }

    /// Moves these ignored paths out of a layer, which is of no more use then, into a new folder inside its own.
    /// A folder from a copy, or one for which `is_whole` holds, will hide whatever the host puts in its place.
    pub fn gather(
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
                make_opaque(&files, top)
                    .or_else(|error| if layer.is_copy() { Ok(()) } else { Err(error) })?;
            }
        }
        folders.finish().map(|()| folder)
    }

    /// Those of the `tops` gathered from `layer` into `folder` that hold only their differences from what lay below.
    pub fn partial(layer: &Layer<'_>, folder: &Path, tops: &[RelPath]) -> io::Result<BTreeSet<RelPath>> {
        let files = Root::open(&folder.join(View::FILES))?;
        let is_partial = |top: &&RelPath| files.folder(top).is_ok_and(|own| !is_opaque(&own));
        Ok(tops.iter().filter(|_| !layer.is_copy()).filter(is_partial).cloned().collect())
    }
}

/// Moves a folder to `to`, unless someone uses it.
pub(super) fn claim(folder: &Path, to: &Path) -> bool {
    File::open(folder).is_ok_and(|lock| lock.try_lock().is_ok() && fs::rename(folder, to).is_ok())
}

pub(crate) fn is_in_use(item: &Path) -> bool {
    File::open(item).is_ok_and(|lock| lock.try_lock().is_err())
}

/// Removes an item of a shelf, unless someone uses it. It leaves its place in one step, so that no half of it is found.
pub(crate) fn discard(store: &Store, item: &Path) -> bool {
    store.workroom().is_ok_and(|room| claim(item, &room.path().join("discarded")))
}

/// The bytes that a file or a folder takes on the disk; none if it is not there.
pub(super) fn disk_use(path: &Path) -> u64 {
    let Ok(meta) = path.symlink_metadata() else { return 0 };
    let inside = if meta.is_dir() { Root::open(path).and_then(|root| disk_usage(&root)).ok() } else { None };
    meta.blocks().max(1) * 512 + inside.unwrap_or(0)
}
