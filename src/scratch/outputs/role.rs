//! What an ignored path is to a verdict. The lists are data: a new tool needs a row and nothing else. It only reads.

use crate::project::Project;
use crate::project::config::test_names::has_name;
use crate::tree::{Globs, RelPath, Root, list};

/// What the user has put there, and the checks only read.
#[rustfmt::skip]
const INSTALLED: &[&str] = &[
    "node_modules", ".yarn", ".pnp.*", ".bundle", ".tox", ".nox", ".pixi", "*.egg-info", "*.lock", "package-lock.json", "go.work*",
    ".env", ".env.*", "*.env", ".npmrc", ".cargo", ".tool-versions", ".*-version", ".nvmrc", "*mise*.toml", "rust-toolchain*", "*.local.*", "local.properties",
];
/// A folder that holds one of these is a set of installed packages.
const INSTALLED_BY_MARK: [&str; 4] = ["pyvenv.cfg", "conda-meta", "autoload.php", "modules.txt"];
/// Tools that record what they read, and so rebuild all that a change bears on: by the name of their folder,
const RECORDED: &[&str] =
    &[".gradle", ".ccache", ".mypy_cache", ".ruff_cache", ".eslintcache", ".zig-cache", ".hypothesis"];
/// by a file in it or in one of its folders (cargo, CMake, Meson, Go),
const RECORDED_BY_MARK: [&str; 4] = [".rustc_info.json", "CMakeCache.txt", "meson-private", "trim.txt"];
/// or by its name and a file beside it.
const RECORDED_BY_NEIGHBOUR: [(&str, &str); 3] =
    [("target", "Cargo.toml"), ("build", "build.gradle"), ("build", "build.gradle.kts")];

/// What an outermost ignored path is to a build.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutputRole {
    /// Anything else, so a build tool may trust it by its time.
    Output,
    /// Installed packages and local settings. They are not built from the source, so a glance at their top level will do.
    Packages,
    /// Python's caches, which hold only while their source has exactly the time that they name.
    Bytecode,
    /// What an editor keeps beside the source.
    Editor,
}

fn exists(root: &Root, path: &RelPath) -> bool {
    root.stat(path).is_ok_and(|stat| stat.is_some())
}

fn is_called(top: &RelPath, names: &[&str]) -> bool {
    let own = RelPath::ROOT.join(top.name());
    names.iter().any(|name| has_name(&own, name))
}

impl OutputRole {
    pub fn of(root: &Root, top: &RelPath) -> Self {
        let name = top.name();
        let is_swap = name.starts_with(b".") && matches!(name, [.., b'.', b's', b'w', _]);
        match name {
            b"__pycache__" | b".pytest_cache" => Self::Bytecode,
            b".idea" | b".vscode" | b".DS_Store" | [.., b'~'] | [b'.', b'#', ..] | [b'#', .., b'#'] => {
                Self::Editor
            }
            _ if is_swap => Self::Editor,
            _ if is_called(top, INSTALLED) => Self::Packages,
            _ if root.has_folder(top).unwrap_or(false)
                && INSTALLED_BY_MARK.iter().any(|mark| exists(root, &top.join(mark))) =>
            {
                Self::Packages
            }
            _ => Self::Output,
        }
    }

    pub fn bears_on_builds(self) -> bool {
        matches!(self, Self::Output | Self::Packages)
    }
}

/// Tells the outputs that may be stale whatever their date: a hand-written makefile's objects, `dist/`, generated code.
pub(crate) struct Doubt<'a> {
    project: &'a Root,
    warm: Globs,
}

impl<'a> Doubt<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project: &project.root, warm: Globs::new(&project.config.warm).unwrap_or_default() }
    }

    /// `root` holds `top`, as the project or a layer does.
    pub fn covers(&self, root: &Root, top: &RelPath) -> bool {
        let is_marked = || {
            let inner = root.folder(top).ok().and_then(|folder| list(&folder).ok()).unwrap_or_default();
            let folders =
                inner.iter().filter(|(_, is_folder)| *is_folder).take(20).map(|(name, _)| top.join(name));
            !inner.is_empty()
                && folders
                    .chain([top.clone()])
                    .any(|folder| RECORDED_BY_MARK.iter().any(|mark| exists(root, &folder.join(mark))))
        };
        let has_neighbour = |(name, neighbour): &(&str, &str)| {
            top.name() == name.as_bytes() && exists(self.project, &top.parent().join(neighbour))
        };
        let is_named = || {
            self.warm.matches(top)
                || self.warm.patterns().iter().filter_map(RelPath::new).any(|inner| inner.starts_with(top))
        };
        OutputRole::of(root, top) == OutputRole::Output
            && !(is_named()
                || is_called(top, RECORDED)
                || RECORDED_BY_NEIGHBOUR.iter().any(has_neighbour)
                || is_marked())
    }
}
