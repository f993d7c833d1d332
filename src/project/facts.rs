//! The read-only facts of one project: where it is, its part of the state folder, its config and its ignore rules.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::config::{self, Config};
use super::store::Store;
use super::trust::Widening;
use crate::support::control::Control;
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::host::Host;
use crate::support::{document, text};
use crate::tree::{Head, Ignores, RelPath, Repository, Root};

#[derive(Clone)]
pub(crate) struct Project {
    pub host: Host,
    pub root: Arc<Root>,
    pub store: Store,
    /// The caller's folder, or the root if that lies outside.
    pub cwd: RelPath,
    /// Without the keys that are not trusted. It is empty until `configured`, so that a broken config never keeps
    /// a user from their scratches.
    pub config: Config,
    pub ignores: Ignores,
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

    pub fn find(host: Host, named: Option<&Path>, control: &Control) -> Result<Self> {
        let top = Self::locate(&host, named);
        let root = Root::open(&top).map_err(|error| {
            Error::new(
                ErrorCode::ProjectNotFound,
                format_args!("cannot open the project {}: {error}", top.display()),
                "name a folder that exists",
            )
        })?;
        let store = Store::open(&host, &top)?;
        let cwd = RelPath::within(&top, &host.cwd).unwrap_or_default();
        Ok(Self {
            host,
            root: Arc::new(root.stopped_by(&control.cancel)),
            store,
            cwd,
            config: Config::default(),
            ignores: Ignores::default(),
        })
    }

    /// Reads the config from the real tree, never from a scratch.
    pub fn read_config(&self) -> Result<Config> {
        document::read(&self.root.path().join(config::FILE))?
            .map_or_else(|| Ok(Config::default()), |source| Config::parse(&source))
    }

    /// Takes a config on. What widens the fence counts only if the user trusts it, lastingly or `this_once`.
    pub fn configured(mut self, config: Config, this_once: bool, control: &Control) -> Result<Self> {
        let widening = Widening::of(&config, self.root.path())?;
        self.config = if this_once || widening.is_trusted(&self.store)? {
            config
        } else {
            control.warn_now(format!(
                "{} widens the fence, which has no effect until you run `sandbox trust`: {}",
                config::FILE,
                text::visible(&widening.lines.join("; "))
            ));
            widening.without
        };
        self.ignores.host = Some(self.host.clone());
        self.ignores.patterns.clone_from(&self.config.ignore);
        Ok(self)
    }

    /// What the user has checked out.
    pub fn head(&self) -> Head {
        Repository::around(self.root.path()).map(|repository| repository.head(&self.host)).unwrap_or_default()
    }

    /// A pattern may name the project's own folder first.
    pub fn relative<'a>(&self, pattern: &'a str) -> &'a str {
        let top = self.root.path().to_str().and_then(|top| pattern.strip_prefix(top)?.strip_prefix('/'));
        top.unwrap_or(pattern)
    }

    /// A path or a glob that starts in the caller's folder, as with git, as one that starts at the root.
    pub fn rooted(&self, path: &str) -> String {
        let mut full = self.cwd.clone();
        for name in self.relative(path).split('/').filter(|name| !matches!(*name, "" | ".")) {
            full = if name == ".." { full.parent() } else { full.join(name) };
        }
        if path.starts_with('/') { self.relative(path).into() } else { full.into() }
    }

    /// Names a report or a journal, which is neither change nor drift. Gives its absolute path.
    pub fn name_output(&mut self, path: &Path) -> Result<PathBuf> {
        let path = self.host.resolve(path);
        match RelPath::within(self.root.path(), &path) {
            Some(inner) if inner.is_root() => {
                return Err(Error::usage(
                    "the project itself cannot hold the output",
                    "name a folder inside it or elsewhere",
                ));
            }
            inner => self.ignores.outputs.extend(inner),
        }
        Ok(path)
    }
}
