//! Finds the secrets that a project keeps in its ignored settings and in git's config, and makes the same text without them. It
//! only reads.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::config::test_names::has_name;
use super::profile::without_logins;
use crate::support::text;
use crate::tree::{RelPath, Root};

/// Files whose lines give names their values.
const FILES: [&str; 9] =
    [".env", ".env.*", "*.env", ".envrc", ".dev.vars", ".npmrc", ".pypirc", "*.tfvars", "secrets.*"];
/// Beside such a file, these show the values that anybody may know.
const EXAMPLES: [&str; 4] = [".env.example", ".env.sample", ".env.template", ".env.dist"];
const TELLING: [&str; 10] =
    ["KEY", "TOKEN", "SECRET", "PASS", "PWD", "CRED", "AUTH", "PRIVATE", "SALT", "DSN"];
const LARGEST: u64 = 1 << 20;
const STAND_IN: &str = "hidden-by-sandbox";

pub(crate) fn may_hold_secrets(path: &RelPath) -> bool {
    FILES.iter().any(|name| has_name(&RelPath::ROOT.join(path.name()), name))
}

/// A file's text with its names and without their secret values.
pub(crate) struct Veiled {
    pub text: String,
    /// Those of the values that no ordinary source would hold by chance.
    pub secrets: Vec<String>,
}

fn read(root: &Root, path: &RelPath) -> Option<String> {
    let (file, _) = root.file(path).ok().filter(|(_, size)| *size <= LARGEST)?;
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut &file, &mut bytes).ok()?;
    Some(String::from_utf8_lossy(&text::decode_input(&bytes)).into_owned())
}

impl Veiled {
    /// `None` if the file has nothing to hide.
    pub fn file(root: &Root, path: &RelPath) -> Option<Self> {
        let text = read(root, path)?;
        let mut veiled = Some(Self::of(&text)).filter(|veiled| veiled.text != text)?;
        let known: String =
            EXAMPLES.iter().filter_map(|name| read(root, &path.parent().join(name))).collect();
        veiled.secrets.retain(|secret| !known.contains(secret));
        Some(veiled)
    }

    fn of(text: &str) -> Self {
        // A line that is commented out may hold a key that still works.
        static SETTING: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r#"(?m)^([ \t#]*(?:export +)?([^\s=]+?)[ \t]*(?:=|: )[ \t]*)(?:"((?:\\(?s:.)|[^"\\])*)"|'([^']*)'|(\S+(?: +[^\s#]\S*)*))"#).ok()
        });
        let mut secrets = Vec::new();
        let hide = |found: &Captures<'_>| {
            let value = (3..=5).find_map(|group| found.get(group)).map_or("", |value| value.as_str());
            let is_told = TELLING.iter().any(|word| found[2].to_uppercase().contains(word))
                && value.len() >= 4
                && !["true", "false"].contains(&value);
            let is_random = value.len() >= 20
                && !value.contains([' ', '/', '.'])
                && value.contains(|c: char| c.is_ascii_digit());
            let public = without_logins(value);
            if public != value {
                secrets.extend(login_in(value));
                return format!("{}{public}", &found[1]);
            } else if !is_told && !is_random
                || value.starts_with(['$', '/']) && value.len() < 40 && !is_random
            {
                return found[0].to_owned();
            }
            secrets.push(value.to_owned());
            format!("{}{STAND_IN}", &found[1])
        };
        let text =
            SETTING.as_ref().map_or(String::new(), |setting| setting.replace_all(text, hide).into_owned());
        secrets.retain(|secret| {
            secret.len() >= 16 || secret.len() >= 8 && !secret.bytes().all(|byte| byte.is_ascii_alphabetic())
        });
        Self { text, secrets }
    }

    /// A git config as a fence gets it: without logins, and without signing, whose key stays outside. `None` if it has neither.
    pub fn git_config(root: &Root, path: &RelPath) -> Option<Self> {
        let (original, mut secrets) = (read(root, path)?, Vec::new());
        let line = |line: &str| {
            let key = line.split('=').next().unwrap_or_default().trim().to_lowercase();
            if ["extraheader", "pass", "token", "secret"].iter().any(|word| key.contains(word))
                && !key.starts_with('[')
            {
                secrets.extend(
                    line.split([' ', '='])
                        .rfind(|word| word.len() >= 16)
                        .map(|word| word.trim_matches(['"', '\r', '\n']).to_owned()),
                );
                return String::new();
            }
            let public = without_logins(line);
            secrets.extend(login_in(line).filter(|login| public != line && login.len() >= 8));
            public
        };
        let mut text: String = original.split_inclusive('\n').map(line).collect();
        if text.to_lowercase().contains("gpgsign") {
            text += "\n[commit]\n\tgpgSign = false\n[tag]\n\tgpgSign = false\n";
        }
        (text != original).then_some(Self { text, secrets })
    }
}

/// The password of an address, or its user if that stands alone, as a token does.
fn login_in(text: &str) -> Option<String> {
    let login = text.split_once("://")?.1.rsplit_once('@')?.0;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    Some(if password.is_empty() || password.starts_with("x-oauth") { user } else { password }.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_plain_values_stay_and_secret_ones_go() {
        let Veiled { text, secrets } = Veiled::of(
            "PORT=8080\r\nexport API_KEY = 'made up 12345' # note\r\n# OLD_TOKEN=made-up-67890\nDB=postgres://me:made-up-word@db.test/shop\n\
             DB_PASSWORD=postgres\nPRIVATE=\"made\nup-key-1\"\nSESSION=0123456789abcdef0123\nNAME=A shop\nKEY_FILE=/etc/shop\n",
        );
        assert_eq!(
            text.replace(STAND_IN, "?"),
            "PORT=8080\r\nexport API_KEY = ? # note\r\n# OLD_TOKEN=?\nDB=postgres://db.test/shop\nDB_PASSWORD=?\nPRIVATE=?\nSESSION=?\nNAME=A shop\nKEY_FILE=/etc/shop\n"
        );
        assert_eq!(
            secrets,
            ["made up 12345", "made-up-67890", "made-up-word", "made\nup-key-1", "0123456789abcdef0123"]
        );
    }
}
