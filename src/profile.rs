//! Profiles: what a fence shows and allows. Parses and merges them; those in `sandbox-profiles/` are compiled in.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::host::Host;
use crate::units::{Size, Span};
use crate::{document, text};

const BUILT_IN: [(&str, &str); 8] = [
    ("default", include_str!("../sandbox-profiles/default.toml")),
    ("strict", include_str!("../sandbox-profiles/strict.toml")),
    ("networked", include_str!("../sandbox-profiles/networked.toml")),
    ("claude-code", include_str!("../sandbox-profiles/claude-code.toml")),
    ("codex", include_str!("../sandbox-profiles/codex.toml")),
    ("gemini", include_str!("../sandbox-profiles/gemini.toml")),
    ("aider", include_str!("../sandbox-profiles/aider.toml")),
    ("opencode", include_str!("../sandbox-profiles/opencode.toml")),
];

/// Which network a command sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Network {
    /// A private loopback and nothing else.
    #[default]
    None,
    /// The host's own network.
    Host,
}

/// Bounds on one command. Zero is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limits {
    pub time: Option<Span>,
    pub memory: Option<Size>,
    pub processes: Option<u64>,
    pub file_size: Option<Size>,
    pub output: Option<Size>,
    pub scratch: Option<Size>,
}

impl Limits {
    /// These limits, and `other`'s where these are silent.
    fn or(self, other: Self) -> Self {
        Self {
            time: self.time.or(other.time),
            memory: self.memory.or(other.memory),
            processes: self.processes.or(other.processes),
            file_size: self.file_size.or(other.file_size),
            output: self.output.or(other.output),
            scratch: self.scratch.or(other.scratch),
        }
    }
}

/// What the fence shows and allows.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Profile {
    /// The format's version: 1.
    pub version: Option<u32>,
    /// The profile that this one adds to; `default` if absent.
    pub extends: Option<String>,
    /// Host paths that can be read.
    pub read: Vec<String>,
    /// Host paths whose writes reach the host.
    pub write: Vec<String>,
    /// Host folders whose writes are thrown away.
    pub cache: Vec<String>,
    /// Paths that cannot be read, even below one that can.
    pub hide: Vec<String>,
    /// Variables that pass: `NAME`, `PREFIX*` or `NAME=VALUE`.
    pub env: Vec<String>,
    pub network: Option<Network>,
    /// `HOST` or `HOST:PORT`, reached through the proxy.
    pub allow_hosts: Vec<String>,
    /// Ports of the host's loopback that appear on the fence's.
    pub forward_ports: Vec<u16>,
    pub limits: Limits,
    /// The files that it was read from.
    #[serde(skip)]
    pub sources: Vec<PathBuf>,
}

impl Profile {
    pub fn is_built_in(name: &str) -> bool {
        BUILT_IN.iter().any(|(known, _)| *known == name)
    }

    /// Whether a profile of this name allows nothing that `default` does not.
    pub fn is_narrow(name: &str) -> bool {
        matches!(name, "default" | "strict")
    }

    /// Loads a built-in profile, or a file relative to `folder`, with all that it extends.
    pub fn load(name: &str, folder: &Path) -> Result<Self> {
        let mut chain = Vec::new();
        let mut next = Some((name.to_owned(), folder.to_owned()));
        while let Some((name, folder)) = next.take() {
            if chain.len() == 16 {
                return Err(Error::refused(
                    "bad_config",
                    format_args!("profile {name} extends itself"),
                    "remove the cycle",
                ));
            }
            let file = folder.join(&name);
            let mut profile: Self = match BUILT_IN.iter().find(|(known, _)| *known == name) {
                Some((_, source)) => document::toml(&name, source)?,
                None => Self {
                    sources: vec![file.clone()],
                    ..document::toml(&name, &document::read(&file)?.ok_or_else(|| unknown(&name))?)?
                },
            };
            document::check_version(&name, profile.version)?;
            if name != "strict" {
                let parent = profile.extends.take().unwrap_or_else(|| "default".into());
                next = Some((parent, file.parent().unwrap_or(&folder).to_owned()));
            }
            chain.push(profile);
        }
        Ok(chain.into_iter().rfold(Self::default(), Self::with))
    }

    /// Lists add up, and single values of `more` win.
    pub fn with(mut self, more: Self) -> Self {
        self.hide
            .retain(|path| ![&more.read, &more.write, &more.cache].iter().any(|list| list.contains(path)));
        self.sources.extend(more.sources);
        self.read.extend(more.read);
        self.write.extend(more.write);
        self.cache.extend(more.cache);
        self.hide.extend(more.hide);
        self.env.extend(more.env);
        self.allow_hosts.extend(more.allow_hosts);
        self.forward_ports.extend(more.forward_ports);
        Self { network: more.network.or(self.network), limits: more.limits.or(self.limits), ..self }
    }

    /// Takes out the keys that widen a fence, and gives them.
    pub fn take_widening(&mut self) -> Self {
        let network = self.network.filter(|&network| network == Network::None);
        let narrow = Self {
            hide: std::mem::take(&mut self.hide),
            limits: self.limits,
            network,
            sources: self.sources.clone(),
            ..Self::default()
        };
        let wide = std::mem::replace(self, narrow);
        Self {
            version: None,
            limits: Limits::default(),
            network: wide.network.filter(|_| network.is_none()),
            ..wide
        }
    }

    /// Fills in `~`, variables and relative paths, which start at the project's root.
    pub fn resolve(&self, host: &Host, project: &Path) -> Result<Grants> {
        let paths =
            |list: &[String]| list.iter().filter_map(|path| expand(path, host, project)).collect::<Vec<_>>();
        let (read, write, cache, mut hide) =
            (paths(&self.read), paths(&self.write), paths(&self.cache), paths(&self.hide));
        // A grant that spells a hidden path out shows it.
        let named = self
            .read
            .iter()
            .chain(&self.write)
            .filter(|path| path.starts_with('/') && !self.hide.contains(path));
        let named: Vec<_> = named.filter_map(|path| expand(path, host, project)).collect();
        hide.retain(|hidden| !named.iter().any(|path| path.as_os_str() == hidden.as_os_str()));
        let mut env = BTreeMap::new();
        for entry in &self.env {
            if entry.is_empty() || entry.starts_with('=') || entry.contains('\0') {
                return Err(Error::usage(
                    format_args!("`{entry}` names no variable"),
                    "write NAME or NAME=VALUE",
                ));
            } else if let Some((name, value)) = entry.split_once('=') {
                env.insert(name.into(), value.into());
            } else if let Some(prefix) = entry.strip_suffix('*') {
                let passing =
                    host.vars.iter().filter(|(name, _)| name.as_bytes().starts_with(prefix.as_bytes()));
                env.extend(passing.map(|(name, value)| (name.clone(), value.clone())));
            } else if let Some(value) = host.vars.get(&OsString::from(entry)) {
                env.insert(entry.into(), value.clone());
            }
        }
        Ok(Grants {
            read,
            write,
            cache,
            hide,
            env,
            network: self.network.unwrap_or_default(),
            allow_hosts: self.allow_hosts.clone(),
            forward_ports: self.forward_ports.clone(),
            limits: self.limits,
        })
    }
}

fn unknown(name: &str) -> Error {
    let names = BUILT_IN.map(|(name, _)| name);
    let hint = format!("name a file, or one of {}", text::some(names));
    Error::refused("unknown_profile", format_args!("profile `{name}` not found"), hint)
}

/// `None` where the path starts with a variable that is not set.
fn expand(path: &str, host: &Host, project: &Path) -> Option<PathBuf> {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let start = match first.strip_prefix('$') {
        Some(name) => host.path_var(name)?,
        None if first == "~" => host.home()?,
        None => return Some(project.join(path).components().collect()),
    };
    Some(start.join(rest).components().collect())
}

/// A profile made concrete for one host and project.
#[derive(Clone, Debug)]
pub(crate) struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub cache: Vec<PathBuf>,
    pub hide: Vec<PathBuf>,
    pub env: BTreeMap<OsString, OsString>,
    pub network: Network,
    pub allow_hosts: Vec<String>,
    pub forward_ports: Vec<u16>,
    pub limits: Limits,
}

impl Grants {
    /// The values to treat as secrets: those of variables that `default` does not pass, unless they are paths
    /// or plain words such as `production`, which ordinary source holds too.
    pub fn secrets(&self) -> Vec<Vec<u8>> {
        let ordinary = |name: &str| {
            let listed = |entry: String| {
                BUILT_IN[..2].iter().any(|(_, source)| source.contains(&format!("\"{entry}\"")))
            };
            listed(name.to_owned())
                || name.match_indices('_').any(|(at, _)| listed(format!("{}*", &name[..=at])))
                || name.eq_ignore_ascii_case("no_proxy")
        };
        let secret = |name: &str, value: &[u8]| {
            let upper = name.to_uppercase();
            let telling =
                ["KEY", "TOKEN", "SECRET", "PASS", "CRED", "AUTH"].iter().any(|word| upper.contains(word));
            let word = value.len() < 16 && value.iter().all(u8::is_ascii_alphabetic);
            let path = || value.starts_with(b"/") && Path::new(std::ffi::OsStr::from_bytes(value)).exists();
            (telling && value.len() >= 4 || value.len() >= 8 && !word) && !ordinary(name) && !path()
        };
        let values =
            self.env.iter().filter(|(name, value)| secret(&name.to_string_lossy(), value.as_bytes()));
        values.map(|(_, value)| value.as_bytes().to_vec()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_profile_loads_and_hides_the_keys() {
        for (name, _) in BUILT_IN {
            assert!(Profile::load(name, Path::new("/")).unwrap().hide.contains(&"~/.ssh".into()), "{name}");
        }
    }
}
