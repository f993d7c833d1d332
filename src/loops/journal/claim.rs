//! The records that a runner or the operator may append. Pure.

use serde_json::{Map, Value};

use super::event::{RECORD_LIMIT, RUNNER};
use crate::support::error::{Error, ErrorCode, Result};

const KINDS: [&str; 5] = ["progress", "floor", "attempt", "note", "reopen"];

/// The most that the time stamp adds.
const STAMP: usize = r#","ts":"2000-01-01T00:00:00Z""#.len();

/// A record that has been found sound, with `kind` first. It is no `Event`, since it keeps the fields that its writer
/// made up.
pub(crate) struct Claim(Map<String, Value>);

fn bad(problem: impl std::fmt::Display) -> Error {
    let hint = format!("append one JSON object whose `kind` is one of {}", KINDS.join(", "));
    Error::new(ErrorCode::BadRecord, format_args!("the record is refused: {problem}"), hint)
}

impl Claim {
    pub fn is_kind(kind: &str) -> bool {
        KINDS.contains(&kind)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut given: Map<_, _> =
            serde_json::from_str(text).map_err(|error| bad(format_args!("it is no JSON object: {error}")))?;
        let has = |field: &str| match given.get(field) {
            Some(Value::String(text)) => !text.trim().is_empty(),
            other => field != "rerunReason" && other.is_some_and(Value::is_number),
        };
        match given.get("kind").and_then(Value::as_str).unwrap_or_default() {
            "floor" if !has("key") => {
                return Err(bad("a floor needs a `key`, which is a string or a number"));
            }
            "reopen" if !has("rerunReason") => return Err(bad("a reopen needs a `rerunReason`")),
            "reopen" if !has("subject") && !has("key") => {
                return Err(bad("a reopen needs a `subject` or a `key`"));
            }
            kind if !Self::is_kind(kind) => {
                return Err(bad(format_args!(
                    "the kind `{}` may not be appended",
                    crate::support::text::head(kind, 40)
                )));
            }
            _ => {}
        }
        // These are ours to write.
        given.retain(|field, _| !["by", "i", "pid", "tokens", "ts"].contains(&&**field));
        let mut fields = Map::from_iter(given.shift_remove_entry("kind"));
        fields.extend(given);
        Ok(Self(fields))
    }

    /// The record to append; with `iteration`, marked as the runner's.
    pub fn record(mut self, iteration: Option<u64>) -> Result<Value> {
        self.0.extend(
            iteration.into_iter().flat_map(|i| [("by".into(), RUNNER.into()), ("i".into(), i.into())]),
        );
        let record = Value::Object(self.0);
        if record.to_string().len() + STAMP > RECORD_LIMIT {
            return Err(bad("with its stamp it is over the limit of 4,094 bytes"));
        }
        Ok(record)
    }
}
