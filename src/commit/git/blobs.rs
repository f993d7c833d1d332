//! Puts the two sides of a change into git's object store, as `git add` would. It runs before the change lands, so
//! the filters are those of the base, although the change may say anew which files they are for.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::host::{HostGit, fields, input, line, output};
use super::versions::{GitEdits, GitFile, GitFiles, index_info};
use crate::support::error::{Context, Result};
use crate::tree::{Blob, Change, Mode, RelPath, Root};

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
    let attributes = [None, new_attributes(git, change, paths, room.path())?];
    let converted = [
        converted(git, paths, None)?,
        attributes[1]
            .as_deref()
            .map(|tree| converted(git, paths, Some(tree)))
            .transpose()?
            .unwrap_or_default(),
    ];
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
            let side = usize::from(is_new && attributes[1].is_some());
            let converts = converted[side].contains(&path) || has_return && !keeps_line_ends;
            if converts && blob.mode != Mode::Link {
                let id = line(
                    git.command(&["hash-object", "-w", "--path"])
                        .args([path.as_path(), &file])
                        .envs(source(attributes[side].as_deref())),
                )?;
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

fn source(attributes: Option<&str>) -> Option<(&str, &str)> {
    attributes.map(|tree| ("GIT_ATTR_SOURCE", tree))
}

/// If the change writes a `.gitattributes`: a tree of those that bear on `paths` afterwards.
fn new_attributes(
    git: &HostGit<'_>,
    change: &Change,
    paths: &[&RelPath],
    room: &Path,
) -> Result<Option<String>> {
    const NAME: &str = ".gitattributes";
    if !change.files().iter().any(|(path, delta)| path.name() == NAME.as_bytes() && delta.new.is_some()) {
        return Ok(None);
    }
    let (top, mut edits) = (Root::open(&git.repository.top).context("open the repository")?, GitEdits::new());
    let folders = paths
        .iter()
        .flat_map(|path| Vec::from_iter(git.prefix.join(path.bytes()).folders()))
        .chain([RelPath::ROOT]);
    for path in BTreeSet::from_iter(folders).into_iter().map(|folder| folder.join(NAME)) {
        let own = git.in_project(&path).and_then(|own| change.files().get(&own).copied());
        if let Some(content) = own
            .map_or_else(|| top.read(&path), |delta| change.read_side(delta.new))
            .context(format_args!("read {path}"))?
        {
            let id = line(git.command(&["hash-object", "-w", "--stdin"]).stdin(input(&content.bytes)?))?;
            edits.insert(path, (None, Some(GitFile { mode: "100644".into(), id })));
        }
    }
    let apart = |args: &[&str]| git.with_index(&room.join("index"), args);
    output(apart(&["update-index", "-z", "--index-info"]).stdin(input(&index_info(&edits))?))?;
    line(&mut apart(&["write-tree"])).map(Some)
}

fn converted(git: &HostGit<'_>, paths: &[&RelPath], attributes: Option<&str>) -> Result<BTreeSet<RelPath>> {
    let names = paths.iter().flat_map(|path| [git.prefix.join(path.bytes()).bytes(), b"\0"].concat());
    let mut command = git.command(&["check-attr", "--stdin", "-z"]);
    let found =
        output(command.args(CONVERSIONS).envs(source(attributes)).stdin(input(&Vec::from_iter(names))?))?;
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
