//! Takes a scratch's commits in. They come as a pack that was made inside the fence, and nothing of it reaches the
//! user's repository before git has checked it and it has been searched for secrets.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::process::Stdio;

use super::host::{HostGit, output};
use crate::project::policy::SecretMark;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::tree::{RelPath, Root, walk};

/// What the user has made. The reflogs hold what they have amended or reset away since a scratch began.
const USERS: [&str; 2] = ["--all", "--reflog"];

/// Commits that a scratch may have started from, whose objects a pack can leave out.
pub(crate) fn known_commits(git: &HostGit<'_>) -> Result<Vec<String>> {
    let list = |which| git.ask(&[&["rev-list", which], &USERS[..]].concat());
    Ok(list("--no-walk")?.lines().chain(list("--max-count=500")?.lines()).map(String::from).collect())
}

/// Reads `pack` from where it stands, and adds its objects to the repository.
pub(crate) fn take_in(git: &HostGit<'_>, mut pack: File, secrets: &[SecretMark]) -> Result<()> {
    let room = git.project.store.workroom()?;
    let (apart, alternates) = (room.path(), room.path().join("info/alternates"));
    let known = git.repository.common.join("objects");
    fs::create_dir(apart.join("info"))
        .and_then(|()| fs::write(&alternates, known.as_os_str().as_encoded_bytes()))
        .context("make a folder for the scratch's commits")?;
    let start = pack.stream_position().context("read the scratch's commits")?;
    let mut open = || {
        pack.seek(SeekFrom::Start(start)).and_then(|_| pack.try_clone()).context("read the scratch's commits")
    };
    let mut check = git.command(&["index-pack", "--strict", "--stdin"]);
    output(check.env("GIT_OBJECT_DIRECTORY", apart).stdin(open()?)).map_err(|error| {
        let message = format!("the scratch's commits are not sound: {}", error.message);
        Error::new(
            ErrorCode::BadCommits,
            message,
            "make them again in the scratch, or land without -m and --branch",
        )
    })?;
    fs::remove_file(alternates).context("read the scratch's commits")?;
    if !secrets.is_empty() && holds_any(git, apart, secrets)? {
        return Err(secret_in_history());
    }
    output(git.command(&["unpack-objects", "-q", "--strict"]).stdin(open()?)).map(drop)
}

/// The commits that lead to `tip` and that are not the user's, oldest first and along first parents. The scratch started
/// from the commit `start`, and they are to lie on `onto`.
pub(crate) fn own_commits(
    git: &HostGit<'_>,
    tip: &str,
    start: Option<&str>,
    onto: Option<&str>,
) -> Result<Vec<String>> {
    let tip = format!("{tip}^{{commit}}");
    let list = |which: &[&str]| {
        git.ask(
            &[&["rev-list", "--reverse", "--topo-order", "--first-parent", "--ignore-missing"], which]
                .concat(),
        )
    };
    let own = list(&[&tip, "--not", "--all", start.unwrap_or("--reflog")])?;
    // An earlier landing of this scratch may have made some of them again, with other ids.
    let fresh =
        onto.map(|onto| list(&["--cherry-pick", "--right-only", &format!("{onto}...{tip}")])).transpose()?;
    let is_fresh = |id: &&str| fresh.as_ref().is_none_or(|fresh| fresh.contains(id));
    Ok(own.lines().filter(is_fresh).map(String::from).collect())
}

/// Adds the large files that a scratch has stored in `own`, its `lfs/objects`. Each has to be what its name says.
pub(crate) fn take_large_files(
    git: &HostGit<'_>,
    (own, top): (&Root, &RelPath),
    secrets: &[SecretMark],
) -> Result<()> {
    let mut holds_secret = false;
    let take = |path: &RelPath, _: &_| {
        let (name, store) = (String::from_utf8_lossy(path.name()), git.repository.common.join("lfs/objects"));
        let Some(place) = (name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then(|| store.join(&name[..2]).join(&name[2..4]).join(&*name))
        else {
            return Ok(true);
        };
        if let Some((mut file, _)) = own.file(path).ok().filter(|_| !place.exists()) {
            fs::create_dir_all(&store)?;
            let mut copy = tempfile::NamedTempFile::new_in(&store)?;
            io::copy(&mut file, &mut copy).and_then(|_| copy.rewind())?;
            holds_secret |= !secrets.is_empty() && shows_any(BufReader::new(copy.as_file()), secrets)?;
            let entry = Root::open(&store)?
                .entry(&RelPath::ROOT.join(copy.path().file_name().unwrap_or_default().as_encoded_bytes()))?;
            if !holds_secret && entry.is_some_and(|entry| entry.sha256.to_string() == name) {
                fs::create_dir_all(place.parent().unwrap_or(&store))?;
                copy.persist(place)?;
            }
        }
        Ok(false)
    };
    walk(own, top, take).context("take the scratch's large files in")?;
    if holds_secret { Err(secret_in_history()) } else { Ok(()) }
}

fn secret_in_history() -> Error {
    let hint = "rewrite its history there, as with `git reset --soft`, or land without -m and --branch";
    Error::new(ErrorCode::SecretInChange, "a commit of the scratch holds a granted secret", hint)
}

/// Searches every object in a folder: contents, names and messages.
fn holds_any(git: &HostGit<'_>, objects: &Path, secrets: &[SecretMark]) -> Result<bool> {
    let search = || {
        let mut command =
            git.command(&["--no-replace-objects", "cat-file", "--batch", "--batch-all-objects"]);
        command.env("GIT_OBJECT_DIRECTORY", objects).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn()?;
        let found = child.stdout.take().map_or(Ok(false), |all| shows_any(BufReader::new(all), secrets));
        match (found, child.wait()?) {
            (Ok(false), status) if !status.success() => Err(io::Error::other(status.to_string())),
            (found, _) => found,
        }
    };
    search().context("search the scratch's commits for secrets")
}

fn shows_any(mut stream: impl BufRead, secrets: &[SecretMark]) -> io::Result<bool> {
    let (longest, mut window) = (secrets.iter().map(|secret| secret.size).max().unwrap_or(0), Vec::new());
    while let chunk @ [_, ..] = stream.fill_buf()? {
        window.drain(..window.len().saturating_sub(longest));
        window.extend_from_slice(chunk);
        let size = chunk.len();
        stream.consume(size);
        if secrets.iter().any(|secret| secret.is_in(&window)) {
            return Ok(true);
        }
    }
    Ok(false)
}
