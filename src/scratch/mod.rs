//! Scratches: a layer that shows the project with a change on top, the seal that turns what was written there
//! back into a `Change`, and the scratches that are kept. It reads the project and writes only the store.

mod copy;
mod kept;
mod layer;
mod overlay;
mod setup;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

pub(crate) use kept::{Kept, KeptLock, Scratches};
pub(crate) use layer::{Layer, LayerSpec, Sealed, Tampering};

use crate::support::error::{Context, Result};
use crate::tree::{Globs, Ignores, Manifest, RelPath, Root, Rules};

/// The project's source as it was at one moment.
pub(crate) struct Base {
    pub rules: Rules,
    /// `run` goes without one, so that its cost does not grow with the project.
    manifest: Option<Manifest>,
}

impl Base {
    pub fn unwalked(root: Arc<Root>, ignores: Ignores) -> Self {
        Self { rules: Rules::new(root, ignores), manifest: None }
    }

    pub fn walk(mut self) -> Result<Self> {
        self.manifest = Some(Manifest::take(self.root(), &self.rules).context("read the project")?);
        Ok(self)
    }

    pub fn root(&self) -> &Root {
        self.rules.root()
    }

    /// The source that has changed since the walk.
    pub fn drift(&self) -> io::Result<BTreeSet<RelPath>> {
        let manifest = self.manifest.as_ref().ok_or_else(|| io::Error::other("it was never walked"))?;
        Ok(manifest.changes(&manifest.again(self.root(), &self.rules)?, self.root()))
    }

    pub fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_ref()
    }
}

/// What a command left in a layer, before any bytes are compared.
#[derive(Default)]
struct Written {
    /// Source paths that may differ from the base, each with whether the layer's own folder has them.
    touched: BTreeMap<RelPath, bool>,
    /// The outermost ignored paths that were written.
    ignored: Vec<RelPath>,
    /// What can never land: `.git`, devices, FIFOs and sockets.
    excluded: Vec<RelPath>,
}

/// Paths that count as source even where an ignore rule matches them.
struct Pinned<'a> {
    change: &'a crate::tree::Change,
    globs: &'a Globs,
}

impl Pinned<'_> {
    fn has(&self, path: &RelPath) -> bool {
        self.change.has(path) || self.globs.names(path)
    }

    fn has_below(&self, folder: &RelPath) -> bool {
        crate::tree::beneath(self.change.files(), folder).next().is_some() || self.globs.names_below(folder)
    }
}
