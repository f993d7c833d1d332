//! Reads what a fixer printed: its usage, its errors and its rate limits. Pure.

use serde_json::Value;

use crate::project::presets::Preset;

/// What a fixer said of its own run.
#[derive(Debug, Default)]
pub(super) struct SelfReport {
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

/// Scripts also write a count as `4.0` or `"4"`.
fn whole_number(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number.is_finite() && number >= 0.0).then(|| number.ceil() as u64)
}

/// Each JSON object that starts a line, among other output.
fn objects(text: &str) -> impl Iterator<Item = Value> {
    let starts = std::iter::once(0).chain(text.match_indices("\n{").map(|(at, _)| at + 1)).take(100_000);
    starts.filter_map(|start| serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?.ok())
}

/// Any fixer may write `{"input_tokens", "output_tokens"}` as its `usage`.
pub(super) fn read(preset: &Preset, output: &str, usage: &str) -> SelfReport {
    let mut said = SelfReport::default();
    let printed = objects(if preset.tokens.is_empty() { "" } else { output }).map(|value| (value, &[][..]));
    let written = objects(usage.trim_start()).map(|value| (value, &["input_tokens", "output_tokens"][..]));
    for (value, plain) in printed.chain(written) {
        let paths = preset.tokens.iter().map(String::as_str).chain(plain.iter().copied());
        let numbers = paths.flat_map(|path| select(&value, path)).filter_map(whole_number);
        said.tokens = said.tokens.into_iter().chain(numbers).reduce(u64::saturating_add);
        let marks = |mark: &String| {
            let (path, wanted) = mark.split_once('=').unwrap_or((mark, ""));
            select(&value, path)
                .iter()
                .any(|found| wanted.is_empty() || found.to_string().trim_matches('"') == wanted)
        };
        if preset.errors.iter().any(marks) {
            said.error = Some(value.to_string());
        }
    }
    said
}

/// The words in a failure that show a rate limit or an outage.
pub(super) fn reason_to_wait(preset: &Preset, failure: &str) -> Option<String> {
    let pattern = regex::RegexBuilder::new(preset.waits.as_ref()?).case_insensitive(true).build().ok()?;
    pattern.find(failure).map(|found| format!("the provider is unavailable: {}", found.as_str()))
}
