//! What counts as source: every file that is tracked or not ignored. The rules are always those of the base,
//! so a change cannot hide a file by editing them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::index::Tracked;
use super::{Mode, RelPath, Repository, Root};

/// The names of the files that a commit stages in the project start with this.
pub(crate) const STAGING_PREFIX: &str = ".sandbox-commit-";

/// Python writes these beside the source whether or not the project ignores them.
const ALWAYS_IGNORED: [&[u8]; 2] = [b"__pycache__", b".pytest_cache"];

/// Ignore rules from outside the project's own `.gitignore` files.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ignores {
    /// The user's global ignore file.
    pub global: Option<PathBuf>,
    /// The `ignore` key of the config.
    pub patterns: Vec<String>,
    /// Reports and journals that the user named: neither change nor drift.
    pub outputs: Vec<RelPath>,
    /// Stands in for the `.gitignore` files on disk, by folder, where the base is a git revision.
    pub files: Option<BTreeMap<RelPath, Vec<u8>>>,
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

/// One ignore file.
struct Scope {
    matcher: Gitignore,
    /// The bytes to drop from a project path, and those to put before it, to start it at the file's folder.
    strip: usize,
    prefix: Vec<u8>,
    outer: Option<Arc<Scope>>,
}

/// The rules in force inside one folder.
#[derive(Clone, Default)]
pub(crate) struct Place {
    scope: Option<Arc<Scope>>,
    ignored: bool,
}

impl Place {
    fn with(&self, text: &[u8], strip: usize, prefix: &[u8]) -> Self {
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&crate::support::text::decode_input(text)).lines() {
            // Git takes braces as they stand, and passes over a pattern that it cannot read.
            let line = if line.contains('\\') {
                line.to_owned()
            } else {
                line.replace('{', "\\{").replace('}', "\\}")
            };
            let _ = builder.add_line(None, &line);
        }
        let Some(matcher) = builder.build().ok().filter(|matcher| !matcher.is_empty()) else {
            return self.clone();
        };
        let scope = Scope { matcher, strip, prefix: prefix.to_vec(), outer: self.scope.clone() };
        Self { scope: Some(Arc::new(scope)), ignored: self.ignored }
    }

    fn ignores(&self, path: &RelPath, is_folder: bool) -> bool {
        if self.ignored || is_folder && ALWAYS_IGNORED.contains(&path.name()) {
            return true;
        }
        let scopes = std::iter::successors(self.scope.as_deref(), |scope| scope.outer.as_deref());
        let mut verdicts = scopes.map(|scope| {
            let own = &path.bytes()[scope.strip..];
            let joined = (!scope.prefix.is_empty()).then(|| [&scope.prefix, own].concat());
            scope.matcher.matched(OsStr::from_bytes(joined.as_deref().unwrap_or(own)), is_folder)
        });
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

pub(crate) struct Rules {
    root: Arc<Root>,
    ignores: Ignores,
    tracked: OnceLock<Result<Tracked, String>>,
    top: OnceLock<Place>,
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
    pub fn outside(&self) -> &Place {
        self.top.get_or_init(|| {
            let mut files: Vec<(PathBuf, &Path)> = Vec::new();
            // A repository around the project counts only if the project is part of it.
            let repository = Repository::around(self.root.path()).filter(|repository| {
                repository.top == self.root.path() || self.tracked().is_ok_and(|tracked| !tracked.is_empty())
            });
            if let Some(Repository { top, common, .. }) = &repository {
                files.extend(self.ignores.global.clone().map(|file| (file, &**top)));
                files.push((common.join("info/exclude"), top));
                let between =
                    self.root.path().ancestors().skip(1).take_while(|folder| folder.starts_with(top));
                let between: Vec<_> = between.filter(|_| self.ignores.files.is_none()).collect();
                files.extend(between.into_iter().rev().map(|folder| (folder.join(".gitignore"), folder)));
            }
            let place = files.into_iter().fold(Place::default(), |place, (file, folder)| {
                place.with(&std::fs::read(file).unwrap_or_default(), 0, &self.prefix_from(folder))
            });
            place.with(self.ignores.patterns.join("\n").as_bytes(), 0, b"")
        })
    }

    /// The rules inside `folder`, given those of its parent. `look` may be false where the caller has seen that
    /// the base has no `.gitignore` there.
    pub fn enter(&self, parent: &Place, folder: &RelPath, class: Class, look: bool) -> Place {
        if class != Class::Source {
            return Place { scope: None, ignored: true };
        }
        let text = match &self.ignores.files {
            Some(files) => files.get(folder).cloned(),
            None if look => {
                let file = self.root.read(&folder.join(".gitignore")).ok().flatten();
                file.filter(|file| file.mode != Mode::Link).map(|file| file.bytes)
            }
            None => None,
        };
        let strip = if folder.is_root() { 0 } else { folder.bytes().len() + 1 };
        text.map_or_else(|| parent.clone(), |text| parent.with(&text, strip, b""))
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

    /// Classifies a path, given the rules of the folder that holds it.
    pub fn classify(&self, place: &Place, path: &RelPath, is_folder: bool) -> io::Result<Class> {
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

    /// Whether a file at this path is source.
    pub fn is_source(&self, path: &RelPath) -> io::Result<bool> {
        let mut place = self.enter(self.outside(), &RelPath::ROOT, Class::Source, true);
        for folder in path.folders() {
            place = self.enter(&place, &folder, self.classify(&place, &folder, true)?, true);
        }
        Ok(!self.excludes(path) && self.classify(&place, path, false)? == Class::Source)
    }
}
