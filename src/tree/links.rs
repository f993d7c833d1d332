//! Follows symlinks without leaving the project. Pure: the caller says what is a link.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::path::RelPath;

/// Resolves `path`, which may be absolute or hold `..`. Its last name is followed only if `follow_last`.
/// `link_at` gives the target of the symlink at a path, if one is there.
pub(crate) fn resolve(
    project: &Path,
    path: &[u8],
    follow_last: bool,
    mut link_at: impl FnMut(&RelPath) -> io::Result<Option<Vec<u8>>>,
) -> io::Result<RelPath> {
    let outside = || io::Error::new(io::ErrorKind::InvalidInput, "the path leaves the project");
    if path.contains(&0) {
        return Err(io::Error::other("the path holds a NUL"));
    }
    let (mut here, mut pending, mut next) = (RelPath::ROOT, Vec::new(), Some(path.to_vec()));
    for _ in 0..40 {
        let Some(mut text) = next.take() else { return Ok(here) };
        if text.starts_with(b"/") {
            text = inside(project, Path::new(OsStr::from_bytes(&text))).ok_or_else(outside)?;
            here = RelPath::ROOT;
        }
        pending.extend(
            text.rsplit(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b".")).map(<[u8]>::to_vec),
        );
        while next.is_none()
            && let Some(name) = pending.pop()
        {
            if name == b".." {
                here = if here.is_root() { return Err(outside()) } else { here.parent() };
                continue;
            }
            let inner = here.join(name);
            inner.check_depth()?;
            if follow_last || !pending.is_empty() {
                next = link_at(&inner)?;
            }
            if next.is_none() {
                here = inner;
            }
        }
    }
    Err(io::Error::other("its symlinks form a loop"))
}

/// The part of an absolute path below the project, which it may name through a symlink.
fn inside(project: &Path, path: &Path) -> Option<Vec<u8>> {
    let is_project = |start: &&Path| start.canonicalize().is_ok_and(|real| real == project);
    let start =
        if path.starts_with(project) { project } else { path.ancestors().filter(is_project).last()? };
    Some(path.strip_prefix(start).ok()?.as_os_str().as_bytes().to_vec())
}
