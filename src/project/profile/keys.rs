//! Which API keys stay outside the fence, and where each goes. It reads the program's own settings.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::paths::expand;
use crate::fence::{Grants, KeyRelay};
use crate::support::host::Host;
use crate::support::text;

/// How much of a key a program notes to know it again.
const TAIL: usize = 20;

/// API keys of which a command gets only a placeholder. The key is added on the way to one allowed host.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Keys {
    /// The variables that hold one, if they pass.
    pub variables: Vec<String>,
    /// The variables from which the program takes its base URL.
    pub url_variables: Vec<String>,
    /// Its base URL where none of those is set.
    pub url: String,
    /// Files, each with a word. Where one holds its word, the program would not use the base URL as meant.
    pub unless: BTreeMap<String, String>,
    /// The same for files that have to hold their word, if no base URL is set.
    pub only_if: BTreeMap<String, String>,
    /// A file in which the program notes the last 20 characters of each key that its user has approved.
    pub approved_in: Option<String>,
}

impl Keys {
    /// The relay for those of them that `grants` pass, or else the words for why they go in as they are.
    pub fn relay(&self, grants: &Grants, host: &Host, project: &Path) -> Option<Result<KeyRelay, String>> {
        let value = |name: &String| {
            grants.env.get(OsStr::new(name))?.to_str().filter(|value| !value.trim().is_empty())
        };
        let keys = Vec::from_iter(self.variables.iter().filter_map(|name| Some((name, value(name)?))));
        let (own_url, (first, _)) = (self.url_variables.iter().find_map(value), keys.first()?);
        let holds = |(file, word): &(&String, &str)| {
            expand(file, host, project)
                .and_then(|file| std::fs::read_to_string(file).ok())
                .is_some_and(|text| text.contains(word))
        };
        let [against, needed] = [&self.unless, &self.only_if]
            .map(|files| Vec::from_iter(files.iter().map(|(file, word)| (file, &**word))));
        let inside = |why: String| {
            format!("{first} enters the fence, since another base URL could break the login: {why}")
        };
        if let Some((file, word)) = against.into_iter().find(holds) {
            return Some(Err(inside(format!("{file} has `{word}`"))));
        } else if let Some((file, word)) =
            needed.first().filter(|_| own_url.is_none() && !needed.iter().any(holds))
        {
            return Some(Err(inside(format!("{file} lacks `{word}`"))));
        }
        let Some(mut relay) = KeyRelay::new(own_url.unwrap_or(&self.url), &self.url_variables) else {
            return Some(Err(inside("yours is no plain HTTP or HTTPS address".into())));
        };
        for (name, key) in keys {
            // The program can read that much of it there anyway.
            let tail = Some(text::tail(key.trim(), TAIL)).filter(|tail| {
                key.len() > 2 * TAIL && self.approved_in.iter().any(|file| holds(&(file, tail)))
            });
            relay.add_key(name, format!("{}{name}{}", KeyRelay::PLACEHOLDER, tail.unwrap_or_default()), key);
        }
        Some(Ok(relay))
    }
}
