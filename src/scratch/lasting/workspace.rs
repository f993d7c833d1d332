//! What is known of one lasting view, and where its parts lie. The files beside this one hold what can be done to it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::git_work::OwnGit;
use crate::fence::{Backend, Peer, View};
use crate::project::Project;
use crate::project::store::{Shelf, Store};
use crate::support::digest::Digest;
use crate::support::error::{Context, Result};
use crate::tree;
use crate::tree::{Change, RelPath, Repository, Root};

/// The folder in which each running command leaves its mark.
const MARKS: &str = "running";

/// Which of the view and the scratch's record holds the truth. It is stored in that record, so the two never
/// disagree about it, wherever a kill falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ViewPhase {
    /// The record does. The view has to be made to show it before a command runs.
    Behind,
    /// Both do.
    Level,
    /// The view does, since a command has been let in. It has to be sealed before the record is used.
    Open,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ViewState {
    pub phase: ViewPhase,
    pub backend: Backend,
    /// It was made with `--pin`.
    pub pinned: bool,
    /// Its `.git` has commits, refs or settings of its own.
    pub git_work: bool,
    /// Some of that is apart from its current branch, such as a stash.
    pub side_work: bool,
    /// How many commands have been let in.
    pub(super) entries: u64,
    /// Names on the shelf of bases.
    pub(super) snapshot: String,
    pub(super) git: Option<GitLayer>,
    pub(super) loose: Option<String>,
    pub(super) borrowed: Option<Borrowed>,
    /// Names the project's source as the view last followed it, unless a file was too new to tell.
    pub(super) source: Option<Digest>,
    pub(super) ignored_folders: BTreeSet<RelPath>,
    pub(super) empty_folders: Vec<RelPath>,
    /// Files with the snapshot's bytes and a later date. The host may have built from other bytes in between.
    pub(super) newer: Vec<(RelPath, Duration)>,
    /// Those of its base that have a `.gitignore`.
    pub(super) ruled_folders: Vec<RelPath>,
    /// The config's `ignore`, so that the view can be sealed even while the config is broken.
    pub(super) ignore: Vec<String>,
    pub(super) hidden: Vec<RelPath>,
    /// The ignored files that it shows without their secret values.
    #[serde(default)]
    pub(super) veiled: Vec<RelPath>,
    /// The source paths at which the view may differ from the snapshot. Nothing else in it is ever overwritten.
    pub(super) known: BTreeSet<RelPath>,
    /// When its last command ended, in seconds since the Unix epoch, if it holds build outputs of its own.
    pub(super) built: Option<u64>,
    /// The outermost ignored paths that its commands wrote, apart from what a known tool has built or installed.
    #[serde(default)]
    pub ignored_work: Vec<RelPath>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct GitLayer {
    pub name: String,
    /// The store of its objects.
    pub objects: String,
}

/// The layers that show the outputs of landed greens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Borrowed {
    pub outputs: String,
    /// Its name ends with that of the snapshot whose files it holds.
    pub dated: Option<String>,
    /// The folders that hold only their differences from the host's, each with the mark of that.
    pub partial: BTreeMap<RelPath, Option<u64>>,
}

#[derive(Clone)]
pub(crate) struct Workspace {
    pub(super) folder: PathBuf,
    pub state: ViewState,
    /// From the snapshot to the scratch's base. The work lies on top of this.
    pub delta: Change,
    /// Whether it has followed the project since it was loaded.
    pub(super) has_followed: bool,
}

impl ViewState {
    /// What it needs on the shelf of bases.
    pub fn bases(&self) -> impl Iterator<Item = &String> {
        let git = self.git.iter().flat_map(|git| [&git.name, &git.objects]);
        let borrowed =
            self.borrowed.iter().flat_map(|borrowed| borrowed.dated.iter().chain([&borrowed.outputs]));
        git.chain(borrowed).chain(&self.loose).chain([&self.snapshot])
    }
}

impl Workspace {
    /// The name of its folder in the scratch's.
    pub const FOLDER: &str = "view";

    pub fn new(scratch: &std::path::Path, state: ViewState, delta: Change) -> Self {
        Self { folder: scratch.join(Self::FOLDER), state, delta, has_followed: false }
    }

    /// The snapshot that it lies on. With `delta` on top, that is its base.
    pub fn snapshot(&self, project: &Project) -> Result<Root> {
        Root::open(&layer(project, &self.state.snapshot)).context("open the scratch's base")
    }

    /// Makes `change` a part of its base. What it shows stays the same if the work loses just that.
    pub fn shift_base(&mut self, change: &Change, store: &Store) -> Result<()> {
        self.delta = tree::chain([&self.delta, change], &store.packs())?;
        self.state.source = None;
        let ruled = change.paths().filter(|path| path.name() == b".gitignore").map(RelPath::parent);
        self.state.ruled_folders.extend(ruled);
        self.state.known.extend(change.paths().cloned());
        Ok(())
    }

    /// For a project in a folder of its repository, that lies over the host's as a cache does.
    pub fn own_git(&self, project: &Project) -> Option<OwnGit> {
        let outer = Repository::around(project.root.path())
            .filter(|repository| repository.top != project.root.path() && self.state.git.is_none());
        let outer = outer.and_then(|outer| {
            Root::open(&self.folder.join(View::cache_name(&outer.common.canonicalize().ok()?))).ok()
        });
        let own = Root::open(&self.own_files()).ok()?;
        Some(match outer.filter(|_| own.stat(&RelPath::ROOT.join(".git")).is_ok_and(|stat| stat.is_none())) {
            Some(root) => OwnGit { root, top: RelPath::ROOT, layer: None, backend: Backend::Overlay },
            None => {
                let layer =
                    self.state.git.as_ref().and_then(|git| Root::open(&layer(project, &git.name)).ok());
                OwnGit { root: own, top: RelPath::ROOT.join(".git"), layer, backend: self.state.backend }
            }
        })
    }

    /// What its `.git/HEAD` says, which is untrusted. `None` if no command has written that.
    pub fn own_head(&self) -> Option<String> {
        let file = Root::open(&self.own_files()).ok()?.file(&RelPath::ROOT.join(".git").join("HEAD")).ok()?.0;
        std::io::read_to_string(std::io::Read::take(file, 4096)).ok()
    }

    /// The commands that are running in it.
    pub fn peers(&self) -> Vec<Peer> {
        Peer::all(&self.marks())
    }

    /// The same, for the scratch in this folder.
    pub fn peers_in(scratch: &std::path::Path) -> Vec<Peer> {
        Peer::all(&scratch.join(Self::FOLDER).join(MARKS))
    }

    pub fn entries(&self) -> u64 {
        self.state.entries
    }

    pub(super) fn marks(&self) -> PathBuf {
        self.folder.join(MARKS)
    }

    /// Whether its own files are gone, so that only the record has its work.
    pub fn is_lost(&self) -> bool {
        !self.own_files().exists()
    }

    /// Holds the files that its commands wrote.
    pub fn own_files(&self) -> PathBuf {
        self.files_of(self.state.backend)
    }

    pub(super) fn files_of(&self, backend: Backend) -> PathBuf {
        self.folder.join(match backend {
            Backend::Overlay => "upper",
            Backend::Copy => "copy",
        })
    }

    /// Holds the upper layers of the ignored folders.
    pub(super) fn outputs(&self) -> PathBuf {
        self.folder.join("outputs")
    }

    pub(super) fn output_of(&self, folder: &RelPath) -> PathBuf {
        self.outputs().join(Digest::of(folder.bytes()).short())
    }

    pub(super) fn is_hidden(&self, path: &RelPath) -> bool {
        self.state.hidden.iter().any(|top| path.starts_with(top))
    }
}

/// The files of a layer on the shelf of bases.
pub(super) fn layer(project: &Project, name: &str) -> PathBuf {
    project.store.path(Shelf::Bases).join(name).join("files")
}
