//! What both back ends find in a layer after a command. Plain data.

use std::collections::BTreeMap;

use crate::tree::{Globs, RelPath};

/// What a command left in a layer, before any bytes are compared.
#[derive(Default)]
pub(super) struct Written {
    /// Source paths that may differ from the base, each with whether the layer's own folder has them.
    pub touched: BTreeMap<RelPath, bool>,
    /// The outermost ignored paths that were written.
    pub ignored: Vec<RelPath>,
    /// What can never land: `.git`, devices, FIFOs and sockets.
    pub excluded: Vec<RelPath>,
}

/// Paths that count as source even where an ignore rule matches them.
pub(super) struct Pinned<'a> {
    pub change: &'a crate::tree::Change,
    pub globs: &'a Globs,
}

impl Pinned<'_> {
    pub fn has(&self, path: &RelPath) -> bool {
        self.change.has(path) || self.globs.names(path)
    }

    pub fn has_below(&self, folder: &RelPath) -> bool {
        crate::tree::beneath(self.change.files(), folder).next().is_some() || self.globs.names_below(folder)
    }
}
