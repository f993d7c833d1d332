//! Names a tree by its content, so that a job can say which tree it was made for.

use crate::scratch::Base;
use crate::support::digest::{Digest, Hasher};
use crate::support::error::{Context, Result};
use crate::support::parallel;

/// Names the source by its paths, bytes and git modes, so that it is the same on any machine. Unlike the main
/// job, this reads every file.
pub(crate) fn content_digest(base: &Base) -> Result<Digest> {
    let mut files: Vec<_> = base.files();
    files.sort();
    let entries = parallel::map(&files, |path| base.tree().entry(path).context(format_args!("read {path}")))?;
    let mut hasher = Hasher::default();
    for (path, entry) in files.iter().zip(entries).filter_map(|(path, entry)| Some((path, entry?))) {
        hasher.field(path.bytes()).field(entry.mode.git()).field(entry.sha256.0);
    }
    Ok(hasher.finish())
}
