//! Finds what may never land: granted secrets, and overlaps that are still to be resolved.

use std::io;

use memchr::memmem;

use crate::project::policy::{Blockers, SecretMark};
use crate::scratch::Runner;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::text;
use crate::tree::{Blob, Change, RelPath, Unresolved};

/// The paths that hold a secret which they did not hold before: one that is granted now, or one that the scratch's
/// commands were granted earlier.
pub(crate) fn leaks<'c>(runner: &Runner, change: &'c Change, earlier: &Blockers) -> Result<Vec<&'c RelPath>> {
    let (granted, mut paths) = (runner.masker.granted(), Vec::new());
    for secret in granted {
        paths.extend(gaining(change, secret.len(), |bytes| memmem::find(bytes, secret).is_some())?);
    }
    for mark in
        earlier.secrets.iter().filter(|mark| granted.iter().all(|secret| SecretMark::of(secret) != **mark))
    {
        paths.extend(gaining(change, mark.size, |bytes| mark.is_in(bytes))?);
    }
    Ok(paths)
}

/// The paths that gain something of this size, in their name or their bytes.
fn gaining(change: &Change, size: usize, is_in: impl Fn(&[u8]) -> bool) -> Result<Vec<&RelPath>> {
    let holds = |side: Option<Blob>| -> io::Result<bool> {
        let (Some(blob), mut window, mut found) = (side, Vec::new(), false) else { return Ok(false) };
        change.stream(&blob, |chunk| {
            window.drain(..window.len().saturating_sub(size));
            window.extend_from_slice(chunk);
            found |= is_in(&window);
            Ok(())
        })?;
        Ok(found)
    };
    let mut paths = Vec::new();
    for (path, delta) in change.files() {
        let gains = || Ok::<_, io::Error>(holds(delta.new)? && !holds(delta.old)?);
        if delta.old.is_none() && is_in(path.bytes()) || gains().context("read the change")? {
            paths.push(path);
        }
    }
    Ok(paths)
}

/// A conflict, for as long as the change has any of the overlaps that `rebase --markers` left.
pub(crate) fn require_resolved(change: &Change, blockers: &Blockers) -> Result<()> {
    let mut standing = Vec::new();
    for unresolved in &blockers.unresolved {
        standing.extend(unresolved.stands(change).context("read the change")?.then_some(unresolved));
    }
    if standing.is_empty() {
        return Ok(());
    }
    let message = format!(
        "conflict: overlaps are left to resolve in {}",
        text::some(standing.iter().map(|each| each.path()))
    );
    let mut hint =
        "edit or delete each file that `rebase --markers` marked, as in `sandbox run --scratch NAME -- bash`"
            .to_owned();
    if standing.iter().any(|each| matches!(each, Unresolved::Beside(_))) {
        hint += "; move each *.ours or *.theirs into its place, or delete it";
    }
    Err(Error::new(ErrorCode::Unresolved, message, hint))
}
