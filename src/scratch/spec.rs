//! What a layer is to show. Plain data.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use super::base::Base;
use super::outputs::Dates;
use crate::tree::{Change, RelPath};

#[derive(Clone)]
pub(crate) struct LayerSpec<'a> {
    pub base: &'a Base,
    pub change: &'a Change,
    /// Hide the base's ignored files.
    pub clean: bool,
    /// What lies between the base and the change, topmost first.
    pub lowers: Vec<Lower>,
    pub keep_caches: bool,
    /// Paths of the base that are left out of the view. Writes to them are dropped.
    pub hidden: Vec<RelPath>,
    /// Paths of the base that are left out too, but that a lower or a command may put something in place of.
    pub unseen: Vec<RelPath>,
    /// Paths of the base that show another time than their own.
    pub dates: Dates,
    /// In a copy, the ignored files that are dated this or later are made to look old.
    pub trusted_until: Option<Duration>,
}

/// Ignored files from an earlier layer: a set-up result, or kept outputs.
#[derive(Clone)]
pub(crate) struct Lower {
    /// It has the shape of a view's folder.
    pub folder: PathBuf,
    /// The outermost ignored paths in it.
    pub tops: Vec<RelPath>,
    /// Those that hold only their differences from what lies below. The others take its place.
    pub partial: BTreeSet<RelPath>,
}

impl Lower {
    pub fn whole(&self) -> impl Iterator<Item = &RelPath> {
        self.tops.iter().filter(|top| !self.partial.contains(*top))
    }
}

impl<'a> LayerSpec<'a> {
    /// The base with the change on top, and nothing else.
    pub fn plain(base: &'a Base, change: &'a Change) -> Self {
        Self {
            base,
            change,
            clean: false,
            lowers: Vec::new(),
            keep_caches: false,
            hidden: Vec::new(),
            unseen: Vec::new(),
            dates: Dates::new(),
            trusted_until: None,
        }
    }

    /// The outermost paths that the lowers hold.
    pub fn provided(&self) -> impl Iterator<Item = &RelPath> {
        self.lowers.iter().flat_map(|lower| &lower.tops)
    }
}
