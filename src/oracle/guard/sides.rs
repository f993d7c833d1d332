//! Reads the project as it is before a change and after it.

use std::collections::BTreeSet;

use super::reach::Reach;
use crate::project::config::Check;
use crate::support::text;
use crate::tree::{Blob, Change, Mode, RelPath, Root, Tree};

/// A larger file is not read.
pub(super) const LARGEST: u64 = 2 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Sides<'a> {
    /// Where commands find the project.
    pub root: &'a Root,
    pub base: &'a Tree<'a>,
    pub change: &'a Change,
}

impl Sides<'_> {
    /// `None` for what is absent, a link, too large or no text.
    pub fn before(&self, path: &RelPath) -> Option<String> {
        self.change.files().get(path).map_or_else(|| self.unchanged(path), |delta| self.sealed(delta.old?))
    }

    pub fn after(&self, path: &RelPath) -> Option<String> {
        self.change.files().get(path).map_or_else(|| self.unchanged(path), |delta| self.sealed(delta.new?))
    }

    fn sealed(&self, blob: Blob) -> Option<String> {
        let is_readable = blob.size <= LARGEST && blob.mode != Mode::Link;
        as_text(&is_readable.then(|| self.change.read(&blob).ok())??.bytes)
    }

    fn unchanged(&self, path: &RelPath) -> Option<String> {
        self.base.size(path).ok()?.filter(|size| *size <= LARGEST)?;
        as_text(&self.base.read(path).ok()?.filter(|content| content.mode != Mode::Link)?.bytes)
    }

    /// What the checks lead to before the change.
    pub fn reach<'c>(&self, checks: impl IntoIterator<Item = &'c Check>) -> Reach {
        Reach::of(checks, self.root.path(), &|path| self.before(path))
    }
}

fn as_text(bytes: &[u8]) -> Option<String> {
    let bytes = text::decode_input(bytes);
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())
}

/// The files of the project that these commands start.
pub(crate) fn scripts_of(checks: &[Check], root: &Root) -> BTreeSet<RelPath> {
    Sides { root, base: &Tree::of(root), change: &Change::default() }.reach(checks).launched
}
