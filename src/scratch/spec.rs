//! What a layer is to show. Plain data.

use std::path::PathBuf;

use super::base::Base;
use crate::tree::{Change, RelPath};

#[derive(Clone)]
pub(crate) struct LayerSpec<'a> {
    pub base: &'a Base,
    pub change: &'a Change,
    /// Hide the base's ignored files.
    pub clean: bool,
    /// The kept result of the set-up steps.
    pub setup: Option<PathBuf>,
    pub keep_caches: bool,
    /// Paths of the base that are left out of the view. Writes to them are dropped.
    pub hidden: Vec<RelPath>,
}

impl<'a> LayerSpec<'a> {
    /// The base with the change on top, and nothing else.
    pub fn plain(base: &'a Base, change: &'a Change) -> Self {
        Self { base, change, clean: false, setup: None, keep_caches: false, hidden: Vec::new() }
    }
}
