//! A private copy of the project's source, and the small change that leads from it to today's.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::bases::{Bases, SNAPSHOT};
use crate::scratch::copying::{copy_files, set_folder_modes};
use crate::scratch::outputs::{Dates, modified};
use crate::support::control::Control;
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::support::{parallel, units};
use crate::tree::{Change, ChangeBuilder, Delta, Manifest, RelPath, Root, is_folder, walk};

const MARKS: &str = "marks-1";
const DIGEST: &str = "digest";
/// Each scratch holds its own copy of the change from the snapshot, so past these a new snapshot is made. In a large
/// project one file in twenty may differ.
const MOST_FILES: usize = 256;
const MOST_BYTES: u64 = 64 << 20;
/// A copy of more files takes long enough to say so.
const MANY_FILES: usize = 5000;

pub(super) struct Snapshot {
    pub name: String,
    folder: PathBuf,
}

/// Each file with the mark of the original's stamp, if that could be trusted.
#[derive(Serialize, Deserialize)]
struct Marks(HashMap<Vec<u8>, Option<u64>>);

/// Names the source by its stamps, unless a file is too new for that.
pub(super) fn settled_digest(manifest: &Manifest) -> Option<Digest> {
    manifest.is_settled().then(|| manifest.digest())
}

impl Snapshot {
    pub fn at(shelf: &std::path::Path, name: &str) -> Self {
        Self { name: name.into(), folder: shelf.join(name) }
    }

    pub fn take(bases: &Bases, project: &Root, manifest: &Manifest, control: &Control) -> Result<Self> {
        let name = format!("{SNAPSHOT}{}", units::unique_name());
        let marks: Vec<_> = manifest.marks().collect();
        if marks.len() > MANY_FILES {
            control
                .observer
                .waiting(&format!("copying {} files, once for all of this project's scratches", marks.len()));
        }
        control.observer.started("the copy");
        let made = bases.make(&name, |layer, files| {
            let mut folders = Vec::new();
            for folder in manifest.folders() {
                if !folder.is_root() {
                    files.make_folder(folder, 0o700)?;
                }
                folders.extend(project.stat(folder)?.map(|stat| (folder.clone(), stat)));
            }
            copy_files(project, files, &Vec::from_iter(marks.iter().map(|(path, _)| path)), &control.cancel)?;
            set_folder_modes(files, &folders)?;
            let marks = Marks(marks.iter().map(|(path, mark)| (path.bytes().to_vec(), *mark)).collect());
            fs::write(layer.join(MARKS), postcard::to_stdvec(&marks).map_err(io::Error::other)?)?;
            fs::write(layer.join(DIGEST), settled_digest(manifest).map(String::from).unwrap_or_default())
        });
        control.observer.finished("the copy");
        control.cancel.check().and(made).map(|()| Self::at(&bases.folder, &name))
    }

    pub fn files(&self) -> io::Result<Root> {
        let path = self.folder.join("files");
        Root::open(&path)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    /// Where their file is damaged, the snapshot's files have none, and are compared by their bytes.
    fn marks(&self) -> io::Result<HashMap<Vec<u8>, Option<u64>>> {
        if let Some(Marks(marks)) =
            fs::read(self.folder.join(MARKS)).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok())
        {
            return Ok(marks);
        }
        let mut marks = HashMap::new();
        walk(&self.files()?, &RelPath::ROOT, |path, stat| {
            marks.extend((!is_folder(stat)).then(|| (path.bytes().to_vec(), None)));
            Ok(true)
        })?;
        Ok(marks)
    }

    pub fn paths(&self) -> io::Result<impl Iterator<Item = RelPath> + use<>> {
        Ok(self.marks()?.into_keys().filter_map(RelPath::new))
    }

    /// The paths at which other marks may mean other content.
    fn unlike(
        &self,
        others: impl Iterator<Item = (RelPath, Option<u64>)>,
    ) -> io::Result<(BTreeSet<RelPath>, usize)> {
        let mut own = self.marks()?;
        let size = own.len();
        let differs =
            |(path, mark): &(RelPath, Option<u64>)| own.remove(path.bytes()) != Some(*mark) || mark.is_none();
        let mut paths: BTreeSet<_> = others.filter(differs).map(|(path, _)| path).collect();
        paths.extend(own.into_keys().filter_map(RelPath::new));
        Ok((paths, size))
    }

    /// The paths at which it may differ from a walk of the project.
    pub fn unlike_walk(&self, manifest: &Manifest) -> io::Result<BTreeSet<RelPath>> {
        if self.is_of(manifest) { Ok(BTreeSet::new()) } else { Ok(self.unlike(manifest.marks())?.0) }
    }

    fn is_of(&self, manifest: &Manifest) -> bool {
        let digest = fs::read_to_string(self.folder.join(DIGEST)).unwrap_or_default();
        settled_digest(manifest).is_some_and(|today| today.to_string() == digest)
    }

    /// The paths at which two snapshots may differ.
    pub fn differences(&self, other: &Self) -> io::Result<BTreeSet<RelPath>> {
        let others = other.marks()?.into_iter().filter_map(|(path, mark)| Some((RelPath::new(path)?, mark)));
        Ok(self.unlike(others)?.0)
    }

    /// The change from this to the project, and the dates of the files that are only newer there. `None` if the two are
    /// too far apart.
    pub fn delta(
        &self,
        project: &Root,
        manifest: &Manifest,
        packs: &std::path::Path,
    ) -> Result<Option<(Change, Dates)>> {
        if self.is_of(manifest) {
            return Ok(Some(Default::default()));
        }
        let compare = || {
            let (files, (paths, size)) = (self.files()?, self.unlike(manifest.marks())?);
            if paths.len() > MOST_FILES.max(size / 20) {
                return Ok(None);
            }
            let paths = Vec::from_iter(paths);
            let sizes = parallel::map(&paths, |path| project.stat(path))?;
            if sizes.iter().flatten().map(|stat| stat.st_size as u64).sum::<u64>() > MOST_BYTES {
                return Ok(None);
            }
            let (mut builder, mut newer) = (ChangeBuilder::new(packs), Dates::new());
            for (path, stat) in paths.into_iter().zip(sizes) {
                let delta =
                    Delta { old: builder.path(&files, &path)?, new: today(&builder, project, &path)? };
                if let Some((stat, own)) =
                    stat.zip(files.stat(&path)?).filter(|_| delta.before() == delta.after())
                {
                    newer.extend((modified(&stat) > modified(&own)).then(|| (path.clone(), modified(&stat))));
                }
                builder.set(path, delta);
            }
            Ok::<_, io::Error>(Some((builder.seal(), newer)))
        };
        compare().context("compare the project with the scratches' base")
    }
}

/// A file may be saved while it is read. One that cannot be read is left out, as it is from a snapshot.
fn today(builder: &ChangeBuilder, project: &Root, path: &RelPath) -> io::Result<Option<crate::tree::Blob>> {
    for _ in 0..10 {
        match builder.path(project, path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => {}
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(None),
            other => return other,
        }
    }
    builder.path(project, path)
}
