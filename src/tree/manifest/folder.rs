//! What a manifest knows of one folder. Plain data.

use crate::tree::{Class, Entry, IgnoreStack, RelPath, Stamp};

/// The source files of one folder, sorted by name.
#[derive(Default)]
pub(super) struct Folder {
    pub stamp: Stamp,
    pub place: IgnoreStack,
    /// Whether the listing holds for as long as the folder's own stamp does.
    pub settled: bool,
    /// Each name ends with a NUL.
    pub names: Vec<u8>,
    pub stamps: Vec<Stamp>,
    pub folders: Vec<(RelPath, Class)>,
    pub ignored: Vec<RelPath>,
    pub recent: Vec<(RelPath, Option<Entry>)>,
    pub foreign: Option<RelPath>,
}

impl Folder {
    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.names.split_inclusive(|&byte| byte == 0)
    }

    pub fn files(&self) -> impl Iterator<Item = (&[u8], &Stamp)> {
        self.names().map(|name| &name[..name.len() - 1]).zip(&self.stamps)
    }
}
