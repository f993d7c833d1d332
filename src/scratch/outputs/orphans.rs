//! Outputs that outlive their source. Make takes a file that it has no rule for as current, whatever its date, so an
//! object whose source is deleted has to be out of sight. Only its name tells of it. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::path::Path;

use rustix::fs::Stat;

use super::dates::modified;
use super::redate::has_link;
use crate::tree::{Change, RelPath, Root, is_folder, walk};

/// Only a compiler writes these, so no hand-made or fetched file is taken for one.
const COMPILED: [&str; 5] = ["o", "obj", "lo", "class", "pyc"];

/// A name with a leading dot is a setting, such as `.env` beside `.env.example`.
fn stem(path: &RelPath) -> Option<&OsStr> {
    path.as_path().file_stem().filter(|_| !path.name().starts_with(b"."))
}

/// The files in `tops` that are named after a file that `change` deletes or links elsewhere: for `src/f.c`, any `f.o`
/// or `f.c.o`, and a later `src/f` or `src/f.d`.
pub(super) fn orphans(root: &Root, change: &Change, tops: &[RelPath]) -> io::Result<BTreeSet<RelPath>> {
    let (mut names, mut neighbours, mut found) = (BTreeSet::new(), BTreeMap::new(), BTreeSet::new());
    for (path, _) in change.files().iter().filter(|(_, delta)| delta.new.is_none() || has_link(delta)) {
        if let Some((stem, stat)) = stem(path).zip(root.stat(path)?) {
            names.extend([stem].into_iter().chain(path.as_path().file_name()));
            neighbours.insert((path.parent(), stem.to_owned()), modified(&stat));
        }
    }
    let is_compiled =
        |path: &Path| path.extension().is_some_and(|end| COMPILED.iter().any(|known| end == *known));
    let mut visit = |path: &RelPath, stat: &Stat| {
        let is_orphan = stem(path).filter(|stem| names.contains(stem)).is_some_and(|stem| {
            let source = neighbours.get(&(path.parent(), stem.to_owned()));
            is_compiled(path.as_path()) || source.is_some_and(|date| *date <= modified(stat))
        });
        found.extend((is_orphan && !is_folder(stat) && !change.has(path)).then(|| path.clone()));
        Ok(true)
    };
    for top in tops.iter().filter(|_| !names.is_empty()) {
        root.stat(top)?.map(|stat| visit(top, &stat)).transpose()?;
        walk(root, top, &mut visit)?;
    }
    Ok(found)
}
