//! One pack for all the changes that a scratch has held, which only ever grows. Bytes that it has are not added again.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::io::Write;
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

/// Beside the pack, with a line for each large blob in it. Earlier changes are not read, and this tells of theirs.
const CONTENTS: &str = "contents-1";
const LARGE: u64 = 16 << 10;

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
        let contents = self.folder.join(format!("{name}.{CONTENTS}"));
        let listed = std::fs::read_to_string(&contents).unwrap_or_default();
        let mut listed: HashMap<_, _> = listed
            .lines()
            .filter_map(|line| serde_json::from_str::<Blob>(line).ok())
            .map(|blob| (blob.sha256, blob))
            .collect();
        let is_news = |blob: &&Blob| blob.size >= LARGE && !listed.contains_key(&blob.sha256);
        let news: String = self
            .known
            .values()
            .filter(is_news)
            .filter_map(|blob| Some(format!("\n{}", serde_json::to_string(blob).ok()?)))
            .collect();
        if !news.is_empty() {
            // What is lost of it is only stored once more.
            let _ = File::options()
                .append(true)
                .create(true)
                .open(&contents)
                .and_then(|mut file| file.write_all(news.as_bytes()));
        }
        let mut place = |blob: Blob| -> io::Result<Blob> {
            if let Some(earlier) = listed.remove(&blob.sha256).filter(|earlier| {
                !self.known.contains_key(&blob.sha256) && pack.stream(earlier, |_| Ok(())).is_ok()
            }) {
                self.known.insert(blob.sha256, earlier);
            }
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
