//! A fingerprint of the programs that a check can start. It only reads.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::project::config::Check;
use crate::scratch::Runner;
use crate::support::digest::{Digest, Hasher};

/// Takes in each entry of the folders on PATH, the top level of each path that the fence shows, and the programs that
/// the checks name in full. An upgrade of a package or a toolchain changes one of them.
pub(super) fn fingerprint(runner: &Runner, checks: &[Check]) -> Digest {
    let Runner { project, grants, .. } = runner;
    let is_program = |path: &PathBuf| {
        path.is_absolute() && path.metadata().is_ok_and(|meta| meta.is_file() && meta.mode() & 0o111 != 0)
    };
    let named = checks
        .iter()
        .flat_map(|check| shlex::split(&check.run))
        .flatten()
        .map(PathBuf::from)
        .filter(is_program);
    let shown = grants.read.iter().chain(checks.iter().flat_map(|check| &check.scripts)).cloned();
    // These change all the time, and the project has a place of its own in a green.
    let is_busy = |path: &Path| {
        let others = [project.root.path(), project.store.top(), Path::new("/sys"), Path::new("/proc")];
        others.iter().any(|busy| path.starts_with(busy) || busy.starts_with(path))
            || grants.write.iter().any(|own| own == path)
    };
    let mut hasher = Hasher::default();
    for top in project.host.search_path().chain(shown).chain(named).filter(|top| !is_busy(top)) {
        let entries = fs::read_dir(&top).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(|path| !is_hidden(path)).collect();
        paths.sort();
        paths.extend(top.is_file().then_some(top));
        for path in paths.iter().filter(|path| !is_busy(path)) {
            // Other links lead to files such as the list of mounts, which are new each time.
            if let Ok(meta) = if is_program(path) { path.metadata() } else { path.symlink_metadata() } {
                hasher.field(path.as_os_str().as_encoded_bytes());
                hasher.value(&(meta.ino(), meta.size(), meta.ctime(), meta.ctime_nsec()));
            }
        }
    }
    hasher.finish()
}

/// Tools keep their locks and notes of use under such names, and write them at each start.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
