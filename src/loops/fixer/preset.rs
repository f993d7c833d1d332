//! Agent programs as data, and the reading of what they print. Pure.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::support::document;
use crate::support::error::Result;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Preset {
    pub command: String,
    pub tokens: Vec<String>,
    errors: Vec<String>,
    waits: Option<String>,
}

/// What a fixer said of its own run.
#[derive(Debug, Default)]
pub(super) struct Said {
    pub tokens: Option<u64>,
    pub error: Option<String>,
}

/// The values at a dotted path, in which `*` is any key.
fn select<'v>(value: &'v Value, path: &str) -> Vec<&'v Value> {
    path.split('.').fold(vec![value], |values, key| {
        let fields = values.into_iter().filter_map(Value::as_object).flatten();
        fields
            .filter(|(name, inner)| (key == "*" || *name == key) && !inner.is_null())
            .map(|(_, inner)| inner)
            .collect()
    })
}

/// Each JSON object that starts a line, among other output.
fn objects(text: &str) -> impl Iterator<Item = Value> {
    let starts = std::iter::once(0).chain(text.match_indices("\n{").map(|(at, _)| at + 1)).take(100_000);
    starts.filter_map(|start| serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?.ok())
}

impl Preset {
    pub fn named(name: &str) -> Result<Option<Self>> {
        Ok(document::toml::<BTreeMap<String, Self>>("the presets", include_str!("presets.toml"))?
            .remove(name))
    }

    /// Any fixer may write `{"input_tokens", "output_tokens"}` as its `usage`.
    pub fn read(&self, output: &str, usage: &str) -> Said {
        let mut said = Said::default();
        let printed =
            objects(if self.command.is_empty() { "" } else { output }).map(|value| (value, &[][..]));
        let written =
            objects(usage.trim_start()).map(|value| (value, &["input_tokens", "output_tokens"][..]));
        for (value, plain) in printed.chain(written) {
            let paths = self.tokens.iter().map(String::as_str).chain(plain.iter().copied());
            let numbers = paths.flat_map(|path| select(&value, path)).filter_map(Value::as_u64);
            said.tokens = said.tokens.into_iter().chain(numbers).reduce(u64::saturating_add);
            let marks = |mark: &String| {
                let (path, wanted) = mark.split_once('=').unwrap_or((mark, ""));
                select(&value, path)
                    .iter()
                    .any(|found| wanted.is_empty() || found.to_string().trim_matches('"') == wanted)
            };
            if self.errors.iter().any(marks) {
                said.error = Some(value.to_string());
            }
        }
        said
    }

    /// The words in a failure that show a rate limit or an outage.
    pub fn reason_to_wait(&self, failure: &str) -> Option<String> {
        let pattern = regex::RegexBuilder::new(self.waits.as_ref()?).case_insensitive(true).build().ok()?;
        pattern.find(failure).map(|found| format!("the provider is unavailable: {}", found.as_str()))
    }
}
