//! A fingerprint of the programs that a check can start. It only reads.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::project::config::Check;
use crate::scratch::Runner;
use crate::support::digest::{Digest, Hasher};
use crate::support::parallel;

/// Takes in each entry of the folders on PATH, the top level of each path that the fence shows, and the programs that
/// the checks name in full. An upgrade of a package or a toolchain changes one of them.
pub(super) fn fingerprint(runner: &Runner, checks: &[Check]) -> Digest {
    let Runner { project, grants, .. } = runner;
    let named = checks
        .iter()
        .flat_map(|check| shlex::split(&check.run))
        .flatten()
        .map(PathBuf::from)
        .filter(|path| path.is_absolute() && path.metadata().is_ok_and(|meta| is_program(&meta)));
    let shown = grants.read.iter().chain(checks.iter().flat_map(|check| &check.scripts)).cloned();
    // These change all the time, and the project has a place of its own in a green.
    let is_busy = |path: &Path| {
        let others = [project.root.path(), project.store.top(), Path::new("/sys"), Path::new("/proc")];
        others.iter().any(|busy| path.starts_with(busy) || busy.starts_with(path))
            || grants.write.iter().any(|own| own == path)
    };
    let mut hasher = Hasher::default();
    let tops =
        Vec::from_iter(project.host.search_path().chain(shown).chain(named).filter(|top| !is_busy(top)));
    let real = Vec::from_iter(tops.iter().filter_map(|top| top.canonicalize().ok()));
    hasher.value(&real.iter().map(|top| top.as_os_str().as_encoded_bytes()).collect::<Vec<_>>());
    // Most systems have each folder of programs under two names.
    let real = Vec::from_iter(BTreeSet::from_iter(real));
    let Ok(marks) = parallel::map_weighing(usize::MAX, &real, |top| Ok::<_, Infallible>(mark(top, &is_busy)));
    hasher.value(&marks).finish()
}

fn mark(top: &Path, is_busy: &impl Fn(&Path) -> bool) -> Digest {
    let (entries, mut hasher) = (fs::read_dir(top).into_iter().flatten().flatten(), Hasher::default());
    let mut found = Vec::from_iter(entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?))));
    found.retain(|(path, _)| !is_hidden(path) && !is_busy(path));
    found.sort_by(|(one, _), (other, _)| one.as_os_str().cmp(other.as_os_str()));
    found.extend(top.metadata().ok().filter(Metadata::is_file).map(|meta| (top.into(), meta)));
    for (path, own) in found {
        // Other links lead to files such as the list of mounts, which are new each time.
        let target = own.is_symlink().then(|| path.metadata().ok().filter(is_program));
        let meta = target.flatten().unwrap_or(own);
        hasher.field(path.as_os_str().as_encoded_bytes());
        hasher.value(&(meta.ino(), meta.size(), meta.ctime(), meta.ctime_nsec()));
    }
    hasher.finish()
}

fn is_program(meta: &Metadata) -> bool {
    meta.is_file() && meta.mode() & 0o111 != 0
}

/// Tools keep their locks and notes of use under such names, and write them at each start.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
