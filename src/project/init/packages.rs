//! The steps that let a change add a dependency, and the registries that they need. It reads the project and the user's
//! settings for their tools.

use std::collections::BTreeSet;
use std::net::ToSocketAddrs;

use regex::Regex;

use super::survey::ProjectSurvey;
use crate::fence::{Grants, is_public};

const MOST_HOSTS: usize = 12;

/// One package manager.
pub(super) struct Manager {
    manifests: &'static str,
    lockfile: &'static str,
    /// Brings the lock file up to date.
    lock: &'static str,
    install: &'static str,
    /// Installs without a lock file in the source.
    install_unlocked: &'static str,
    registry: &'static Registry,
}

struct Registry {
    hosts: &'static [&'static str],
    /// A pattern for the names of the variables and files that hold the user's settings.
    settings: &'static str,
    own_settings: &'static [&'static str],
    /// A pattern for a setting that takes the place of `hosts`.
    replaced: &'static str,
}

const NPM_REGISTRY: Registry = Registry {
    hosts: &["registry.npmjs.org"],
    settings: r"(?i)npmrc$|pnpm/|^npm_config_registry$",
    own_settings: &[".npmrc"],
    replaced: r"(?mi)^\s*(npm_config_)?registry\s*=",
};

pub(super) const NPM: Manager = Manager {
    manifests: "**/package.json",
    lockfile: "package-lock.json",
    lock: "npm install --package-lock-only --ignore-scripts",
    install: "npm ci",
    install_unlocked: "npm install --no-package-lock",
    registry: &NPM_REGISTRY,
};

pub(super) const PNPM: Manager = Manager {
    lockfile: "pnpm-lock.yaml",
    lock: "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
    install: "pnpm install --frozen-lockfile --config.confirm-modules-purge=false",
    install_unlocked: "pnpm install --no-lockfile --config.confirm-modules-purge=false",
    ..NPM
};

pub(super) const CARGO: Manager = Manager {
    manifests: "**/Cargo.toml",
    lockfile: "Cargo.lock",
    lock: "cargo metadata --format-version 1 >/dev/null",
    install: "cargo fetch --locked",
    install_unlocked: "cargo fetch",
    registry: &Registry {
        hosts: &["index.crates.io", "static.crates.io"],
        settings: r"cargo/config",
        own_settings: &[".cargo/config.toml"],
        replaced: "replace-with",
    },
};

/// What the user has installed beside the locked packages stays, such as a test runner that is an extra.
pub(super) const UV: Manager = Manager {
    manifests: "**/pyproject.toml",
    lockfile: "uv.lock",
    lock: "uv lock",
    install: "uv sync --frozen --inexact",
    install_unlocked: "uv sync --inexact",
    registry: &Registry {
        hosts: &["pypi.org", "files.pythonhosted.org"],
        settings: r"uv\.toml$|^UV_.*INDEX",
        own_settings: &["uv.toml"],
        replaced: r"(?m)^(index-url|default\s*=\s*true|UV_DEFAULT_INDEX|UV_INDEX_URL)",
    },
};

pub(super) const GO: Manager = Manager {
    manifests: "go.mod",
    lockfile: "go.sum",
    lock: "go mod download all",
    install: "go mod download",
    install_unlocked: "go mod download",
    registry: &Registry {
        hosts: &["proxy.golang.org", "sum.golang.org"],
        settings: r"go/env$|^GO(PROXY|SUMDB)$",
        own_settings: &[],
        replaced: r"(?m)^GOPROXY=(https?://[^p]|file:|off)",
    },
};

/// The steps for one project.
pub(super) struct Packages {
    /// The command, its inputs and what it writes.
    prepare: Option<(&'static str, &'static str, &'static str)>,
    setup: (&'static str, Vec<&'static str>),
    pub hosts: BTreeSet<String>,
}

impl Packages {
    /// `grants` are those of the default fence, which hold the user's settings without their logins.
    pub fn of(manager: &Manager, survey: &ProjectSurvey<'_>, grants: &Grants) -> Self {
        let &Manager { manifests, lockfile, lock, install, install_unlocked, registry } = manager;
        let is_locked = survey.files_ending(lockfile).any(|file| file.as_os_str() == lockfile);
        let hosts = registry.hosts_for(
            survey,
            grants,
            survey.read(lockfile).filter(|_| is_locked).unwrap_or_default(),
        );
        match is_locked {
            true => Self {
                prepare: Some((lock, manifests, lockfile)),
                setup: (install, vec![manifests, lockfile]),
                hosts,
            },
            false => Self { prepare: None, setup: (install_unlocked, vec![manifests]), hosts },
        }
    }

    pub fn tables(&self) -> String {
        let (hosts, (run, inputs)) =
            (toml::Value::from(Vec::from_iter(self.hosts.iter().cloned())), &self.setup);
        let prepare = self.prepare.iter().map(|(run, inputs, writes)| {
            format!("[[prepare]]\nrun = {run:?}\ninputs = [{inputs:?}]\nwrites = [{writes:?}]\nallow_hosts = {hosts}\n\n")
        });
        prepare.collect::<String>()
            + &format!("[[setup]]\nrun = {run:?}\ninputs = {inputs:?}\nallow_hosts = {hosts}\n\n")
    }
}

impl Registry {
    fn hosts_for(&self, survey: &ProjectSurvey<'_>, grants: &Grants, locked: String) -> BTreeSet<String> {
        let has = |pattern: &str, text: &str| Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text));
        let variables = grants
            .env
            .iter()
            .map(|(name, value)| (name.to_string_lossy(), format!("{}={}", name.display(), value.display())));
        let files = grants.copies.iter().map(|(path, text)| (path.to_string_lossy(), text.clone()));
        let users = Vec::from_iter(
            variables.chain(files).filter(|(name, _)| has(self.settings, name)).map(|(_, text)| text),
        )
        .join("\n");
        let projects =
            Vec::from_iter(self.own_settings.iter().filter_map(|file| survey.read(file))).join("\n");

        let mut hosts = hosts_in(&users, "");
        if ![&users, &projects].iter().any(|text| has(self.replaced, text)) {
            hosts.extend(self.hosts.iter().map(ToString::to_string));
        }
        // The proxy reaches a private address only where that is granted too, and only the user's own word is taken for one.
        hosts.extend(Vec::from_iter(hosts.iter().flat_map(|host| private_addresses(host))));
        let downloads = hosts_in(&locked, r#"(?:"resolved": "|url = "|registry = "|tarball: )"#);
        hosts.extend(hosts_in(&projects, "").into_iter().chain(downloads).take(MOST_HOSTS));
        hosts
    }
}

/// Those of the URLs that follow the pattern `before`, outside comments.
fn hosts_in(text: &str, before: &str) -> BTreeSet<String> {
    let Ok(url) = Regex::new(&format!(r"{before}https?://(?:[^/@\s]*@)?([\w.-]+(?::\d+)?)")) else {
        return BTreeSet::new();
    };
    let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    lines.flat_map(|line| url.captures_iter(line)).map(|found| found[1].to_owned()).collect()
}

fn private_addresses(host: &str) -> Vec<String> {
    let (name, port) = host.split_once(':').map_or((host, None), |(name, port)| (name, port.parse().ok()));
    let found = (name, port.unwrap_or(443))
        .to_socket_addrs()
        .into_iter()
        .flatten()
        .filter(|address| name != "localhost" && !is_public(address.ip()));
    found.map(|address| if port.is_some() { address.to_string() } else { address.ip().to_string() }).collect()
}
