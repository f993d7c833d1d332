//! The project's ignored paths as a scratch gets them: small files are copied with their times, and each folder gets
//! an overlay of its own over the host's.

use std::collections::BTreeSet;
use std::io;

use rustix::fs::Stat;

use super::bases::Bases;
use crate::scratch::copying::{copy_if_there, link_or_copy};
use crate::support::control::Control;
use crate::support::digest::Hasher;
use crate::support::error::{Context, Result};
use crate::support::text;
use crate::tree::{Manifest, Mode, RelPath, Root, Stamp, is_folder};

const LARGEST_FILE: i64 = 256 << 20;
/// Each is a mount, made at every entry.
const MOST_FOLDERS: usize = 500;
/// There are many of these, and they are quickly made again.
const LEFT_OUT: [&[u8]; 2] = [b"__pycache__", b".pytest_cache"];

#[derive(Default)]
pub(super) struct IgnoredPaths {
    pub folders: BTreeSet<RelPath>,
    files: Vec<(RelPath, Stat)>,
}

impl IgnoredPaths {
    pub fn find(project: &Root, manifest: &Manifest, control: &Control) -> Result<Self> {
        // A submodule's `.git` is no source either, and git needs it.
        let nested = manifest.folders().filter(|folder| !folder.is_root()).map(|folder| folder.join(".git"));
        let (mut found, mut too_much) = (Self::default(), Vec::new());
        for path in manifest.ignored().cloned().chain(nested).filter(|path| !LEFT_OUT.contains(&path.name()))
        {
            match project.stat(&path).context(format_args!("read {path}"))? {
                Some(stat) if is_folder(&stat) && found.folders.len() < MOST_FOLDERS => {
                    _ = found.folders.insert(path)
                }
                Some(stat) if is_folder(&stat) || stat.st_size > LARGEST_FILE => too_much.push(path),
                Some(stat) if Mode::from_stat(stat.st_mode).is_some() => found.files.push((path, stat)),
                _ => {}
            }
        }
        if !too_much.is_empty() {
            let limits = "a scratch shows up to 500 ignored folders, and ignored files of up to 256 MiB";
            control.warn(format!("{limits}; it lacks {}", text::some(too_much)));
        }
        Ok(found)
    }

    /// The name of the layer that holds the files, if there are any. What has not changed comes from `earlier`.
    pub fn layer(&self, bases: &Bases, project: &Root, earlier: Option<&Root>) -> Result<Option<String>> {
        if self.files.is_empty() {
            return Ok(None);
        }
        let mut key = Hasher::default();
        self.files
            .iter()
            .for_each(|(path, stat)| _ = key.field(path.bytes()).value(&Stamp::of(stat).numbers()));
        let name = format!("loose-{}", key.finish().short());
        let version = |stat: &Stat| (stat.st_mode, stat.st_size, stat.st_mtime, stat.st_mtime_nsec);
        bases.make(&name, |_, files| {
            for (path, stat) in &self.files {
                std::fs::create_dir_all(files.path().join(path.parent().as_path()))?;
                let has_it = |layer: &&Root| matches!(layer.stat(path), Ok(Some(copy)) if version(&copy) == version(stat));
                match earlier.filter(has_it) {
                    Some(earlier) => link_or_copy(earlier, files, path)?,
                    None => copy_if_there(project, files, path)?,
                }
            }
            Ok::<_, io::Error>(())
        })?;
        Ok(Some(name))
    }
}
