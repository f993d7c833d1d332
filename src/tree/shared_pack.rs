//! One pack for all the changes that a scratch has held, which only ever grows. Bytes that it has are not added again.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;

use super::pack::Pack;
use super::{Blob, Change, Delta, StoredChange};
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::files;

pub(crate) struct SharedPack<'a> {
    folder: &'a Path,
    name: Option<String>,
    known: HashMap<Digest, Blob>,
}

impl<'a> SharedPack<'a> {
    /// `earlier` are changes that are stored in `folder`.
    pub fn open<'c>(folder: &'a Path, earlier: impl IntoIterator<Item = &'c StoredChange>) -> Self {
        let mut shared = Self { folder, name: None, known: HashMap::new() };
        earlier.into_iter().for_each(|stored| shared.learn(stored));
        shared.name =
            shared.name.or_else(|| files::names(folder).into_iter().rfind(|name| name.ends_with(".pack")));
        shared
    }

    fn learn(&mut self, stored: &StoredChange) {
        if stored.pack.is_some() && (self.name.is_none() || self.name == stored.pack) {
            self.name.clone_from(&stored.pack);
            let blobs = stored.files.values().flat_map(|delta| [delta.old, delta.new]).flatten();
            self.known.extend(blobs.map(|blob| (blob.sha256, blob)));
        }
    }

    /// The change's bytes are on disk when this returns.
    pub fn add(&mut self, change: &Change) -> Result<StoredChange> {
        let stored = match self.name.clone().filter(|_| !change.is_empty()) {
            None => change.save(self.folder)?,
            Some(name) => self
                .append(name, change)
                .context(format_args!("save the change in {}", self.folder.display()))?,
        };
        self.learn(&stored);
        Ok(stored)
    }

    fn append(&mut self, name: String, change: &Change) -> io::Result<StoredChange> {
        let file = File::options().read(true).write(true).open(self.folder.join(&name))?;
        // A first pack is a hard link, which another scratch may have too.
        file.lock()?;
        let (pack, from, mut grew) = (Pack::of(file)?, change.pack()?, false);
        let mut place = |blob: Blob| -> io::Result<Blob> {
            let mut placed = match self.known.get(&blob.sha256) {
                Some(known) => *known,
                None if pack.is(from) => blob,
                None => pack.add_blob(from, &blob).inspect(|_| grew = true)?,
            };
            placed.mode = blob.mode;
            self.known.insert(blob.sha256, placed);
            Ok(placed)
        };
        let mut stored = StoredChange { pack: Some(name), files: Default::default() };
        for (path, delta) in change.files() {
            let delta = Delta {
                old: delta.old.map(&mut place).transpose()?,
                new: delta.new.map(&mut place).transpose()?,
            };
            stored.files.insert(path.clone(), delta);
        }
        if grew {
            pack.sync()?;
        }
        Ok(stored)
    }
}
