//! Finds where a change takes back the user's uncommitted work, as `git checkout .` or `git clean` in a scratch does. A
//! change may build on that work. It only reads, with git on the host.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::process::Stdio;

use similar::DiffTag;

use super::finding::{Finding, FindingKind};
use crate::project::Project;
use crate::project::policy::Drafts;
use crate::scratch::Base;
use crate::support::error::{Context, Result};
use crate::support::{steps, text};
use crate::tree::{Blob, Change, Delta, RelPath, Repository};

/// A larger file is compared only as a whole, and only if it is deleted.
const LARGEST: u64 = 16 << 20;

type Version = Option<Vec<u8>>;

pub(super) fn taken_back(
    project: &Project,
    base: &Base,
    change: &Change,
    drafts: &Drafts,
) -> Result<Option<Finding>> {
    let Some(repository) =
        Repository::around(project.root.path()).filter(|_| project.host.which("git").is_some())
    else {
        return Ok(None);
    };
    let prefix = RelPath::within(&repository.top, project.root.path()).unwrap_or_default();
    let name = |path: &RelPath| {
        [drafts.on.as_deref().unwrap_or("none").as_bytes(), b":", prefix.join(path.bytes()).bytes()].concat()
    };
    let is_small = |delta: &Delta| {
        delta.new.is_none_or(|new| new.size.max(delta.old.map_or(0, |old| old.size)) <= LARGEST)
    };
    let suspects = change.only(|path| {
        is_small(&change.files()[path]) && !drafts.own.contains(path) && !path.bytes().contains(&b'\n')
    });
    let mut paths = Vec::new();
    let mut look = |path: &RelPath, committed: Version| -> io::Result<()> {
        let delta = change.files()[path];
        // Git may convert a file as it checks it out, and a submodule's files are in no commit here.
        let checked_out = || {
            let mut command = repository.git(&project.host, &["cat-file", "--filters"]);
            let output = command.arg(String::from_utf8_lossy(&name(path)).as_ref()).output()?;
            Ok::<_, io::Error>(output.status.success().then_some(output.stdout))
        };
        let is_nested = || {
            path.folders()
                .any(|folder| project.root.stat(&folder.join(".git")).is_ok_and(|stat| stat.is_some()))
        };
        if takes_back(change, delta, &committed)?
            && (committed.is_none() || takes_back(change, delta, &checked_out()?.or(committed))?)
            && base.rules.is_source(path)?
            && !is_nested()
        {
            paths.push(path.clone());
        }
        Ok(())
    };
    let mut read_all = || {
        let mut names = tempfile::tempfile_in(project.store.packs())?;
        names.write_all(&Vec::from_iter(
            suspects.paths().flat_map(|path| [name(path), b"\n".into()].concat()),
        ))?;
        io::Seek::rewind(&mut names)?;
        let mut git = repository
            .git(&project.host, &["cat-file", "--batch"])
            .stdin(names)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let mut answers = BufReader::new(git.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let looked = suspects
            .paths()
            .try_for_each(|path| next_blob(&mut answers)?.map_or(Ok(()), |committed| look(path, committed)));
        drop(answers);
        git.wait().and(looked)
    };
    (!suspects.is_empty())
        .then(&mut read_all)
        .transpose()
        .context("compare the change with your uncommitted work")?;
    let message = format!("it takes back your uncommitted work in {}", text::some(&paths));
    Ok((!paths.is_empty()).then(|| Finding::new(FindingKind::TakesBackWork, &paths, message)))
}

/// One answer of `cat-file --batch`. `None` if git gives none, as in a repository that it will not open, or if the file
/// is too large.
fn next_blob(answers: &mut impl BufRead) -> io::Result<Option<Version>> {
    let (mut header, mut bytes) = (Vec::new(), Vec::new());
    answers.read_until(b'\n', &mut header)?;
    let header = String::from_utf8_lossy(&header);
    let Some(size) = header.trim_end().rsplit(' ').next().and_then(|size| size.parse::<u64>().ok()) else {
        return Ok((!header.is_empty()).then_some(None));
    };
    if size > LARGEST {
        return io::copy(&mut answers.take(size + 1), &mut io::sink()).map(|_| None);
    }
    answers.take(size + 1).read_to_end(&mut bytes)?;
    bytes.pop();
    Ok(Some(header.contains(" blob ").then_some(bytes)))
}

fn takes_back(change: &Change, delta: Delta, committed: &Version) -> io::Result<bool> {
    let read =
        |side: Option<Blob>| change.read_side(side).map(|content| content.map(|content| content.bytes));
    if delta.old.is_some_and(|old| old.size > LARGEST) {
        return Ok(!change.files().values().any(|other| other.after() == delta.before()));
    } else if delta.old.is_none() && committed.is_none() {
        return Ok(false);
    }
    let (old, new) = (read(delta.old)?, read(delta.new)?);
    Ok(match (&old, &new) {
        _ if old == *committed || old == new => false,
        (Some(old), None) => !has_moved(change, old, committed.as_deref().unwrap_or_default())?,
        _ if new == *committed => true,
        (Some(old), Some(new)) => reverts_a_hunk(committed.as_deref().unwrap_or_default(), old, new),
        _ => false,
    })
}

/// Whether a new file of the change has at least half of the lines that the user gave a deleted one.
fn has_moved(change: &Change, deleted: &[u8], committed: &[u8]) -> io::Result<bool> {
    let known: HashSet<_> = steps::lines(committed).into_iter().collect();
    let added = Vec::from_iter(steps::lines(deleted).into_iter().filter(|line| !known.contains(line)));
    for blob in change
        .files()
        .values()
        .filter(|delta| delta.old.is_none())
        .filter_map(|delta| delta.new)
        .filter(|blob| blob.size <= LARGEST)
    {
        let bytes = change.read(&blob)?.bytes;
        let lines: HashSet<_> = steps::lines(&bytes).into_iter().collect();
        if bytes == deleted
            || !added.is_empty()
                && added.iter().filter(|line| lines.contains(*line)).count() * 2 >= added.len()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the change touches a place that the user has edited, and leaves it as it was committed.
fn reverts_a_hunk(committed: &[u8], old: &[u8], new: &[u8]) -> bool {
    let [committed, old, new] = [committed, old, new].map(steps::lines);
    let hunks = |from: &[&[u8]], to: &[&[u8]]| {
        Vec::from_iter(steps::between(from, to).into_iter().filter(|step| step.tag() != DiffTag::Equal))
    };
    let (change, result) = (hunks(&old, &new), hunks(&committed, &new));
    let touch = |one: Range<usize>, other: Range<usize>| one.start <= other.end && other.start <= one.end;
    let overlap = |own: Range<usize>, other: Range<usize>| {
        if own.is_empty() {
            touch(own, other)
        } else {
            own.start < other.end && other.start < own.end && !other.is_empty()
        }
    };
    hunks(&committed, &old).iter().any(|draft| {
        change.iter().any(|edit| touch(draft.new_range(), edit.old_range()))
            && !result.iter().any(|edit| overlap(draft.old_range(), edit.old_range()))
    })
}
