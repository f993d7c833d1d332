//! What a layer is to show, and how the fence is to mount that. It only reads.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use super::base::Base;
use super::outputs::Dates;
use crate::fence::{Backend, OutputMount, View};
use crate::tree::{Change, RelPath, Root};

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

    /// The view whose own files are in `folder`.
    pub(super) fn view(&self, folder: PathBuf, backend: Backend) -> View {
        let mut view = View::new(folder, backend, self.base.project().path());
        view.keep_caches = self.keep_caches;
        view.caches = self.lowers.iter().map(|lower| lower.folder.clone()).collect();
        let between = || self.lowers.iter().map(|lower| lower.folder.join(View::FILES));
        if let Some(floor) = &self.base.floor {
            view.lower.clone_from(&floor.layers);
            view.objects =
                floor.objects.clone().filter(|_| !self.hidden.contains(&RelPath::ROOT.join(".git")));
            let is_replaced = |at: &RelPath| self.lowers.iter().flat_map(Lower::whole).any(|top| top == at);
            for at in floor.folders.iter().filter(|at| backend == Backend::Overlay && !is_replaced(at)) {
                // A check made the lowers, so a link among them may lead anywhere.
                let has_it = |files: &PathBuf| {
                    Root::open(files).is_ok_and(|files| files.has_folder(at).unwrap_or(false))
                };
                let lower = between().chain([self.base.project().path().into()]).filter(has_it);
                let lower = Vec::from_iter(lower.map(|files| files.join(at.as_path())));
                let upper = view.folder.join(format!("mount-{}", view.mounts.len()));
                view.mounts.extend((!lower.is_empty()).then(|| OutputMount { at: at.clone(), lower, upper }));
            }
        }
        view.lower.splice(..0, between());
        view
    }

    /// The outermost paths that the lowers hold.
    pub fn provided(&self) -> impl Iterator<Item = &RelPath> {
        self.lowers.iter().flat_map(|lower| &lower.tops)
    }
}
