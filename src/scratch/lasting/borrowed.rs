//! The outputs of landed greens as a scratch gets them, so that its first build does only its own work. They are two
//! shared layers: hard links to the outputs, and copies of the source files that need another date beside them.
//!
//! A scratch takes the newest that fit until it has built something itself. From then on it keeps those that it has.

use std::path::PathBuf;
use std::{fs, io};

use super::bases::Bases;
use super::files::ViewFiles;
use super::workspace::{Borrowed, Workspace, layer};
use crate::fence::Backend;
use crate::project::Project;
use crate::scratch::copying::copy_if_there;
use crate::scratch::outputs::{Dates, KeptOutputs, modified, set_date};
use crate::scratch::overlay::Folders;
use crate::scratch::{Base, Runner};
use crate::support::digest::Hasher;
use crate::tree::{Change, RelPath, Root};

/// In the layer of dated files. It also has the dates of those that the snapshot lacks or has in another form.
const DATES: &str = "dates-1";

impl Workspace {
    /// Follows the choice of today's snapshot. A failure costs only a longer build.
    pub(super) fn borrow(&mut self, runner: &Runner, today: &Base, bases: &Bases) {
        self.has_followed = true;
        if self.files_of(Backend::Copy).exists() {
            self.state.borrowed = None;
        } else if self.state.built.is_none() {
            let kept = KeptOutputs::for_scratch(runner, today).ok().flatten();
            self.state.borrowed = kept.and_then(|kept| self.layers_of(&kept, &runner.project, bases));
        } else if let Some(borrowed) = &mut self.state.borrowed {
            borrowed.dated.take_if(|name| !name.ends_with(&self.state.snapshot));
        }
    }

    fn layers_of(&self, kept: &KeptOutputs, project: &Project, bases: &Bases) -> Option<Borrowed> {
        let (outputs, snapshot) = (kept.name(), &self.state.snapshot);
        bases.make(&outputs, |_, files| kept.link_into(files)).ok()?;
        let dated = (!kept.dates.is_empty())
            .then(|| format!("dated-{}-{snapshot}", Hasher::default().value(&kept.dates).finish().short()));
        if let Some(name) = &dated {
            let fill = |folder: &std::path::Path, files: &Root| {
                let snapshot = Root::open(&layer(project, snapshot))?;
                let mut folders = Folders::new(files, &snapshot)?;
                copy_dated(&snapshot, files, &mut folders, &kept.dates)?;
                folders.finish()?;
                fs::write(folder.join(DATES), postcard::to_stdvec(&kept.dates).map_err(io::Error::other)?)
            };
            bases.make(name, fill).ok()?;
        }
        Some(Borrowed { outputs, dated, partial: kept.partial_marks() })
    }

    /// Before a mount: gives the view's own copies of the project's files their dates too.
    pub(super) fn settle_borrowed(
        &mut self,
        project: &Project,
        files: &ViewFiles,
        work: &Change,
    ) -> io::Result<()> {
        if self.state.built.is_some() || self.state.borrowed.is_none() {
            return Ok(());
        }
        // A scratch that stays has not looked whether the host has built since.
        if !self.has_followed {
            self.state
                .borrowed
                .take_if(|borrowed| !KeptOutputs::still_lie_on(&project.root, &borrowed.partial));
        }
        let Some(name) = self.state.borrowed.as_ref().and_then(|borrowed| borrowed.dated.as_ref()) else {
            return Ok(());
        };
        let stored = fs::read(layer(project, name).with_file_name(DATES)).ok();
        let Some(dates) = stored.and_then(|stored| postcard::from_bytes::<Dates>(&stored).ok()) else {
            // Without their dates the outputs cannot be trusted, and a build makes them again.
            self.state.borrowed = None;
            return Ok(());
        };
        for (path, date) in dates {
            if !work.has(&path) && files.own.stat(&path)?.is_some_and(|stat| modified(&stat) != date) {
                set_date(&files.own, &path, date)?;
            }
        }
        Ok(())
    }

    /// The shared layers of source and loose outputs, topmost first.
    pub(super) fn source_layers(&self, clean: bool) -> impl Iterator<Item = &String> {
        let borrowed = self.state.borrowed.as_ref().filter(|_| !clean);
        let outputs = borrowed.map(|borrowed| &borrowed.outputs).into_iter();
        let ignored = outputs.chain(self.state.loose.iter().filter(move |_| !clean));
        borrowed
            .and_then(|borrowed| borrowed.dated.as_ref())
            .into_iter()
            .chain([&self.state.snapshot])
            .chain(ignored)
    }

    /// What lies below the scratch's own part of the ignored folder `at`, topmost first. `hosts` is the host's part.
    pub(super) fn layers_below(&self, runner: &Runner, at: &RelPath, hosts: PathBuf) -> Vec<PathBuf> {
        let Some(borrowed) = self.state.borrowed.as_ref().filter(|_| !runner.options.clean) else {
            return vec![hosts];
        };
        let outputs = layer(&runner.project, &borrowed.outputs);
        // A check made these, so a link among them may lead anywhere.
        if !Root::open(&outputs).is_ok_and(|files| files.has_folder(at).unwrap_or(false)) {
            return vec![hosts];
        }
        [outputs.join(at.as_path())]
            .into_iter()
            .chain(borrowed.partial.contains_key(at).then_some(hosts))
            .collect()
    }
}

pub(super) fn copy_dated(
    snapshot: &Root,
    files: &Root,
    folders: &mut Folders<'_>,
    dates: &Dates,
) -> io::Result<()> {
    for (path, &date) in dates {
        if snapshot.mode(path)?.is_some() {
            folders.reach(path)?;
            copy_if_there(snapshot, files, path)?;
            set_date(files, path, date)?;
        }
    }
    Ok(())
}
