//! The copy back end, for where an overlay cannot serve: a whole copy with the base's times, so that builds
//! stay warm, and a manifest of it to find what a command changed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use rustix::fs::{self, Stat};

use super::copying::{copy_folder, copy_tree, times};
use super::outputs::{age, set_date};
use super::overlay::is_opaque;
use super::spec::Lower;
use super::written::{Pinned, Written};
use super::{Base, LayerSpec};
use crate::fence::View;
use crate::tree::{Change, Manifest, Mode, RelPath, Root, is_folder, walk};

pub(super) struct Copy {
    manifest: Manifest,
    /// The newest change time of any file when the copy was ready.
    ready: (i64, i64),
}

fn changed_at(stat: &Stat) -> (i64, i64) {
    (stat.st_ctime, stat.st_ctime_nsec as i64)
}

/// Does to a copy what an overlay would make of this lower. Gives the folders that it has made.
fn lay_lower(lower: &Lower, files: &Root, left_out: &BTreeSet<RelPath>) -> io::Result<Vec<(RelPath, Stat)>> {
    let own = Root::open(&lower.folder.join(View::FILES))?;
    lower.whole().try_for_each(|top| files.remove_all(top))?;
    for top in &lower.partial {
        walk(&own, top, |path, stat| {
            let covers = is_folder(stat) && own.folder(path).is_ok_and(|folder| is_opaque(&folder));
            covers.then(|| files.remove_all(path)).transpose().map(|_| !covers)
        })?;
    }
    copy_tree(&own, files, left_out)
}

impl Copy {
    /// `change` leads from the files that the base lies on to what the copy shows.
    pub fn build(
        files: &Root,
        spec: &LayerSpec<'_>,
        change: &Change,
        absent: &[RelPath],
    ) -> io::Result<Self> {
        let base = spec.base.root();
        let mut left_out: BTreeSet<_> = change.emptied(base)?;
        left_out
            .extend(change.paths().chain(absent).chain(spec.lowers.iter().flat_map(Lower::whole)).cloned());
        let mut folders = BTreeMap::new();
        match &spec.base.floor {
            None => folders.extend(copy_tree(base, files, &left_out)?),
            Some(floor) => {
                for layer in floor.layers.iter().rev() {
                    folders.extend(copy_tree(&Root::open(layer)?, files, &left_out)?);
                }
                for top in floor.folders.iter().filter(|top| files.has_folder(top).unwrap_or(false)) {
                    folders.extend(copy_folder(spec.base.project(), files, top, &left_out)?);
                }
            }
        }
        let taken: BTreeSet<_> = change.paths().chain(absent).cloned().collect();
        for lower in spec.lowers.iter().rev() {
            folders.extend(lay_lower(lower, files, &taken)?.into_iter().filter(|(path, _)| !path.is_root()));
        }
        for (path, blob) in change.files().iter().filter_map(|(path, delta)| Some((path, delta.new?))) {
            for folder in path.folders() {
                if !files.has_folder(&folder)? {
                    files.make_folder(&folder, 0o777)?;
                }
            }
            files.remove_all(path)?;
            change.write(&blob, files, path)?;
        }
        // Last, since a mode may forbid writing and each new file moves its folder's time.
        for (path, stat) in folders.iter().rev().filter(|(path, _)| files.has_folder(path).unwrap_or(false)) {
            let folder = files.folder(path)?;
            if crate::tree::beneath(change.files(), path).next().is_none() {
                fs::futimens(&folder, &times(stat))?;
            }
            fs::fchmod(&folder, fs::Mode::from_raw_mode(stat.st_mode & 0o1777))?;
        }
        for (path, date) in
            spec.dates.iter().filter(|(path, _)| files.stat(path).is_ok_and(|stat| stat.is_some()))
        {
            set_date(files, path, *date)?;
        }
        let ready = files.stat(&RelPath::ROOT)?.as_ref().map_or((0, 0), changed_at);
        let manifest = Manifest::take(files, &spec.base.rules)?;
        if let Some(moment) = spec.trusted_until {
            manifest.ignored().try_for_each(|top| age(files, top, moment, change))?;
        }
        Ok(Self { manifest, ready })
    }

    pub fn written(&self, files: &Root, base: &Base, pinned: &Pinned<'_>) -> io::Result<Written> {
        // The manifest would take a folder that a command closed for an empty one.
        files.force_folder(&RelPath::ROOT)?;
        let mut newer = Vec::new();
        walk(files, &RelPath::ROOT, |path, stat| {
            if is_folder(stat) && stat.st_mode & 0o500 != 0o500 {
                files.force_folder(path)?;
            }
            let special = !is_folder(stat) && Mode::from_stat(stat.st_mode).is_none();
            if special || !is_folder(stat) && changed_at(stat) > self.ready {
                newer.push((path.clone(), special));
            }
            Ok(true)
        })?;
        let later = self.manifest.again(files, &base.rules)?;
        let mut written = Written::default();
        let named =
            pinned.globs.patterns().iter().filter_map(RelPath::new).filter(|path| !base.rules.excludes(path));
        for path in self
            .manifest
            .changes(&later, files)
            .into_iter()
            .chain(pinned.change.paths().cloned())
            .chain(named)
        {
            let present = files.mode(&path)?.is_some();
            written.touched.insert(path, present);
        }
        let (before, after): (BTreeSet<_>, BTreeSet<_>) =
            (self.manifest.ignored().collect(), later.ignored().collect());
        let mut ignored: BTreeSet<_> = after.difference(&before).map(|&path| path.clone()).collect();
        let mut excluded = BTreeSet::new();
        for (path, special) in newer.into_iter().filter(|(path, _)| !pinned.has(path)) {
            let top =
                path.folders().chain([path.clone()]).find(|top| after.contains(top) || top.name() == b".git");
            match top {
                Some(top) if after.contains(&top) => ignored.insert(top),
                Some(top) => excluded.insert(top),
                None => special && excluded.insert(path),
            };
        }
        written.ignored = ignored.into_iter().filter(|path| !pinned.has(path)).collect();
        written.excluded = excluded.into_iter().collect();
        Ok(written)
    }
}
