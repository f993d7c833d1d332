//! The user's effective git config, as `git config --list` would print it. It only reads files, and runs nothing.
//!
//! `gix-config` parses each file. The includes are followed here, since that crate reverses the paths of one
//! `[include]` and lets `hasconfig:` see only the file in which it stands.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_config::file::Metadata;
use gix_config::path::interpolate;
use gix_glob::wildmatch::Mode;

use super::repository::Repository;
use crate::support::host::Host;

/// Git's own limit, which also ends a circle of includes.
const INCLUDE_DEPTH: usize = 10;

#[derive(Clone, Debug)]
pub(crate) struct GitSetting {
    /// `section.name` or `section.Subsection.name`. All but the subsection is in lower case.
    pub key: String,
    /// A name that stands alone has the value `true`.
    pub value: Vec<u8>,
    /// It comes from the repository's own config, or from a file which that includes.
    pub local: bool,
}

/// A file that is missing or cannot be parsed adds nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct GitConfig {
    /// In git's order, so the last of a key counts. Each include is replaced by what it includes.
    pub settings: Vec<GitSetting>,
    home: Option<PathBuf>,
}

impl GitConfig {
    /// Reads the system's, the user's and the repository's files, and then `GIT_CONFIG_COUNT`.
    pub fn read(host: &Host, repository: Option<&Repository>) -> Self {
        let home = host.path_var("HOME").map(PathBuf::from);
        let mut reader = ConfigReader {
            repository,
            config: Self { settings: Vec::new(), home },
            ..ConfigReader::default()
        };
        reader.all(host);
        if reader.asked_for_remotes {
            // A condition on the remotes also sees those that are set after it.
            let is_url = |key: &str| key.starts_with("remote.") && key.ends_with(".url");
            let settings = std::mem::take(&mut reader.config.settings).into_iter();
            reader.remotes = settings.filter(|each| is_url(&each.key)).map(|each| each.value).collect();
            reader.all(host);
        }
        reader.config
    }

    /// `key` is spelled as in `GitSetting`.
    pub fn value(&self, key: &str) -> Option<&[u8]> {
        self.settings.iter().rfind(|setting| setting.key == key).map(|setting| &setting.value[..])
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.value(key).is_some_and(is_true)
    }

    /// A value that names a file, with `~` expanded.
    pub fn path(&self, key: &str) -> Option<PathBuf> {
        self.value(key).map(|value| self.expand(value))
    }

    fn expand(&self, value: &[u8]) -> PathBuf {
        let context = interpolate::Context { home_dir: self.home.as_deref(), ..Default::default() };
        let expanded = gix_config::Path { value: value.into(), is_optional: false }.interpolate(context);
        expanded.unwrap_or_else(|_| OsStr::from_bytes(value).into())
    }
}

fn is_true(value: &[u8]) -> bool {
    gix_config::Boolean::try_from(OsStr::from_bytes(value).to_owned()).is_ok_and(bool::from)
}

/// The keys and values of one file, without its includes.
pub(super) fn settings_in(file: &Path) -> Vec<(String, Vec<u8>)> {
    // A FIFO or a device would never end.
    let bytes = if file.is_file() { std::fs::read(file).unwrap_or_default() } else { Vec::new() };
    let Ok(parsed) = gix_config::File::from_bytes_no_includes(&bytes, Metadata::api(), Default::default())
    else {
        return Vec::new();
    };
    let mut settings = Vec::new();
    for section in parsed.sections() {
        let (header, body) = (section.header(), section.body());
        let subsection = header.subsection_name().map(|name| format!("{name}.")).unwrap_or_default();
        let start = format!("{}.{subsection}", header.name().to_string().to_lowercase());
        for (name, value) in section.body() {
            let alone = value.is_empty() && body.value_implicit(&name) == Some(None);
            settings.push((
                start.clone() + &name.to_lowercase(),
                if alone { "true".into() } else { value.into() },
            ));
        }
    }
    settings
}

#[derive(Default)]
struct ConfigReader<'a> {
    repository: Option<&'a Repository>,
    config: GitConfig,
    remotes: Vec<Vec<u8>>,
    asked_for_remotes: bool,
    /// Files that include each other many times over would otherwise multiply without end.
    files_read: usize,
}

impl ConfigReader<'_> {
    fn all(&mut self, host: &Host) {
        let named = |variable: &str| host.var(variable).map(|path| host.cwd.join(path));
        let mut files = Vec::new();
        if !host.var("GIT_CONFIG_NOSYSTEM").is_some_and(|value| is_true(value.as_bytes())) {
            files.push(named("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into()));
        }
        if let Some(global) = named("GIT_CONFIG_GLOBAL") {
            files.push(global);
        } else {
            files.extend(host.xdg("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("git/config")));
            files.extend(self.config.home.as_ref().map(|home| home.join(".gitconfig")));
        }
        files.iter().for_each(|file| self.file(file, false, 0));
        if let Some(repository) = self.repository {
            self.file(&repository.common.join("config"), true, 0);
            if self.config.is_on("extensions.worktreeconfig") {
                self.file(&repository.git.join("config.worktree"), true, 0);
            }
        }
        let count = host.var("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok());
        let pairs = (0..count.unwrap_or(0usize)).map_while(|index| {
            let key = host.var(&format!("GIT_CONFIG_KEY_{index}"))?.to_str()?;
            let (first, last) = (key.find('.')?, key.rfind('.')?);
            let key = key[..first].to_lowercase() + &key[first..last] + &key[last..].to_lowercase();
            Some((
                key,
                host.var(&format!("GIT_CONFIG_VALUE_{index}")).unwrap_or_default().as_bytes().to_vec(),
            ))
        });
        self.add(pairs.collect(), &host.cwd, false, 0);
    }

    fn file(&mut self, file: &Path, local: bool, depth: usize) {
        self.files_read += 1;
        if depth == 0 || depth <= INCLUDE_DEPTH && self.files_read < 1000 {
            self.add(settings_in(file), file.parent().unwrap_or(file), local, depth);
        }
    }

    /// `folder` is where relative paths start.
    fn add(&mut self, pairs: Vec<(String, Vec<u8>)>, folder: &Path, local: bool, depth: usize) {
        for (key, value) in pairs {
            let condition = key.strip_prefix("includeif.").and_then(|rest| rest.strip_suffix(".path"));
            if key == "include.path" || condition.is_some_and(|condition| self.holds(condition, folder)) {
                self.file(&folder.join(self.config.expand(&value)), local, depth + 1);
            } else if condition.is_none() {
                self.config.settings.push(GitSetting { key, value, local });
            }
        }
    }

    fn holds(&mut self, condition: &str, folder: &Path) -> bool {
        let Some(Repository { git, .. }) = self.repository else { return false };
        let below = if condition.ends_with('/') { "**" } else { "" };
        match condition.split_once(':').unwrap_or_default() {
            (kind @ ("gitdir" | "gitdir/i"), pattern) => {
                let pattern = match pattern.strip_prefix("./") {
                    Some(rest) => folder.join(rest),
                    None => Path::new("**").join(self.config.expand(pattern.as_bytes())),
                };
                // The work tree's path is resolved, so the fixed start of the pattern has to be too.
                let resolved = pattern.ancestors().find_map(|start| {
                    Some(start.canonicalize().ok()?.join(pattern.strip_prefix(start).ok()?))
                });
                [Some(pattern), resolved].iter().flatten().any(|pattern| {
                    let pattern = pattern.components().collect::<PathBuf>().join(below);
                    let pattern = pattern.to_string_lossy();
                    matches(pattern.trim_end_matches('/'), git.as_os_str().as_bytes(), kind == "gitdir/i")
                })
            }
            ("onbranch", pattern) => {
                let head = std::fs::read(git.join("HEAD")).unwrap_or_default();
                let branch = head.trim_ascii_end().strip_prefix(b"ref: refs/heads/");
                branch.is_some_and(|branch| matches(&format!("{pattern}{below}"), branch, false))
            }
            ("hasconfig", rest) => rest.strip_prefix("remote.*.url:").is_some_and(|pattern| {
                self.asked_for_remotes = true;
                self.remotes.iter().any(|url| matches(pattern, url, false))
            }),
            _ => false,
        }
    }
}

fn matches(pattern: &str, text: &[u8], any_case: bool) -> bool {
    let case = if any_case { Mode::IGNORE_CASE } else { Mode::empty() };
    gix_glob::wildmatch(pattern.into(), text.into(), Mode::NO_MATCH_SLASH_LITERAL | case)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_settings_are_those_that_git_lists() {
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().canonicalize().unwrap();
        let conditions = [
            "gitdir:~/work/",
            "gitdir:./work/app/.git",
            "gitdir:app/",
            "gitdir:WORK/",
            "gitdir/i:WORK/",
            "gitdir:~/play/",
            "onbranch:topic/",
            "onbranch:main",
            "hasconfig:remote.*.url:https://example.invalid/**",
            "hasconfig:remote.*.url:https://other.invalid/**",
        ];
        let mut global =
            "[include]\npath = one\npath = ~/two\npath = absent\n[Core]\nIgnoreCase\npager =\n".to_owned();
        for (index, condition) in conditions.iter().enumerate() {
            global += &format!("[includeIf \"{condition}\"]\npath = if{index}\n");
            std::fs::write(home.join(format!("if{index}")), format!("[seen]\nnumber = {index}\n")).unwrap();
        }
        for (name, text) in [
            (".gitconfig", &*global),
            ("one", "[user]\nname = \"one \\\"1\\\"\" # note\r\n[filter \"L.fs\"]\nclean = a \\\n b\n"),
            ("two", "\u{feff}[user]\nname = two\n"),
            ("system", "[user]\nname = system\n"),
        ] {
            std::fs::write(home.join(name), text).unwrap();
        }
        let vars = [
            ("HOME", home.as_os_str().to_owned()),
            ("PATH", std::env::var_os("PATH").unwrap()),
            ("GIT_CONFIG_SYSTEM", home.join("system").into()),
            ("GIT_CONFIG_COUNT", "1".into()),
            ("GIT_CONFIG_KEY_0", "Url.Some.InsteadOf".into()),
            ("GIT_CONFIG_VALUE_0", "x".into()),
        ];
        let vars = vars.map(|(name, value)| (name.into(), value)).into();
        let host = Host { vars, cwd: home.clone(), ..Host::of_this_process().unwrap() };
        let script =
            "git init -qb topic/x work/app; cd work/app; git remote add o https://example.invalid/a/b
            git config --list | grep -v ^include | sed '/=/!s/$/=true/'";
        let mut git = Command::new("sh");
        let listed =
            git.args(["-ec", script]).current_dir(&home).env_clear().envs(&host.vars).output().unwrap();
        let config = GitConfig::read(&host, Repository::at(&home.join("work/app")).as_ref());
        let line = |each: &GitSetting| format!("{}={}\n", each.key, String::from_utf8_lossy(&each.value));
        assert_eq!(
            config.settings.iter().map(line).collect::<String>(),
            String::from_utf8_lossy(&listed.stdout)
        );
        assert!(config.is_on("core.ignorecase") && !config.is_on("core.pager"));
        assert!(
            config
                .settings
                .iter()
                .all(|each| each.local == each.key.starts_with("remote.") || each.key.starts_with("core."))
        );
    }
}
