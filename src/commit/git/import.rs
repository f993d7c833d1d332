//! Takes a scratch's commits in. They come as a pack that was made inside the fence, and nothing of it reaches the
//! user's repository before git has checked it and it has been searched for secrets.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use aho_corasick::AhoCorasick;

use super::host::{HostGit, output};
use crate::support::error::{Context, Error, Result};

impl HostGit<'_> {
    /// Recent commits of the repository, whose objects a pack can leave out.
    pub fn known_commits(&self) -> Result<Vec<String>> {
        let ids = self.ask(&["rev-list", "--all", "--max-count=500"])?;
        Ok(ids.lines().map(String::from).chain(self.resolve("HEAD")?).collect())
    }

    /// Gives the commits that lead to `tip` and that no ref of the repository has, oldest first and without merges.
    pub fn import(&self, pack: &Path, tip: &str, secrets: &[Vec<u8>]) -> Result<Vec<String>> {
        let room = self.project.store.workroom()?;
        let (apart, alternates) = (room.path(), room.path().join("info/alternates"));
        let known = self.repository.common.join("objects");
        fs::create_dir(apart.join("info"))
            .and_then(|()| fs::write(&alternates, known.as_os_str().as_encoded_bytes()))
            .context("make a folder for the scratch's commits")?;
        let open = || File::open(pack).context("read the scratch's commits");
        let mut check = self.command(&["index-pack", "--strict", "--stdin"]);
        output(check.env("GIT_OBJECT_DIRECTORY", apart).stdin(open()?)).map_err(|error| {
            let message = format!("the scratch's commits are not sound: {}", error.message);
            Error::refused(
                "bad_commits",
                message,
                "make them again in the scratch, or land without -m and --branch",
            )
        })?;
        fs::remove_file(alternates).context("read the scratch's commits")?;
        if !secrets.is_empty() && self.holds_any(apart, secrets)? {
            return Err(Error::refused(
                crate::oracle::SECRET_IN_CHANGE,
                "a commit of the scratch holds a granted secret",
                "rewrite its history there, as with `git reset --soft`, or land without -m and --branch",
            ));
        }
        output(self.command(&["unpack-objects", "-q", "--strict"]).stdin(open()?))?;
        let tip = format!("{tip}^{{commit}}");
        let ids =
            self.ask(&["rev-list", "--reverse", "--topo-order", "--no-merges", &tip, "--not", "--all"])?;
        Ok(ids.lines().map(String::from).collect())
    }

    /// Searches every object in a folder: contents, names and messages.
    fn holds_any(&self, objects: &Path, secrets: &[Vec<u8>]) -> Result<bool> {
        let search = || {
            let finder = AhoCorasick::new(secrets).map_err(std::io::Error::other)?;
            let mut command =
                self.command(&["--no-replace-objects", "cat-file", "--batch", "--batch-all-objects"]);
            command.env("GIT_OBJECT_DIRECTORY", objects).stdout(Stdio::piped()).stderr(Stdio::null());
            let mut git = command.spawn()?;
            let found = git.stdout.take().and_then(|all| finder.stream_find_iter(all).next()).transpose();
            match (found, git.wait()?) {
                (Ok(None), status) if !status.success() => Err(std::io::Error::other(status.to_string())),
                (found, _) => found.map(|found| found.is_some()),
            }
        };
        search().context("search the scratch's commits for secrets")
    }
}
