//! `diff --tool`: the change as two folders for the user's `git difftool`. They hold plain copies of the changed files
//! alone, and none under a name that would make an editor run it. Edits to the new side go into the scratch.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use super::run::execute;
use super::{ConfigOf, Keep, Slot, Visit, load_scratch, open_as_remembered};
use crate::fence::{Job, Program};
use crate::oracle;
use crate::project::Project;
use crate::support::control::Control;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::text;
use crate::tree::{Blob, Change, Delta, Mode, RelPath};

/// The copy of a file that runs by itself has this after its name, as has that of a link, which holds its target.
const DEFUSED: &str = ".txt";

/// Gives the files that the user has edited.
pub(crate) fn open(
    project: &Project,
    name: &str,
    change: &Change,
    control: &Control,
) -> Result<Vec<RelPath>> {
    let folder = tempfile::Builder::new()
        .prefix(&format!("sandbox-{name}-"))
        .tempdir()
        .context("make a temporary folder")?;
    let risky = BTreeSet::from_iter(
        oracle::runs_on_host(project, change).into_iter().flat_map(|finding| finding.files),
    );
    let [old, new] = ["old", "new"].map(|side| folder.path().join(side));
    let copy = |side: &Path, pick: fn(&Delta) -> Option<Blob>| {
        let files = change.files().iter().filter_map(|(path, delta)| Some((path, pick(delta)?)));
        let place = |(path, blob): (&RelPath, Blob)| {
            let mut copy = side.join(path.as_path()).into_os_string();
            copy.push(if blob.mode == Mode::Link || risky.contains(path) { DEFUSED } else { "" });
            write(Path::new(&copy), &change.read(&blob)?.bytes)
                .map(|()| (path.clone(), (PathBuf::from(copy), blob)))
        };
        fs::create_dir(side)
            .and_then(|()| files.map(place).collect::<io::Result<BTreeMap<_, _>>>())
            .context("copy the change")
    };
    let copies = copy(&old, |delta| delta.old).and_then(|_| copy(&new, |delta| delta.new))?;
    let ran = run_tool(project, &old, &new);

    let mut edited = BTreeMap::new();
    for (path, (copy, blob)) in copies.iter().filter(|(_, (_, blob))| blob.mode != Mode::Link) {
        let now = fs::read(copy).ok();
        if now != Some(change.read(blob).context("read the scratch")?.bytes) {
            edited.insert(path.clone(), now);
        }
    }
    // A tool can bring back a file that the change deletes.
    let deleted = change.files().iter().filter(|(_, delta)| delta.new.is_none()).map(|(path, _)| path);
    edited.extend(
        deleted.filter_map(|path| Some((path.clone(), Some(fs::read(new.join(path.as_path())).ok()?)))),
    );
    if !edited.is_empty() {
        take_in(project, name, change, &edited, control).map_err(|error| Error {
            hint: format!("your edits are in {}; {}", folder.keep().join("new").display(), error.hint),
            ..error
        })?;
    }
    ran.map(|()| edited.into_keys().collect())
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes))
}

/// This is how `git difftool --dir-diff` starts the tool, which it refuses to do for folders that are not its own.
fn run_tool(project: &Project, old: &Path, new: &Path) -> Result<()> {
    let mut git = Command::new("git");
    git.arg("difftool--helper")
        .args([old, new])
        .env("GIT_DIFFTOOL_DIRDIFF", "true")
        .current_dir(project.root.path());
    match git.status() {
        Ok(status) if status.success() => Ok(()),
        failure => {
            let why = failure.map_or_else(|error| error.to_string(), |status| status.to_string());
            Err(Error::new(
                ErrorCode::NoGit,
                format_args!("git could not run a difftool ({why})"),
                "choose one with `git config diff.tool NAME`",
            ))
        }
    }
}

/// A command in the scratch writes them, since its agent may be at work there.
fn take_in(
    project: &Project,
    name: &str,
    shown: &Change,
    edited: &BTreeMap<RelPath, Option<Vec<u8>>>,
    control: &Control,
) -> Result<()> {
    let now = load_scratch(project, Some(name))?.change;
    let moved_on =
        Vec::from_iter(shown.differences(&now).into_iter().filter(|path| edited.contains_key(path)));
    if !moved_on.is_empty() {
        let message =
            format!("conflict: {} changed in the scratch while the tool was open", text::some(moved_on));
        return Err(Error::new(ErrorCode::Conflict, message, "open the tool again, and copy them over"));
    }
    let (runner, room) =
        (open_as_remembered(project, name, ConfigOf::Project, control)?, project.store.workroom()?);
    let files = room.path().join("files");
    let mut argv = vec![
        "sh".into(),
        "-c".into(),
        r#"cp -R "$0"/. . && rm -f -- "$@""#.into(),
        files.clone().into_os_string(),
    ];
    fs::create_dir(&files).context("copy the edits")?;
    for (path, bytes) in edited {
        match bytes {
            Some(bytes) => write(&files.join(path.as_path()), bytes).context("copy the edits")?,
            None => argv.push(path.as_path().into()),
        }
    }
    let job = Job { read: vec![room.path().into()], ..runner.job(Program::Argv(argv), None) };
    let mut slot = Slot::open_beside(&runner, Keep::Named(name), Default::default())?.existing()?;
    let ran = Visit::new(&runner, "edits in a difftool", false)
        .pay(&mut slot, |stage| execute(stage, &job, None, &mut |_, _| Ok(())))?
        .result?;
    ran.passed.then_some(()).ok_or_else(|| {
        Error::new(
            ErrorCode::Io,
            "the scratch did not take the edits",
            "copy them in with `sandbox run --scratch`",
        )
    })
}
