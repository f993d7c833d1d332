//! The user's settings for their tools, without the secrets: each file becomes a copy that holds only the keys which
//! a profile lists. It only reads the host.

mod formats;
mod sieve;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sieve::Sieve;
pub(in crate::project) use sieve::without_logins;

use super::paths::{expand, is_too_wide};
use crate::fence::Grants;
use crate::support::host::Host;
use crate::support::text;
use crate::tree::{GitConfig, Repository};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SettingsFormat {
    /// Lines of `key=value`, with or without `[sections]`.
    #[default]
    Ini,
    /// Lines of `key: value` at the top level.
    Yaml,
    Toml,
    Xml,
    /// A file that holds no secret, and comes as it is.
    Plain,
    /// All that git reads outside the repository, with its includes.
    Git,
}

/// The settings of one tool. In a key, `*` stands for any text, and a dot joins a section and a name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolSettings {
    pub format: SettingsFormat,
    /// Each of these is replaced by its filtered copy.
    pub files: Vec<String>,
    /// Where else the tool looks. The first that exists is read in place of the first file.
    pub from: Vec<String>,
    /// Names that the tool looks for in each folder above the project. Those that exist are treated like `files`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub above: Vec<String>,
    /// The keys that are kept.
    pub keys: Vec<String>,
    /// Keys that are kept, and whose file or folder is shown.
    pub paths: Vec<String>,
    /// Variables that pass, without a login in a URL.
    pub variables: Vec<String>,
    /// Values for the first of `paths` where the user has set none. The first whose variable is set counts.
    pub fallback: Vec<String>,
}

impl ToolSettings {
    /// Adds the copies, the variables and the paths that they name. `is_settled` says of a file that the user has
    /// granted or hidden it by name.
    pub(super) fn grant(
        &self,
        grants: &mut Grants,
        host: &Host,
        project: &Path,
        is_settled: impl Fn(&Path) -> bool,
    ) {
        for name in &self.variables {
            if let Some(value) = host.var(name).and_then(|value| value.to_str()) {
                grants.env.entry(name.into()).or_insert_with(|| without_logins(value).into());
            }
        }
        let mut sieve = Sieve::new(&self.keys, &self.paths);
        let above =
            project.ancestors().skip(1).flat_map(|folder| self.above.iter().map(|name| folder.join(name)));
        let files = self
            .files
            .iter()
            .map(|file| expand(file, host, project))
            .chain(above.filter(|file| file.is_file()).map(Some));
        for (index, file) in files.enumerate() {
            let Some(file) = file.filter(|file| !is_settled(file)) else { continue };
            let others =
                self.from.iter().filter(|_| index == 0).filter_map(|path| expand(path, host, project));
            let source = others.chain([file.clone()]).find(|source| source.is_file());
            if let Some(copy) = self.copy(source.as_deref(), &mut sieve, host, project) {
                // Without mounts no copy can cover the file, which may lie in a folder that is shown.
                grants.hide.extend(std::mem::take(&mut sieve.met_secret).then(|| file.clone()));
                grants.copies.insert(file, copy);
            }
        }
        for path in sieve.named_paths().filter_map(|path| own_path(path, host, project)) {
            match path.metadata() {
                Ok(meta) if meta.is_file() => grants.read.push(path),
                Ok(meta) if !meta.is_dir() || is_too_wide(&path, host, project) => {}
                Ok(_) if grants.cache.is_empty() => grants.read.push(path),
                Ok(_) => grants.cache.push(path),
                Err(_) => {}
            }
        }
    }

    /// `None` where there is neither a file nor anything to say.
    fn copy(
        &self,
        source: Option<&Path>,
        sieve: &mut Sieve<'_>,
        host: &Host,
        project: &Path,
    ) -> Option<String> {
        // The tool itself would refuse a file that cannot be read, or go on without it.
        let read = || source.and_then(|source| std::fs::read(source).ok()).unwrap_or_default();
        let text = || String::from_utf8_lossy(&text::decode_input(&read())).into_owned();
        let fallback =
            self.paths.first().zip(self.fallback.iter().find_map(|value| match value.starts_with('~') {
                // The tool expands this itself, and HOME is another folder in the `landlock` tier.
                true => Some(value.clone()),
                false => expand(value, host, project).map(|path| path.to_string_lossy().into_owned()),
            }));
        let fallback = fallback.as_ref().map(|(key, value)| (key.as_str(), value.as_str()));
        let copy = match self.format {
            SettingsFormat::Git => {
                formats::git(&GitConfig::read(host, Repository::around(project).as_ref()), host, sieve)
            }
            SettingsFormat::Ini => formats::lines(&text(), "=", fallback, sieve),
            SettingsFormat::Yaml => formats::lines(&text(), ": ", fallback, sieve),
            _ if source.is_none() => return None,
            SettingsFormat::Toml => formats::toml(&text(), sieve),
            SettingsFormat::Plain => text(),
            SettingsFormat::Xml => formats::xml(&text(), sieve),
        };
        (source.is_some() || !copy.is_empty()).then_some(copy)
    }
}

/// A path that means the same from any folder, and that no link in the project can steer.
fn own_path(value: &str, host: &Host, project: &Path) -> Option<PathBuf> {
    let value = value.replace("${user.home}", "~").replace("${HOME}", "~");
    let anchored = value.starts_with('/') || value.starts_with("~/");
    expand(&value, host, project).filter(|path| anchored && !path.starts_with(project))
}
