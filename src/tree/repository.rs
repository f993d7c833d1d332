//! Finds the git folders of a work tree and what is checked out there, and says how git is started on the host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::support::host::Host;

/// The git folders of a work tree.
#[derive(Clone, Debug)]
pub(crate) struct Repository {
    pub top: PathBuf,
    /// Holds the index; outside the work tree for a linked worktree or a submodule.
    pub git: PathBuf,
    /// Holds the objects and the config.
    pub common: PathBuf,
}

/// A caller that is itself a git hook has these set, for a repository that may be another.
const LOCATIONS: [&str; 7] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_ATTR_SOURCE",
];

/// A point in a repository's history. Outside a repository it has neither part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    /// Without `refs/heads/`. `None` for a commit by itself.
    pub branch: Option<String>,
    /// `None` before a branch's first commit.
    pub commit: Option<String>,
}

impl Repository {
    /// Hooks and the file monitor are off, since a change can land either.
    pub fn git(&self, host: &Host, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        let vars = host.vars.iter().filter(|(name, _)| LOCATIONS.iter().all(|own| name != own));
        command.env_clear().envs(vars).env("GIT_OPTIONAL_LOCKS", "0").env("GIT_LITERAL_PATHSPECS", "1");
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        command.args(args).current_dir(&self.top).stdin(Stdio::null());
        command
    }

    /// Writes files to `folder/files` as a checkout would, with their filters and line ends. `entries` are in the form of
    /// `update-index -z --index-info`.
    pub fn check_out(&self, host: &Host, entries: &[u8], folder: &Path) -> io::Result<PathBuf> {
        let (list, files) = (folder.join("entries"), folder.join("files"));
        fs::create_dir(&files).and_then(|()| fs::write(&list, entries))?;
        let prefix = format!("--prefix={}/", files.display());
        for args in [["update-index", "-z", "--index-info"], ["checkout-index", "--all", &prefix]] {
            let mut command =
                self.git(host, &["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"]);
            let output = command
                .args(args)
                .env("GIT_INDEX_FILE", folder.join("index"))
                .stdin(fs::File::open(&list)?)
                .output()?;
            if !output.status.success() {
                return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
            }
        }
        Ok(files)
    }

    pub fn has_reftable(&self) -> bool {
        self.common.join("reftable").exists()
    }

    /// What is checked out. Each entry into a scratch asks this, so git is started only where its files do not say.
    pub fn head(&self, host: &Host) -> Head {
        let read = |file: PathBuf| fs::read_to_string(file).ok().map(|text| text.trim().to_owned());
        let ask = |args: &[&str]| {
            let output = self.git(host, args).output().ok().filter(|output| output.status.success())?;
            Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        };
        let name = match read(self.git.join("HEAD")) {
            _ if self.has_reftable() => ask(&["symbolic-ref", "--quiet", "HEAD"]),
            head => head.and_then(|head| Some(head.strip_prefix("ref: ")?.to_owned())),
        };
        let loose =
            name.as_ref().and_then(|name| read(self.common.join(name))).filter(|id| !id.starts_with("ref:"));
        Head {
            commit: loose.or_else(|| ask(&["rev-parse", "--quiet", "--verify", "HEAD"])),
            branch: name.and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned())),
        }
    }

    /// The repository whose work tree starts at `top`.
    pub fn at(top: &Path) -> Option<Self> {
        let pointer = |file: PathBuf, prefix: &[u8]| {
            let text = fs::read(&file).ok()?;
            let target = OsStr::from_bytes(text.strip_prefix(prefix)?.trim_ascii());
            file.parent()?.join(target).canonicalize().ok()
        };
        let git = pointer(top.join(".git"), b"gitdir:").unwrap_or_else(|| top.join(".git"));
        let common = pointer(git.join("commondir"), b"").unwrap_or_else(|| git.clone());
        (git.join("HEAD").exists() && common.join("objects").is_dir()).then(|| Self {
            top: top.into(),
            git,
            common,
        })
    }

    /// The nearest repository at or above `folder`.
    pub fn around(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(Self::at)
    }
}
