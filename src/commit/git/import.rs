//! Takes a scratch's commits in. They come as a pack that was made inside the fence, and nothing of it reaches the
//! user's repository before git has checked it and it has been searched for secrets.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::process::Stdio;

use super::host::{HostGit, output};
use crate::ErrorCode;
use crate::project::policy::SecretMark;
use crate::support::error::{Context, Error, Result};

/// What the user has made. The reflogs hold what they have amended or reset away since a scratch began.
const USERS: [&str; 2] = ["--all", "--reflog"];

impl HostGit<'_> {
    /// Whether the project is the whole work tree. Only then does a scratch have a copy of the repository.
    pub fn is_at_top(&self) -> bool {
        self.prefix.is_root()
    }

    /// Commits that a scratch may have started from, whose objects a pack can leave out.
    pub fn known_commits(&self) -> Result<Vec<String>> {
        let list = |which| self.ask(&[&["rev-list", which], &USERS[..]].concat());
        Ok(list("--no-walk")?.lines().chain(list("--max-count=500")?.lines()).map(String::from).collect())
    }

    /// Reads `pack` from where it stands. Gives the commits that lead to `tip` and that are not the user's, oldest first
    /// and without merges.
    pub fn import(&self, mut pack: File, tip: &str, secrets: &[SecretMark]) -> Result<Vec<String>> {
        let room = self.project.store.workroom()?;
        let (apart, alternates) = (room.path(), room.path().join("info/alternates"));
        let known = self.repository.common.join("objects");
        fs::create_dir(apart.join("info"))
            .and_then(|()| fs::write(&alternates, known.as_os_str().as_encoded_bytes()))
            .context("make a folder for the scratch's commits")?;
        let start = pack.stream_position().context("read the scratch's commits")?;
        let mut open = || {
            pack.seek(SeekFrom::Start(start))
                .and_then(|_| pack.try_clone())
                .context("read the scratch's commits")
        };
        let mut check = self.command(&["index-pack", "--strict", "--stdin"]);
        output(check.env("GIT_OBJECT_DIRECTORY", apart).stdin(open()?)).map_err(|error| {
            let message = format!("the scratch's commits are not sound: {}", error.message);
            Error::new(
                ErrorCode::BadCommits,
                message,
                "make them again in the scratch, or land without -m and --branch",
            )
        })?;
        fs::remove_file(alternates).context("read the scratch's commits")?;
        if !secrets.is_empty() && self.holds_any(apart, secrets)? {
            return Err(Error::new(
                ErrorCode::SecretInChange,
                "a commit of the scratch holds a granted secret",
                "rewrite its history there, as with `git reset --soft`, or land without -m and --branch",
            ));
        }
        output(self.command(&["unpack-objects", "-q", "--strict"]).stdin(open()?))?;
        let tip = format!("{tip}^{{commit}}");
        let list = |which: &[&str]| {
            self.ask(&[&["rev-list", "--reverse", "--topo-order", "--no-merges"], which].concat())
        };
        let own = list(&[&[&tip, "--not"], &USERS[..]].concat())?;
        // An earlier landing of this scratch may have made some of them again, with other ids.
        let fresh = |head| list(&["--cherry-pick", "--right-only", &format!("{head}...{tip}")]);
        let fresh = self.resolve("HEAD")?.map(fresh).transpose()?;
        let is_fresh = |id: &&str| fresh.as_ref().is_none_or(|fresh| fresh.contains(id));
        Ok(own.lines().filter(is_fresh).map(String::from).collect())
    }

    /// Searches every object in a folder: contents, names and messages.
    fn holds_any(&self, objects: &Path, secrets: &[SecretMark]) -> Result<bool> {
        let search = || {
            let mut command =
                self.command(&["--no-replace-objects", "cat-file", "--batch", "--batch-all-objects"]);
            command.env("GIT_OBJECT_DIRECTORY", objects).stdout(Stdio::piped()).stderr(Stdio::null());
            let mut git = command.spawn()?;
            let found = git.stdout.take().map_or(Ok(false), |all| shows_any(BufReader::new(all), secrets));
            match (found, git.wait()?) {
                (Ok(false), status) if !status.success() => Err(io::Error::other(status.to_string())),
                (found, _) => found,
            }
        };
        search().context("search the scratch's commits for secrets")
    }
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
