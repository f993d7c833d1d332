//! What counts as source: every file that is tracked or not ignored. The rules are those of the base. A change's own rules
//! count only for its new files, so it cannot hide a file of the base by editing them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::content::Mode;
use super::git_config::GitConfig;
use super::ignore_file::IgnoreStack;
use super::index::Tracked;
use super::overlaid::Tree;
use super::path::RelPath;
use super::repository::Repository;
use super::root::Root;
use crate::support::host::Host;

/// The names of the files that a commit stages in the project start with this.
pub(crate) const STAGING_PREFIX: &str = ".sandbox-commit-";

/// Ignore rules from outside the project's own `.gitignore` files.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ignores {
    /// Whose git config names the global ignore file, and says whether case matters.
    pub host: Option<Host>,
    /// The `ignore` key of the config.
    pub patterns: Vec<String>,
    /// Reports and journals that the user named: neither change nor drift.
    pub outputs: Vec<RelPath>,
    /// Stands in for the `.gitignore` files on disk, by folder, where the base is a git revision.
    pub files: Option<BTreeMap<RelPath, Vec<u8>>>,
    /// With `files`, that revision's `.gitignore` files above the project, by folder.
    pub outer_files: BTreeMap<PathBuf, Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Source,
    /// An ignored folder with tracked files below it.
    Holder,
    Ignored,
    /// Never part of a change: `.git`, staged files, and named outputs.
    Excluded,
}

pub(crate) struct Rules {
    root: Arc<Root>,
    ignores: Ignores,
    tracked: OnceLock<Result<Tracked, String>>,
    top: OnceLock<IgnoreStack>,
}

impl Rules {
    /// Reads nothing until asked.
    pub fn new(root: Arc<Root>, ignores: Ignores) -> Self {
        Self { root, ignores, tracked: OnceLock::new(), top: OnceLock::new() }
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    fn tracked(&self) -> io::Result<&Tracked> {
        let read = || match Repository::around(self.root.path()) {
            None => Ok(Tracked::default()),
            Some(repository) => {
                Tracked::read(&repository, &self.prefix_from(&repository.top)).map_err(|error| {
                    format!("the git index in {} is unreadable: {error}", repository.git.display())
                })
            }
        };
        self.tracked.get_or_init(read).as_ref().map_err(|error| io::Error::other(error.clone()))
    }

    fn prefix_from(&self, folder: &Path) -> Vec<u8> {
        let path = RelPath::within(folder, self.root.path()).unwrap_or_default();
        if path.is_root() { Vec::new() } else { [path.bytes(), b"/"].concat() }
    }

    /// The rules that reach the root folder from outside it.
    pub fn outside(&self) -> &IgnoreStack {
        self.top.get_or_init(|| {
            // A repository around the project counts only if the project is part of it.
            let repository = Repository::around(self.root.path()).filter(|repository| {
                repository.top == self.root.path() || self.tracked().is_ok_and(|tracked| !tracked.is_empty())
            });
            let place = repository.map(|repository| self.of_repository(&repository)).unwrap_or_default();
            place.with(self.ignores.patterns.join("\n").as_bytes(), 0, b"")
        })
    }

    /// The global ignore file, `info/exclude`, and each `.gitignore` from the top down to the project's parent.
    fn of_repository(&self, repository: &Repository) -> IgnoreStack {
        let Repository { top, common, .. } = repository;
        let host = self.ignores.host.as_ref();
        let config = host.map(|host| GitConfig::read(host, Some(repository))).unwrap_or_default();
        let usual = || Some(host?.xdg("XDG_CONFIG_HOME", ".config")?.join("git/ignore"));
        let global = config.path("core.excludesfile").or_else(usual);
        // The same files twice: for paths from the project, and for the folders from the top down to it.
        let mut place = IgnoreStack::new(config.is_on("core.ignorecase"));
        let mut from_top = place.clone();
        for file in global.iter().chain([&common.join("info/exclude")]).map(|file| top.join(file)) {
            let text = if file.is_file() { std::fs::read(file).unwrap_or_default() } else { Vec::new() };
            (place, from_top) = (place.with(&text, 0, &self.prefix_from(top)), from_top.with(&text, 0, b""));
        }
        let mut outer = RelPath::ROOT;
        for name in RelPath::within(top, self.root.path()).unwrap_or_default().names() {
            let folder = top.join(outer.as_path());
            let text = match &self.ignores.files {
                Some(_) => self.ignores.outer_files.get(&folder).cloned(),
                None => Root::open(&folder).ok().and_then(|root| ignore_file_in(&root, &RelPath::ROOT)),
            };
            let text = text.unwrap_or_default();
            place = place.with(&text, 0, &self.prefix_from(&folder));
            from_top = from_top.with(&text, length_with_slash(&outer), b"");
            outer = outer.join(name);
            if from_top.ignores(&outer, true) {
                return IgnoreStack::IGNORED;
            }
        }
        place
    }

    /// The rules inside `folder`, given those of its parent. `look` may be false where the caller has seen that
    /// the base has no `.gitignore` there.
    pub fn enter(&self, parent: &IgnoreStack, folder: &RelPath, class: Class, look: bool) -> IgnoreStack {
        if class != Class::Source {
            return IgnoreStack::IGNORED;
        }
        let text = match &self.ignores.files {
            Some(files) => files.get(folder).cloned(),
            None if look => ignore_file_in(&self.root, folder),
            None => None,
        };
        text.map_or_else(|| parent.clone(), |text| parent.with(&text, length_with_slash(folder), b""))
    }

    /// Whether no change may hold this name, whatever names it.
    fn excludes_name(&self, path: &RelPath) -> bool {
        path.name().eq_ignore_ascii_case(b".git")
            || path.name().starts_with(STAGING_PREFIX.as_bytes())
            || self.ignores.outputs.contains(path)
    }

    pub fn excludes(&self, path: &RelPath) -> bool {
        self.excludes_name(path) || path.folders().any(|folder| self.excludes_name(&folder))
    }

    /// Classifies a path, given the rules of the folder that holds it. Every walk of the source comes through
    /// here, so this is where it meets the limit of depth and the stop request.
    pub fn classify(&self, place: &IgnoreStack, path: &RelPath, is_folder: bool) -> io::Result<Class> {
        path.check_depth()?;
        self.root.heed_stop()?;
        Ok(if self.excludes_name(path) {
            Class::Excluded
        } else if !place.ignores(path, is_folder) {
            Class::Source
        } else if is_folder {
            if self.tracked()?.has_below(path.bytes()) { Class::Holder } else { Class::Ignored }
        } else if self.tracked()?.has_file(path.bytes()) {
            Class::Source
        } else {
            Class::Ignored
        })
    }

    /// `paths` are those that were written in `own`, which lies over `base`. Takes out the new ones that the ignore files among
    /// them cover, and gives their outermost ignored paths.
    pub fn drop_newly_ignored(
        &self,
        own: &Root,
        base: &Tree<'_>,
        paths: &mut BTreeSet<RelPath>,
    ) -> io::Result<BTreeSet<RelPath>> {
        let edited = paths.iter().filter(|path| path.name() == b".gitignore");
        let edited = BTreeMap::from_iter(
            edited.filter_map(|path| Some((path.parent(), ignore_file_in(own, &path.parent())?))),
        );
        let (mut places, mut tops) = (BTreeMap::<RelPath, IgnoreStack>::new(), BTreeSet::new());
        for path in Vec::from_iter(paths.iter().filter(|_| !edited.is_empty()).cloned()) {
            let (mut place, mut top) = (self.outside().clone(), None);
            for folder in [RelPath::ROOT].into_iter().chain(path.folders()) {
                top = top.or((!folder.is_root() && place.ignores(&folder, true)).then(|| folder.clone()));
                let enter = |folder: &RelPath| match edited.get(folder) {
                    Some(text) => place.with(text, length_with_slash(folder), b""),
                    None => self.enter(&place, folder, Class::Source, true),
                };
                place = places.entry(folder).or_insert_with_key(enter).clone();
            }
            if let Some(top) = top.or(place.ignores(&path, false).then(|| path.clone()))
                && base.mode(&path)?.is_none()
            {
                paths.remove(&path);
                tops.insert(top);
            }
        }
        Ok(tops)
    }

    /// Whether a file at this path is source.
    pub fn is_source(&self, path: &RelPath) -> io::Result<bool> {
        let mut place = self.enter(self.outside(), &RelPath::ROOT, Class::Source, true);
        for folder in path.folders() {
            place = self.enter(&place, &folder, self.classify(&place, &folder, true)?, true);
        }
        Ok(!self.excludes(path) && self.classify(&place, path, false)? == Class::Source)
    }
}

fn length_with_slash(folder: &RelPath) -> usize {
    if folder.is_root() { 0 } else { folder.bytes().len() + 1 }
}

/// As in git, a `.gitignore` that is a symlink does not count.
fn ignore_file_in(root: &Root, folder: &RelPath) -> Option<Vec<u8>> {
    let file = root.read(&folder.join(".gitignore")).ok()??;
    (file.mode != Mode::Link).then_some(file.bytes)
}
