//! Fills in the paths that a profile names, and judges those that the user did not spell out. Reads the host.

use std::path::{Path, PathBuf};

use crate::fence::Resolver;
use crate::support::host::Host;

/// `None` where the path starts with a variable that is not set.
pub(super) fn expand(path: &str, host: &Host, project: &Path) -> Option<PathBuf> {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let start = match first.strip_prefix('$') {
        Some(name) => host.path_var(name)?,
        None if first == "~" => host.home()?,
        None => return Some(project.join(path).components().collect()),
    };
    Some(start.join(rest).components().collect())
}

/// Whether showing this folder would show all of HOME, or what lies around the project.
pub(super) fn is_too_wide(folder: &Path, host: &Host, project: &Path) -> bool {
    let real = host.resolve(folder);
    project.starts_with(&real) || host.home().is_some_and(|home| host.resolve(home).starts_with(&real))
}

/// Whether a variable, which the user set for some other purpose, would show too much or follow a link out of the
/// project. `path` is what `entry` expands to.
pub(super) fn overreaches(
    entry: &str,
    path: &Path,
    host: &Host,
    project: &Path,
    resolver: &mut Resolver,
) -> bool {
    if !entry.starts_with('$') || entry.split('/').next() == Some("$HOME") {
        return false;
    }
    let home = host.home().and_then(|home| resolver.find(home));
    let is_home = |real: &Path| home.is_some_and(|home| home.path == real);
    resolver.find(path).is_some_and(|found| is_home(&found.path) || found.is_steered_from(project))
}

pub(super) fn is_same(one: &Path, other: &Path, host: &Host) -> bool {
    one.file_name() == other.file_name() && host.resolve(one) == host.resolve(other)
}
