//! A profile made concrete for one host and project, and the secrets among what it passes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{BUILT_IN, Profile};
use crate::fence::Grants;
use crate::support::error::{Error, Result};
use crate::support::host::Host;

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

/// Whether a variable, which the user set for some other purpose, would show all of HOME or follow a link out of the
/// project.
fn overreaches(entry: &str, path: &Path, host: &Host, project: &Path) -> bool {
    if !entry.starts_with('$') || entry.split('/').next() == Some("$HOME") {
        return false;
    }
    let real = host.resolve(path);
    let in_project = |above: &Path| above.canonicalize().is_ok_and(|above| above == project);
    host.home().is_some_and(|home| host.resolve(home) == real)
        || real != path
            && !real.starts_with(project)
            && path.ancestors().skip(1).any(|above| in_project(above) && !climbs(path, above))
}

/// Whether `path` leaves `folder` by `..`, which is no link's doing.
fn climbs(path: &Path, folder: &Path) -> bool {
    path.strip_prefix(folder).is_ok_and(|rest| rest.starts_with(".."))
}

impl Profile {
    /// Fills in `~`, variables and relative paths, which start at the project's root.
    pub fn resolve(&self, host: &Host, project: &Path) -> Result<Grants> {
        let paths = |list: &[String]| -> Vec<PathBuf> {
            let expanded = list.iter().filter_map(|entry| Some((entry, expand(entry, host, project)?)));
            expanded
                .filter(|(entry, path)| !overreaches(entry, path, host, project))
                .map(|(_, path)| path)
                .collect()
        };
        let (read, write, cache) = (paths(&self.read), paths(&self.write), paths(&self.cache));
        let mut hide: Vec<_> = self.hide.iter().filter_map(|path| expand(path, host, project)).collect();
        // A grant that spells a hidden path out shows it.
        let named = self
            .read
            .iter()
            .chain(&self.write)
            .filter(|path| path.starts_with('/') && !self.hide.contains(path));
        let named: Vec<_> = named.filter_map(|path| expand(path, host, project)).collect();
        let same = |one: &Path, other: &Path| {
            one.file_name() == other.file_name() && host.resolve(one) == host.resolve(other)
        };
        hide.retain(|hidden| !named.iter().any(|path| same(path, hidden)));
        // What is hidden in the project is left out of its view, which knows only real names.
        let real = hide.iter().filter(|path| path.exists()).filter_map(|path| path.canonicalize().ok());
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
