//! Reads a folder as it would be with changes applied. It writes nothing but a pack.

use std::io;

use super::builder::ChangeBuilder;
use super::change::{Change, Delta};
use super::content::{Content, Entry, Mode};
use super::pack::Blob;
use super::path::{RelPath, beneath};
use super::root::{Root, is_folder};
use super::walk::walk;

/// The files of a folder with changes on top.
#[derive(Clone)]
pub(crate) struct Tree<'a> {
    root: &'a Root,
    /// Each starts from those before it.
    changes: Vec<Change>,
}

impl<'a> Tree<'a> {
    pub fn of(root: &'a Root) -> Self {
        Self { root, changes: Vec::new() }
    }

    pub fn with(mut self, change: &Change) -> Self {
        self.changes.push(change.clone());
        self
    }

    pub(super) fn lies_on(&self, root: &Root) -> bool {
        std::ptr::eq(self.root, root)
    }

    /// Passes on the bytes of a file or a link, in pieces.
    pub(super) fn stream(&self, path: &RelPath, mut each: impl FnMut(&[u8])) -> io::Result<()> {
        if let Some((change, delta)) = self.over(path) {
            let pass_on = |bytes: &[u8]| {
                each(bytes);
                Ok(())
            };
            return change.stream(&delta.new.ok_or(io::ErrorKind::NotFound)?, pass_on);
        } else if self.root.mode(path)? == Some(Mode::Link) {
            return self.root.link_target(path).map(|target| each(&target));
        }
        let mut file = io::BufReader::new(self.root.file(path)?.0);
        while let chunk @ [_, ..] = io::BufRead::fill_buf(&mut file)? {
            each(chunk);
            let size = chunk.len();
            io::BufRead::consume(&mut file, size);
        }
        Ok(())
    }

    /// The last change that touches `path`.
    fn over(&self, path: &RelPath) -> Option<(&Change, &Delta)> {
        self.changes.iter().rev().find_map(|change| Some((change, change.files().get(path)?)))
    }

    pub fn mode(&self, path: &RelPath) -> io::Result<Option<Mode>> {
        self.over(path).map_or_else(|| self.root.mode(path), |(_, delta)| Ok(delta.new.map(|blob| blob.mode)))
    }

    /// `None` for what is no file or link.
    pub fn size(&self, path: &RelPath) -> io::Result<Option<u64>> {
        let of_root = || {
            let stat = self.root.stat(path)?.filter(|stat| Mode::from_stat(stat.st_mode).is_some());
            Ok(stat.map(|stat| stat.st_size as u64))
        };
        self.over(path).map_or_else(of_root, |(_, delta)| Ok(delta.new.map(|blob| blob.size)))
    }

    pub fn entry(&self, path: &RelPath) -> io::Result<Option<Entry>> {
        self.over(path).map_or_else(|| self.root.entry(path), |(_, delta)| Ok(delta.after()))
    }

    pub fn read(&self, path: &RelPath) -> io::Result<Option<Content>> {
        self.over(path).map_or_else(|| self.root.read(path), |(change, delta)| change.read_side(delta.new))
    }

    /// Copies what `path` holds into the pack of a new change.
    pub fn blob(&self, builder: &ChangeBuilder, path: &RelPath) -> io::Result<Option<Blob>> {
        self.over(path)
            .map_or_else(|| builder.path(self.root, path), |(change, delta)| builder.blob(change, delta.new))
    }

    /// Whether anything but a folder has this name.
    pub fn has_file(&self, path: &RelPath) -> io::Result<bool> {
        let in_root = || Ok(self.root.stat(path)?.is_some_and(|stat| !is_folder(&stat)));
        self.over(path).map_or_else(in_root, |(_, delta)| Ok(delta.new.is_some()))
    }

    /// Whether the folder holds, at any depth, a file that `counts`.
    pub fn holds(&self, folder: &RelPath, counts: impl Fn(&RelPath) -> io::Result<bool>) -> io::Result<bool> {
        let mut found = false;
        for (path, _) in self.changes.iter().flat_map(|change| beneath(change.files(), folder)) {
            found = found || self.has_file(path)? && counts(path)?;
        }
        walk(self.root, folder, |inner, stat| {
            found = found || !is_folder(stat) && self.over(inner).is_none() && counts(inner)?;
            Ok(!found)
        })?;
        Ok(found)
    }

    pub fn is_free(&self, path: &RelPath) -> io::Result<bool> {
        Ok(!self.has_file(path)? && !self.root.has_folder(path)? && !self.holds(path, |_| Ok(true))?)
    }
}
