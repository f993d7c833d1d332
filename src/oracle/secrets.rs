//! Finds granted secrets in a change.

use memchr::memmem;

use crate::scratch::Runner;
use crate::support::error::{Context, Result};
use crate::tree::{Blob, Change, RelPath};

/// The paths that hold a granted secret which they did not hold before.
pub(crate) fn leaks<'c>(runner: &Runner, change: &'c Change) -> Result<Vec<&'c RelPath>> {
    let holds = |side: Option<Blob>, secret: &[u8]| {
        let (mut window, mut found) = (Vec::new(), false);
        side.map_or(Ok(()), |blob| {
            change.stream(&blob, |chunk| {
                window.drain(..window.len().saturating_sub(secret.len()));
                window.extend_from_slice(chunk);
                found |= memmem::find(&window, secret).is_some();
                Ok(())
            })
        })
        .map(|()| found)
        .context("read the change")
    };
    let mut paths = Vec::new();
    for secret in runner.masker.granted() {
        for (path, delta) in change.files() {
            let in_name = delta.old.is_none() && memmem::find(path.bytes(), secret).is_some();
            if in_name || holds(delta.new, secret)? && !holds(delta.old, secret)? {
                paths.push(path);
            }
        }
    }
    Ok(paths)
}
