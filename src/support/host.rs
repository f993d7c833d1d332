//! What the caller's process knows of its surroundings, gathered once and passed down.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::support::error::{Context, Result};

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub vars: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
    /// The program that serves as the fence's helper.
    pub helper: PathBuf,
}

impl Host {
    /// Only the two ways in call this: the command line and the library's face.
    pub fn of_this_process() -> Result<Self> {
        let cwd = std::env::current_dir().context("find the current folder")?;
        Ok(Self { vars: std::env::vars_os().collect(), cwd, helper: "/proc/self/exe".into() })
    }

    /// An empty variable counts as unset.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.vars.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// A variable that holds an absolute path.
    pub fn path_var(&self, name: &str) -> Option<&Path> {
        self.var(name).map(Path::new).filter(|path| path.is_absolute())
    }

    pub fn home(&self) -> Option<&Path> {
        self.path_var("HOME").filter(|home| home.parent().is_some())
    }

    /// An XDG folder, or its default below the home folder.
    pub fn xdg(&self, name: &str, default: &str) -> Option<PathBuf> {
        self.path_var(name).map(PathBuf::from).or_else(|| Some(self.path_var("HOME")?.join(default)))
    }

    /// The absolute folders on PATH.
    pub fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        let path = self.var("PATH").unwrap_or(OsStr::new("/usr/local/bin:/usr/bin:/bin"));
        std::env::split_paths(path).filter(|folder| folder.is_absolute())
    }

    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let folders = std::env::join_paths(self.search_path().chain(["/bin".into()])).ok()?;
        which::which_in_global(program, Some(folders)).ok()?.next()
    }

    /// A path that the user named, absolute and with the symlinks resolved in as much of it as exists.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let path = self.cwd.join(path);
        let known = path
            .ancestors()
            .find_map(|part| Some((part.canonicalize().ok()?, path.strip_prefix(part).ok()?)));
        let Some((mut resolved, rest)) = known else { return path };
        for name in rest {
            if name == ".." {
                resolved.pop();
            } else {
                resolved.push(name);
            }
        }
        resolved
    }
}

/// The user and group that this process acts as.
pub(crate) fn owner() -> (u32, u32) {
    (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
}

/// A number from `/proc/self/status`.
fn status(field: &str, radix: u32) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix(field))?.trim(), radix).ok()
}

/// The bits that new files lose. The system call cannot read them without setting them.
pub(crate) fn umask() -> u32 {
    status("Umask:", 8).map_or(0o022, |bits| bits as u32)
}

/// Whether this process ignores a signal.
pub(crate) fn ignores(signal: i32) -> bool {
    status("SigIgn:", 16).is_some_and(|set| set >> (signal - 1) & 1 == 1)
}

/// Whether the kernel is this version or a later one.
pub(crate) fn kernel_is(major: u32, minor: u32) -> bool {
    let name = rustix::system::uname();
    let release = name.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
    (numbers.next(), numbers.next()) >= (Some(major), Some(minor))
}
