//! Moves a change onto today's tree by a three-way merge. Reads the tree, and writes only a new pack.

use std::io;
use std::path::Path;

use super::{Change, ChangeBuilder, Content, Delta, Mode, Root};
use crate::support::error::{Context, Error, Result};
use crate::support::text;

pub(crate) fn rebase(change: &Change, base: &Root, packs: &Path) -> Result<Change> {
    let mut builder = ChangeBuilder::new(packs);
    let mut clashes = Vec::new();
    for (path, delta) in change.files() {
        let mut step = || -> io::Result<()> {
            let today = Delta { old: builder.path(base, path)?, new: None };
            let new = if today.before() == delta.before() || today.before() == delta.after() {
                builder.blob(change, delta.new)?
            } else {
                let sides = (change.read_side(delta.old)?, change.read_side(delta.new)?, base.read(path)?);
                let merged = match sides {
                    (Some(old), Some(ours), Some(theirs)) => merge(&old, &ours, &theirs),
                    _ => None,
                };
                if merged.is_none() {
                    clashes.push(path);
                }
                builder.content(merged.as_ref())?
            };
            builder.set(path.clone(), Delta { new, ..today });
            Ok(())
        };
        step().context(format_args!("merge {path}"))?;
    }
    if clashes.is_empty() {
        return Ok(builder.seal());
    }
    let message = format!("the change and the project's own edits overlap in {}", text::some(clashes));
    Err(Error::conflict(
        "merge_conflict",
        message,
        "`sandbox diff` shows the change; propose it again on today's files",
    ))
}

/// The side that changed, if at most one did.
fn one_sided<T: PartialEq>(old: T, ours: T, theirs: T) -> Option<T> {
    if ours == old || ours == theirs { Some(theirs) } else { (theirs == old).then_some(ours) }
}

fn merge(old: &Content, ours: &Content, theirs: &Content) -> Option<Content> {
    if [old, ours, theirs].iter().any(|side| side.mode == Mode::Link) {
        return None;
    }
    let bytes = one_sided(&old.bytes, &ours.bytes, &theirs.bytes).cloned().or_else(|| {
        let text = [old, ours, theirs].iter().all(|side| !side.bytes.contains(&0));
        text.then(|| diffy::merge_bytes(&old.bytes, &ours.bytes, &theirs.bytes).ok())?
    })?;
    Some(Content { mode: one_sided(old.mode, ours.mode, theirs.mode)?, bytes })
}
