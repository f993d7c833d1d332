//! Puts the two sides of a change into git's object store, as `git add` would. It runs before the change lands, so
//! the attributes and the filters are those of the base.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::host::{HostGit, fields, input, line, output};
use super::versions::{GitEdits, GitFile, GitFiles};
use crate::support::error::{Context, Result};
use crate::tree::{Blob, Change, Mode, RelPath};

/// With one of these attributes git may convert any file. Without, it converts only one with a carriage return.
const CONVERSIONS: [&str; 3] = ["filter", "ident", "working-tree-encoding"];

/// `tip` is what the commit builds on.
pub(super) fn store(
    git: &HostGit<'_>,
    change: &Change,
    paths: &[&RelPath],
    tip: &GitFiles,
) -> Result<GitEdits> {
    let room = git.project.store.workroom()?;
    let converted = converted(git, paths)?;
    let (mut edits, mut plain) = (GitEdits::new(), Vec::new());
    for (number, &own) in paths.iter().enumerate() {
        let (path, delta) = (git.prefix.join(own.bytes()), change.files()[own]);
        let mut keeps_line_ends = false;
        for (is_new, blob) in [(false, delta.old), (true, delta.new)] {
            let Some(blob) = blob else { continue };
            let file = room.path().join(format!("{number}-{is_new}"));
            let has_return = unpack(change, &blob, &file)?;
            // As in `git add`, a file that the repository holds with carriage returns stays so.
            if let Some(held) = tip.get(&path).filter(|_| has_return && !is_new) {
                keeps_line_ends = line(git.command(&["hash-object", "--no-filters"]).arg(&file))? == held.id;
            }
            let converts = converted.contains(&path) || has_return && !keeps_line_ends;
            if converts && blob.mode != Mode::Link {
                let id = line(git.command(&["hash-object", "-w", "--path"]).args([path.as_path(), &file]))?;
                record(&mut edits, &path, is_new, blob, id);
            } else {
                plain.push((path.clone(), is_new, blob, file));
            }
        }
    }
    let names: Vec<_> = plain.iter().map(|(.., file)| file.as_os_str().as_encoded_bytes()).collect();
    let mut all_at_once = git.command(&["hash-object", "-w", "--no-filters", "--stdin-paths"]);
    let ids = line(all_at_once.stdin(input(&names.join(&b'\n'))?))?;
    for ((path, is_new, blob, _), id) in plain.iter().zip(ids.lines()) {
        record(&mut edits, path, *is_new, *blob, id.to_owned());
    }
    Ok(edits)
}

fn converted(git: &HostGit<'_>, paths: &[&RelPath]) -> Result<BTreeSet<RelPath>> {
    let names = paths.iter().flat_map(|path| [git.prefix.join(path.bytes()).bytes(), b"\0"].concat());
    let mut command = git.command(&["check-attr", "--stdin", "-z"]);
    let found = output(command.args(CONVERSIONS).stdin(input(&Vec::from_iter(names))?))?;
    let is_set = |[path, _, value]: &[&[u8]; 3]| {
        RelPath::new(path).filter(|_| !matches!(*value, b"unspecified" | b"unset"))
    };
    Ok(Vec::from_iter(fields(&found)).as_chunks().0.iter().filter_map(is_set).collect())
}

fn record(edits: &mut GitEdits, path: &RelPath, is_new: bool, blob: Blob, id: String) {
    let (old, new) = edits.entry(path.clone()).or_default();
    *(if is_new { new } else { old }) = Some(GitFile { mode: blob.mode.git().into(), id });
}

/// Writes a blob to a new file, and says whether it holds a carriage return.
fn unpack(change: &Change, blob: &Blob, path: &Path) -> Result<bool> {
    let mut has_return = false;
    let copy = |mut file: File| {
        change.stream(blob, |chunk| {
            has_return |= chunk.contains(&b'\r');
            file.write_all(chunk)
        })
    };
    File::create_new(path).and_then(copy).context("hand the change to git")?;
    Ok(has_return)
}
