//! Profiles: what a fence shows and allows. Parses and merges them; those in `sandbox-profiles/` are compiled in.

mod grants;
mod keys;
mod paths;
mod settings;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use settings::ToolSettings;
pub(super) use settings::without_logins;

use crate::fence::{Limits, Network};
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::{document, text};

/// Each name with its profile, as the JSON that `build.rs` makes of it.
macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!(env!("OUT_DIR"), "/", $name, ".json")))),*] };
}

const BUILT_IN: [(&str, &str); 8] =
    built_in!["default", "strict", "networked", "claude-code", "codex", "gemini", "aider", "opencode"];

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
    /// Files of JSON with a program's login. It gets a copy, and a sound new login passes either way.
    pub logins: Vec<String>,
    /// Host folders whose writes are thrown away.
    pub cache: Vec<String>,
    /// Paths that cannot be read, even below one that can.
    pub hide: Vec<String>,
    /// Variables that pass: `NAME`, a name with one `*` in it, or `NAME=VALUE`.
    pub env: Vec<String>,
    pub keys: Vec<keys::Keys>,
    pub network: Option<Network>,
    /// `HOST` or `HOST:PORT`, reached through the proxy.
    pub allow_hosts: Vec<String>,
    /// Ports of the host's loopback that appear on the fence's.
    pub forward_ports: Vec<u16>,
    /// The tools whose settings come along, as filtered copies.
    pub settings: Vec<ToolSettings>,
    /// Where sandbox runs as root, commands see themselves as `nobody`, for programs that refuse root.
    pub drop_root: bool,
    pub limits: Limits,
    /// What was hidden or granted after the settings were listed. No copy takes the place of such a file.
    #[serde(skip)]
    pub withheld: Vec<String>,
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
                return Err(Error::new(
                    ErrorCode::BadConfig,
                    format_args!("profile {name} extends itself"),
                    "remove the cycle",
                ));
            }
            let file = folder.join(&name);
            let mut profile: Self = match BUILT_IN.iter().find(|(known, _)| *known == name) {
                Some((_, source)) => document::json(&name, source)?,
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
        if !self.settings.is_empty() {
            let from_home = more.read.iter().chain(&more.write).filter(|path| !path.starts_with('/'));
            self.withheld.extend(more.hide.iter().chain(from_home).cloned());
        }
        self.withheld.extend(more.withheld);
        self.settings.extend(more.settings);
        self.drop_root |= more.drop_root;
        self.sources.extend(more.sources);
        self.read.extend(more.read);
        self.write.extend(more.write);
        self.logins.extend(more.logins);
        self.cache.extend(more.cache);
        self.hide.extend(more.hide);
        self.env.extend(more.env);
        self.keys.extend(more.keys);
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
            drop_root: self.drop_root,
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
}

fn unknown(name: &str) -> Error {
    let names = BUILT_IN.map(|(name, _)| name);
    let hint = format!("name a file, or one of {}", text::some(names));
    Error::new(ErrorCode::UnknownProfile, format_args!("profile `{name}` not found"), hint)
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
