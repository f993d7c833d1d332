//! A profile made concrete for one host and project, and the secrets among what it passes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::paths::{expand, is_same, overreaches};
use super::settings::without_logins;
use super::{BUILT_IN, Profile};
use crate::fence::{Grants, Resolver, login_tokens};
use crate::support::error::{Error, Result};
use crate::support::host::Host;

impl Profile {
    /// Fills in `~`, variables and relative paths, which start at the project's root.
    pub fn resolve(&self, host: &Host, project: &Path) -> Result<Grants> {
        let mut resolver = Resolver::default();
        let mut paths = |list: &[String]| -> Vec<PathBuf> {
            let expanded = list.iter().filter_map(|entry| Some((entry, expand(entry, host, project)?)));
            expanded
                .filter(|(entry, path)| !overreaches(entry, path, host, project, &mut resolver))
                .map(|(_, path)| path)
                .collect()
        };
        let (read, write, cache) = (paths(&self.read), paths(&self.write), paths(&self.cache));
        let logins = paths(&self.logins);
        let mut hide: Vec<_> = self.hide.iter().filter_map(|path| expand(path, host, project)).collect();
        // A grant that spells a hidden path out shows it.
        let named = self
            .read
            .iter()
            .chain(&self.write)
            .filter(|path| path.starts_with('/') && !self.hide.contains(path));
        let named: Vec<_> = named.filter_map(|path| expand(path, host, project)).collect();
        let is_named = |file: &Path| named.iter().any(|path| is_same(path, file, host));
        hide.retain(|hidden| !is_named(hidden));
        // What is hidden in the project is left out of its view, which knows only real names.
        let real = hide.iter().filter_map(|path| Some(resolver.find(path)?.path));
        let in_project: Vec<_> =
            real.filter(|real| real.starts_with(project) && !hide.contains(real)).collect();
        hide.extend(in_project);
        let mut env = BTreeMap::new();
        for entry in &self.env {
            if entry.is_empty() || entry.starts_with('=') || entry.contains('\0') {
                return Err(Error::usage(
                    format_args!("`{entry}` names no variable"),
                    "write NAME or NAME=VALUE",
                ));
            } else if let Some((name, value)) = entry.split_once('=') {
                env.insert(name.into(), value.into());
            } else if let Some((start, end)) = entry.split_once('*') {
                let passing = host.vars.iter().filter(|(name, _)| {
                    name.as_bytes()
                        .strip_prefix(start.as_bytes())
                        .is_some_and(|rest| rest.ends_with(end.as_bytes()))
                });
                env.extend(passing.map(|(name, value)| (name.clone(), value.clone())));
            } else if let Some(value) = host.vars.get(&OsString::from(entry)) {
                env.insert(entry.into(), value.clone());
            }
        }
        let mut grants = Grants {
            read,
            write,
            logins,
            cache,
            hide,
            env,
            relays: Vec::new(),
            network: self.network.unwrap_or_default(),
            allow_hosts: self.allow_hosts.clone(),
            forward_ports: self.forward_ports.clone(),
            limits: self.limits,
            copies: BTreeMap::new(),
            drop_root: self.drop_root,
            witness: None,
        };
        let withheld: Vec<_> = self.withheld.iter().filter_map(|path| expand(path, host, project)).collect();
        let is_settled =
            |file: &Path| is_named(file) || withheld.iter().any(|path| is_same(path, file, host));
        for tool in &self.settings {
            tool.grant(&mut grants, host, project, is_settled);
        }
        grants.relays =
            self.keys.iter().filter_map(|keys| keys.relay(&grants, host, project)?.ok()).collect();
        Ok(grants)
    }

    /// Says which keys a command gets as they are, although the profile would keep them outside.
    pub fn keys_inside(&self, grants: &Grants, host: &Host, project: &Path) -> Vec<String> {
        self.keys.iter().filter_map(|keys| keys.relay(grants, host, project)?.err()).collect()
    }
}

impl Grants {
    /// The values to treat as secrets: the tokens of logins, and those of variables that `default` does not pass, unless they are paths
    /// or plain words such as `production`, which ordinary source holds too.
    pub fn secrets(&self) -> Vec<Vec<u8>> {
        let ordinary = |name: &str| {
            let listed = |entry: String| {
                BUILT_IN[..2].iter().any(|(_, source)| source.contains(&format!("\"{entry}\"")))
            };
            listed(name.to_owned())
                || name.match_indices('_').any(|(at, _)| listed(format!("{}*", &name[..=at])))
                || name.eq_ignore_ascii_case("no_proxy")
                || name.ends_with("_VERSION")
        };
        let secret = |name: &str, value: &[u8]| {
            let upper = name.to_uppercase();
            let telling =
                ["KEY", "TOKEN", "SECRET", "PASS", "CRED", "AUTH"].iter().any(|word| upper.contains(word));
            let word = value.len() < 16 && value.iter().all(u8::is_ascii_alphabetic);
            let path = || value.starts_with(b"/") && Path::new(std::ffi::OsStr::from_bytes(value)).exists();
            let login = || str::from_utf8(value).is_ok_and(|text| without_logins(text) != text);
            (telling && value.len() >= 4 || value.len() >= 8 && !word)
                && (!ordinary(name) || login())
                && !path()
        };
        let values =
            self.env.iter().filter(|(name, value)| secret(&name.to_string_lossy(), value.as_bytes()));
        let tokens = self
            .logins
            .iter()
            .flat_map(|file| login_tokens(&std::fs::read(file).unwrap_or_default()).into_values());
        values.map(|(_, value)| value.as_bytes().to_vec()).chain(tokens.map(String::into_bytes)).collect()
    }
}
