//! The source that a layer lies on. It only reads.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use crate::project::Project;
use crate::support::error::{Context, Result};
use crate::tree::{Ignores, Manifest, RelPath, Root, Rules};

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

    /// The project as it stands, not yet walked.
    pub fn of(project: &Project) -> Self {
        Self::unwalked(project.root.clone(), project.ignores.clone())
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
