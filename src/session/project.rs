//! Finds the project and its part of the store, and first of all settles an interrupted commit.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::commit;
use crate::project::config::{self, Config};
use crate::project::store::Store;
use crate::support::cancel::Cancel;
use crate::support::document;
use crate::support::error::{Error, Result};
use crate::support::host::Host;
use crate::tree::{RelPath, Root};

#[derive(Clone)]
pub(crate) struct Project {
    pub host: Host,
    pub root: Arc<Root>,
    pub store: Store,
    /// The caller's folder, or the root if that lies outside.
    pub cwd: RelPath,
    /// What was done about an interrupted commit.
    pub recovered: Option<String>,
}

impl Project {
    /// `named`, else the nearest folder upward with `sandbox.toml` or `.git`, else the current one.
    pub fn locate(host: &Host, named: Option<&Path>) -> PathBuf {
        let marked = |folder: &&Path| folder.join(config::FILE).exists() || folder.join(".git").exists();
        named.map_or_else(
            || host.cwd.ancestors().find(marked).unwrap_or(&host.cwd).to_owned(),
            |named| host.resolve(named),
        )
    }

    pub fn open(host: Host, named: Option<&Path>, cancel: &Cancel) -> Result<Self> {
        let top = Self::locate(&host, named);
        let root = Root::open(&top).map_err(|error| {
            Error::refused(
                "project_not_found",
                format_args!("cannot open the project {}: {error}", top.display()),
                "name a folder that exists",
            )
        })?;
        let store = Store::open(&host, &top)?;
        let recovered = commit::recover(&root, &store, cancel)?;
        store.sweep();
        let cwd = RelPath::within(&top, &host.cwd).unwrap_or_default();
        Ok(Self { host, root: Arc::new(root), store, cwd, recovered })
    }

    pub fn config(&self) -> Result<Config> {
        document::read(&self.root.path().join(config::FILE))?
            .map_or_else(|| Ok(Config::default()), |source| Config::parse(&source))
    }

    /// The user's own ignore file, as git finds it.
    pub(super) fn global_ignores(&self) -> Option<PathBuf> {
        let (home, folder) = (self.host.home()?, self.host.xdg("XDG_CONFIG_HOME", ".config")?.join("git"));
        let named = [home.join(".gitconfig"), folder.join("config")].iter().find_map(|file| {
            let text = std::fs::read_to_string(file).ok()?;
            let mut pairs = text.lines().filter_map(|line| line.split_once('='));
            let value = pairs
                .rfind(|(key, _)| key.trim().eq_ignore_ascii_case("excludesfile"))?
                .1
                .trim()
                .trim_matches('"');
            Some(value.strip_prefix("~/").map_or_else(|| value.into(), |rest| home.join(rest)))
        });
        Some(named.unwrap_or_else(|| folder.join("ignore")))
    }
}
