//! The overlay back end: writes an upper layer from a change, and reads back what a command did to it. Both
//! cost only as much as the change.

use std::collections::BTreeMap;
use std::io;
use std::io::ErrorKind::{NotFound, PermissionDenied, UnexpectedEof};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::fs::{self, AtFlags, FileType, Stat};

use super::LayerSpec;
use super::copying::copy_file;
use super::outputs::set_date;
use super::written::{Pinned, Written};
use crate::fence::{OutputMount, View};
use crate::support::error::{Context, Result};
use crate::support::parallel;
use crate::tree::{
    Change, Class, IgnoreStack, Mode, RelPath, Root, Rules, beneath, is_folder, kind, list, remove_all,
};

const OPAQUE: &str = "user.overlay.opaque";

/// An overlay takes a folder's mode from its topmost layer, so each one that is made copies the base's.
pub(super) struct Folders<'a> {
    upper: &'a Root,
    base: &'a Root,
    made: BTreeMap<RelPath, Option<u32>>,
}

impl<'a> Folders<'a> {
    pub fn new(upper: &'a Root, base: &'a Root) -> io::Result<Self> {
        let mode = base.stat(&RelPath::ROOT)?.map(|stat| stat.st_mode & 0o1777);
        Ok(Self { upper, base, made: [(RelPath::ROOT, mode)].into() })
    }

    /// Makes the folders above `path`.
    pub fn reach(&mut self, path: &RelPath) -> io::Result<()> {
        if self.made.contains_key(&path.parent()) {
            return Ok(());
        }
        for folder in path.folders() {
            if !self.made.contains_key(&folder) {
                self.upper.make_folder(&folder, 0o777)?;
                let mode = self.base.stat(&folder)?.filter(is_folder).map(|stat| stat.st_mode & 0o1777);
                self.made.insert(folder, mode);
            }
        }
        Ok(())
    }

    /// Sets the modes, last, since one may forbid writing.
    pub fn finish(self) -> io::Result<()> {
        let mut modes = self.made.iter().rev().filter_map(|(folder, mode)| Some((folder, (*mode)?)));
        Ok(modes.try_for_each(|(folder, mode)| self.upper.chmod(folder, mode))?)
    }
}

/// `change` leads from the files that the base lies on to what the layer shows.
pub(super) fn build(
    upper: &Root,
    spec: &LayerSpec<'_>,
    change: &Change,
    absent: &[RelPath],
) -> io::Result<()> {
    let base = spec.base.root();
    let mut folders = Folders::new(upper, base)?;
    let files: Vec<_> = change.files().iter().filter_map(|(path, delta)| Some((path, delta.new?))).collect();
    files.iter().try_for_each(|(path, _)| folders.reach(path))?;
    parallel::map(&files, |(path, blob)| change.write(blob, upper, path).map(drop))?;
    let dated_folders = copy_dated(upper, spec, change, &mut folders)?;
    for folder in spec.base.floor.iter().flat_map(|floor| &floor.folders) {
        if !folder.folders().any(|above| change.has(&above) || absent.contains(&above)) {
            folders.reach(folder)?;
        }
    }

    let deleted =
        change.files().iter().filter(|(_, delta)| delta.new.is_none()).map(|(path, _)| path.clone());
    let mut gone = change.emptied(base)?;
    gone.extend(deleted.chain(absent.iter().cloned()));
    let replaced = |path: &RelPath| change.files().get(path).is_some_and(|delta| delta.new.is_some());
    for path in &gone {
        if beneath(change.files(), path).any(|(_, delta)| delta.new.is_some()) {
            // The change puts files there, so what the base has can only be covered.
            make_opaque(upper, path)?;
        } else if !replaced(path) && !path.folders().any(|folder| gone.contains(&folder) || replaced(&folder))
        {
            folders.reach(path)?;
            white_out(upper, path)?;
        }
    }
    dated_folders.into_iter().try_for_each(|(path, date)| set_date(upper, path, date))?;
    folders.finish()
}

/// An overlay cannot show another date without a copy. Gives the folders, whose dates are still to be set.
fn copy_dated<'s>(
    upper: &Root,
    spec: &'s LayerSpec<'_>,
    change: &Change,
    folders: &mut Folders<'_>,
) -> io::Result<Vec<(&'s RelPath, Duration)>> {
    let (mut files, mut dated_folders) = (Vec::new(), Vec::new());
    for (path, &date) in &spec.dates {
        // A snapshot holds only the source.
        let base =
            if spec.base.root().stat(path)?.is_some() { spec.base.root() } else { spec.base.project() };
        match base.stat(path)? {
            _ if change.has(path) => set_date(upper, path, date).unwrap_or_default(),
            Some(stat) if is_folder(&stat) => {
                folders.reach(&path.join("any"))?;
                dated_folders.push((path, date));
            }
            Some(stat) => {
                folders.reach(path)?;
                files.push((base, path, stat, date));
            }
            None => {}
        }
    }
    parallel::map(&files, |(base, path, stat, date)| {
        match copy_file(base, upper, path, stat).and_then(|()| set_date(upper, path, *date)) {
            // It went, which the look at the tree afterwards will see, or no build can read it.
            Err(error) if matches!(error.kind(), NotFound | UnexpectedEof | PermissionDenied) => Ok(()),
            other => other,
        }
    })?;
    Ok(dated_folders)
}

/// A throwaway layer keeps all that is written in one folder, and a mount needs an upper layer outside that. So each
/// mount's part is moved out for as long as `run` takes. What a command has removed or replaced is not mounted again.
pub(super) fn with_mounts_apart<T>(view: &View, run: impl FnOnce() -> Result<T>) -> Result<T> {
    if view.lasting.is_some() || view.mounts.is_empty() {
        return run();
    }
    let files = Root::open(&view.files).context("open the scratch")?;
    for OutputMount { at, upper, .. } in &view.mounts {
        let set_apart = || -> io::Result<()> {
            let is_merged = |folder: &RelPath| files.folder(folder).is_ok_and(|folder| !is_opaque(&folder));
            match files.stat(at)? {
                _ if !at.folders().all(|above| is_merged(&above)) => Ok(()),
                None => std::fs::create_dir(upper),
                Some(_) if is_merged(at) => {
                    Ok(fs::renameat(files.at(&at.parent())?, at.name(), fs::CWD, upper)?)
                }
                Some(_) => Ok(()),
            }
        };
        set_apart().context(format_args!("show {at}"))?;
    }
    let result = run();
    for OutputMount { at, upper, .. } in
        view.mounts.iter().filter(|mount| std::fs::remove_dir(&mount.upper).is_err())
    {
        let _ = files.at(&at.parent()).and_then(|parent| {
            fs::renameat_with(fs::CWD, upper, parent, at.name(), fs::RenameFlags::NOREPLACE)
        });
        remove_all(upper);
    }
    result
}

pub(super) fn white_out(upper: &Root, path: &RelPath) -> io::Result<()> {
    Ok(fs::mknodat(upper.at(&path.parent())?, path.name(), FileType::CharacterDevice, fs::Mode::empty(), 0)?)
}

/// Makes a folder hide what the lower layers have in it.
pub(super) fn make_opaque(upper: &Root, folder: &RelPath) -> io::Result<()> {
    Ok(fs::fsetxattr(upper.folder(folder)?, OPAQUE, b"y", fs::XattrFlags::empty())?)
}

pub(super) fn is_opaque(folder: &OwnedFd) -> bool {
    let mut mark = [0];
    fs::fgetxattr(folder, OPAQUE, &mut mark).is_ok() && mark == *b"y"
}

pub(super) fn is_whiteout(stat: &Stat) -> bool {
    kind(stat) == FileType::CharacterDevice && stat.st_rdev == 0
}

struct Reader<'a> {
    lower: &'a Root,
    rules: &'a Rules,
    pinned: &'a Pinned<'a>,
    written: Written,
}

pub(super) fn written(upper: &Root, lower: &Root, rules: &Rules, pinned: &Pinned<'_>) -> io::Result<Written> {
    let mut reader = Reader { lower, rules, pinned, written: Written::default() };
    // Each folder comes with the rules above it, its class, and whether a folder above covers the base.
    let mut pending = vec![(RelPath::ROOT, None::<IgnoreStack>, Class::Source, false)];
    while let Some((path, outer, class, covered)) = pending.pop() {
        let folder = upper.force_folder(&path).or_else(|_| upper.folder(&path))?;
        let names = list(&folder)?;
        let opaque = is_opaque(&folder);
        if names.is_empty() && !opaque {
            continue;
        }
        let place = rules.enter(outer.as_ref().unwrap_or_else(|| rules.outside()), &path, class, true);
        if opaque && !covered {
            reader.cover_below(&path, place.clone())?;
        }
        let merges = lower.has_folder(&path)?;
        for (name, holds_more) in names {
            let child = path.join(&name);
            let stat = fs::statat(&folder, &name[..], AtFlags::SYMLINK_NOFOLLOW)?;
            if merges {
                reader.cover(&child, &place, holds_more)?;
            }
            match rules.classify(&place, &child, holds_more)? {
                Class::Excluded => reader.written.excluded.push(child),
                _ if is_whiteout(&stat) => {}
                class if holds_more && (class != Class::Ignored || pinned.has_below(&child)) => {
                    pending.push((child, Some(place.clone()), class, covered || opaque));
                }
                Class::Ignored if holds_more || !pinned.has(&child) => reader.written.ignored.push(child),
                _ if Mode::from_stat(stat.st_mode).is_none() => reader.written.excluded.push(child),
                _ => drop(reader.written.touched.insert(child, true)),
            }
        }
    }
    Ok(reader.written)
}

impl Reader<'_> {
    /// Notes the base's source that an entry of the upper layer takes out of view. Two folders merge.
    fn cover(&mut self, path: &RelPath, place: &IgnoreStack, by_folder: bool) -> io::Result<()> {
        match self.lower.stat(path)?.map(|stat| is_folder(&stat)) {
            Some(true) if by_folder => Ok(()),
            Some(folder) => {
                self.visit(path, place, folder)?.map_or(Ok(()), |inner| self.cover_below(path, inner))
            }
            None => Ok(()),
        }
    }

    fn cover_below(&mut self, top: &RelPath, place: IgnoreStack) -> io::Result<()> {
        let mut pending = vec![(top.clone(), place)];
        while let Some((path, place)) = pending.pop() {
            if self.lower.has_folder(&path)? {
                for (name, holds_more) in list(&self.lower.folder(&path)?)? {
                    let child = path.join(name);
                    pending.extend(self.visit(&child, &place, holds_more)?.map(|inner| (child, inner)));
                }
            }
        }
        Ok(())
    }

    /// Notes a covered file if it is source. For a folder that may hold source, gives its rules.
    fn visit(
        &mut self,
        path: &RelPath,
        place: &IgnoreStack,
        folder: bool,
    ) -> io::Result<Option<IgnoreStack>> {
        let class = self.rules.classify(place, path, folder)?;
        let pinned = if folder { self.pinned.has_below(path) } else { self.pinned.has(path) };
        if class == Class::Excluded || class == Class::Ignored && !pinned {
            return Ok(None);
        }
        if !folder {
            self.written.touched.entry(path.clone()).or_insert(false);
        }
        Ok(folder.then(|| self.rules.enter(place, path, class, true)))
    }
}
