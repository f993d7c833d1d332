//! The state folder: where it is, what lies where in it, and when old things go. It never touches a project.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::moves;
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::host::Host;
use crate::support::{files, text, units};
use crate::tree::remove_all;

/// A folder in a project's part of the store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shelf {
    /// Scratches that the user named. Never pruned.
    Named,
    Scratches,
    /// Scratches that were discarded, pruned or landed.
    Bin,
    /// The layers that lasting scratches share.
    Bases,
    /// The intent record of a commit under way.
    Commit,
    Undo,
    /// Tickets of changes that wait to land.
    Queue,
    /// Hashes of the source, by its stamps.
    Hashes,
    Logs,
    /// What is remembered of runs.
    Runs,
    /// Ledgers of loops that were given no `--out`.
    Loops,
    Trust,
}

/// The shelves that hold work, which has to be found again after a power cut or a move of the project.
const LASTING: [Shelf; 6] =
    [Shelf::Bases, Shelf::Bin, Shelf::Named, Shelf::Scratches, Shelf::Commit, Shelf::Undo];
/// Says where each project with work in the store was last seen.
const PLACES: &str = "places";

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

/// An item goes once it is both outside the newest so many and older than the age.
const PRUNING: [(Shelf, usize, Duration); 3] =
    [(Shelf::Undo, 20, DAY), (Shelf::Loops, 20, DAY), (Shelf::Logs, 100, HOUR)];
/// Earlier releases remembered runs on these shelves.
const DISUSED: [&str; 4] = ["reds", "setups", "outputs", "greens"];

/// The names on these shelves start with the time at which the item was made.
const NAMED_BY_TIME: [Shelf; 2] = [Shelf::Undo, Shelf::Logs];

#[derive(Clone, Debug)]
pub(crate) struct Store {
    top: PathBuf,
    project: PathBuf,
    /// The project's own folder.
    origin: PathBuf,
}

impl Store {
    /// Where the state folder is, whether or not it exists.
    pub fn locate(host: &Host) -> Result<PathBuf> {
        let named = host.var("SANDBOX_STATE_DIR").map(PathBuf::from);
        let path = named.or_else(|| Some(host.xdg("XDG_STATE_HOME", ".local/state")?.join("sandbox")));
        let unknown = || {
            Error::new(
                ErrorCode::BadStateDir,
                "HOME is not set, so there is no state folder",
                "set SANDBOX_STATE_DIR",
            )
        };
        path.map(|path| host.resolve(&path)).ok_or_else(unknown)
    }

    pub fn open(host: &Host, project: &Path) -> Result<Self> {
        let top = Self::locate(host)?;
        let refuse = |problem: String| {
            let message = format!("the state folder {} {problem}", top.display());
            Error::new(
                ErrorCode::BadStateDir,
                message,
                "set SANDBOX_STATE_DIR to a folder of your own outside the project",
            )
        };
        if top.starts_with(project) || project.starts_with(&top) {
            return Err(refuse(format!("overlaps the project {}", project.display())));
        }
        make_folder(&top).map_err(|error| refuse(format!("cannot be made: {error}")))?;
        let meta = top.metadata().context("read the state folder")?;
        if meta.uid() != rustix::process::geteuid().as_raw() || meta.mode() & 0o1000 != 0 {
            return Err(refuse("is shared, or belongs to another user".into()));
        }
        if meta.mode() & 0o777 != 0o700 {
            fs::set_permissions(&top, fs::Permissions::from_mode(0o700))
                .context("protect the state folder")?;
        }
        for name in ["mnt", "work"] {
            make_folder(&top.join(name)).context("set up the state folder")?;
        }
        let store = Self::of(top, project);
        if let Some(earlier) = moves::earlier_place(&store.top.join(PLACES), project) {
            store.take_over(&Self::of(store.top.clone(), &earlier))?;
        }
        Ok(store)
    }

    fn of(top: PathBuf, origin: &Path) -> Self {
        let project = top.join("projects").join(Digest::of(origin.as_os_str().as_encoded_bytes()).short());
        Self { top, project, origin: origin.to_owned() }
    }

    /// Moves a project's work here from where it was kept before the project moved. A kill leaves the rest for the
    /// next command.
    fn take_over(&self, earlier: &Self) -> Result<()> {
        for shelf in LASTING {
            for name in files::names(&earlier.path(shelf)) {
                let mut to = self.path(shelf).join(&name);
                if to.exists() && matches!(shelf, Shelf::Named | Shelf::Scratches) {
                    to.set_file_name(format!("{}-{}", text::head(&name, 70), units::unique_name()));
                }
                let moved = make_folder(&self.path(shelf))
                    .and_then(|()| fs::rename(earlier.path(shelf).join(&name), &to));
                moved
                    .or_else(|error| if to.exists() { Ok(()) } else { Err(error) })
                    .context("follow the moved project")?;
            }
        }
        moves::remember(&self.top.join(PLACES), &self.origin);
        Ok(())
    }

    /// The parts of all projects, wherever the caller stands. One whose project is not known has an empty origin.
    pub fn all(top: &Path) -> Vec<Self> {
        let places = files::names(&top.join(PLACES))
            .into_iter()
            .flat_map(|name| fs::read_link(top.join(PLACES).join(name)));
        let known = Vec::from_iter(places.map(|origin| Self::of(top.into(), &origin)));
        let part = |name: String| {
            let project = top.join("projects").join(name);
            let origin =
                known.iter().find(|store| store.project == project).map(|store| store.origin.clone());
            Self { top: top.into(), project, origin: origin.unwrap_or_default() }
        };
        files::names(&top.join("projects")).into_iter().map(part).collect()
    }

    pub fn origin(&self) -> &Path {
        &self.origin
    }

    /// The folder of this project's shelves.
    pub fn part(&self) -> &Path {
        &self.project
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Where unnamed packs are made.
    pub fn packs(&self) -> PathBuf {
        self.top.join("work")
    }

    /// A shelf, which may not exist yet.
    pub fn path(&self, shelf: Shelf) -> PathBuf {
        self.project.join(match shelf {
            Shelf::Named => "named",
            Shelf::Scratches => "scratches",
            Shelf::Bin => "bin",
            Shelf::Bases => "bases",
            Shelf::Commit => "commit",
            Shelf::Undo => "undo",
            Shelf::Queue => "queue",
            Shelf::Hashes => "hashes",
            Shelf::Logs => "logs",
            Shelf::Runs => "runs",
            Shelf::Loops => "loops",
            Shelf::Trust => "trust",
        })
    }

    /// A shelf, made if need be.
    pub fn shelf(&self, shelf: Shelf) -> Result<PathBuf> {
        let path = self.path(shelf);
        let make = || {
            make_folder(&path)?;
            let lasting = LASTING.contains(&shelf);
            if lasting {
                moves::remember(&self.top.join(PLACES), &self.origin);
            }
            path.ancestors().skip(1).take(if lasting { 3 } else { 0 }).try_for_each(files::sync_folder)
        };
        if !path.is_dir() {
            make().context(format_args!("make {}", path.display()))?;
        }
        Ok(path)
    }

    /// A path for a new log.
    pub fn log(&self, name: &str) -> Result<PathBuf> {
        let name: String =
            name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        Ok(self.shelf(Shelf::Logs)?.join(format!("{}-{name}.log", units::unique_name())))
    }

    /// A new folder that goes when it is dropped, or else at the next sweep.
    pub fn workroom(&self) -> Result<Workroom> {
        let make = || {
            // No sweep may see the folder between its making and its locking.
            let all = File::open(self.packs())?;
            all.lock_shared()?;
            let path = self.packs().join(units::unique_name());
            fs::create_dir(&path)?;
            let lock = File::open(&path)?;
            lock.lock()?;
            all.unlock()?;
            Ok::<_, std::io::Error>(Workroom { path, _lock: lock })
        };
        make().context("make a scratch folder")
    }

    /// Removes the workrooms of processes that were killed.
    pub fn sweep(&self) {
        let Some(all) = File::open(self.packs()).ok().filter(|all| all.try_lock().is_ok()) else { return };
        let abandoned = |name: String| {
            let path = self.packs().join(name);
            let lock = File::open(&path).ok().filter(|lock| lock.try_lock().is_ok())?;
            Some(Workroom { path, _lock: lock })
        };
        let rooms: Vec<_> = files::names(&self.packs()).into_iter().filter_map(abandoned).collect();
        drop((all, rooms));
    }

    pub fn prune(&self) {
        DISUSED
            .iter()
            .map(|name| self.project.join(name))
            .filter(|shelf| shelf.exists())
            .for_each(|shelf| remove_all(&shelf));
        for (shelf, newest, age) in PRUNING {
            self.outdated(shelf, newest, age).iter().for_each(|item| remove_all(item));
        }
    }

    /// The items of a shelf that are both outside the `newest` so many and older than `age`.
    pub fn outdated(&self, shelf: Shelf, newest: usize, age: Duration) -> Vec<PathBuf> {
        let folder = self.path(shelf);
        let names = files::names(&folder);
        let aged = |name: &String| {
            Some((
                folder.join(name).metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default(),
                folder.join(name),
            ))
        };
        // Where the names tell the order of making, the first shows if anything can be old enough.
        let first = names.first().filter(|_| NAMED_BY_TIME.contains(&shelf));
        if names.len() <= newest || first.and_then(aged).is_some_and(|(since, _)| since <= age) {
            return Vec::new();
        }
        let mut items: Vec<_> = names.iter().filter_map(aged).collect();
        items.sort();
        items.into_iter().skip(newest).filter(|(since, _)| *since > age).map(|(_, path)| path).collect()
    }
}

fn make_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

#[derive(Debug)]
pub(crate) struct Workroom {
    path: PathBuf,
    _lock: File,
}

impl Workroom {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Workroom {
    fn drop(&mut self) {
        remove_all(&self.path);
    }
}
