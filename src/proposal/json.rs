//! Parses `{"edits": […]}`, a bare list of edits, or one edit, with any prose around them. Pure.

use memchr::memmem;
use serde_json::{Map, Value};

use super::edit::{Edit, EditOp, Replace};
use super::markers::JSON_OPS;
use super::refusals::{EDIT_LIMIT, malformed, no_edit, too_many};
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::text;

/// Where `key` stands as a key.
fn keys<'a>(text: &'a [u8], key: &'a str) -> impl Iterator<Item = usize> {
    memmem::find_iter(text, key.as_bytes())
        .filter(|at| text[at + key.len()..].trim_ascii_start().starts_with(b":"))
}

fn marks(text: &[u8]) -> Vec<usize> {
    let mut marks: Vec<_> = keys(text, "\"edits\"").chain(keys(text, "\"op\"")).collect();
    marks.sort_unstable();
    marks
}

/// Whether JSON edits come before another format's first mark, if there is one.
pub(super) fn starts_before(text: &[u8], other: Option<usize>) -> bool {
    let before = &text[..other.unwrap_or(text.len())];
    ["\"edits\"", "\"op\""].iter().any(|key| keys(before, key).next().is_some())
        || other.is_none() && !text.contains(&0) && matches!(text.trim_ascii_start(), [b'{' | b'[', ..])
}

pub(super) fn parse(text: &[u8]) -> Result<Vec<Edit<'static>>> {
    if keys(text, "\"op\"").nth(EDIT_LIMIT).is_some() {
        return Err(too_many());
    }
    let marks = marks(text);
    let line_of = |at: usize| memchr::memchr_iter(b'\n', &text[..at]).count();
    let (mut edits, mut found, mut from) = (Vec::new(), false, 0);
    // Once is enough for a reply, and keeps the work linear.
    let mut mended = false;
    while let Some(start) = memchr::memchr2(b'{', b'[', &text[from..]).map(|at| from + at) {
        let next_mark = marks.get(marks.partition_point(|&mark| mark < start)).copied();
        let first = from == 0 && text[..start].trim_ascii().is_empty();
        if next_mark.is_none() && !first {
            break;
        }
        let mut values = serde_json::Deserializer::from_slice(&text[start..]).into_iter::<Value>();
        let (mut value, mut size) = (values.next(), values.byte_offset());
        if !mended
            && value.as_ref().is_some_and(|value| {
                value.as_ref().is_err_and(|error| error.to_string().starts_with("trailing comma"))
            })
        {
            mended = true;
            let plain = without_trailing_commas(&text[start..]);
            let mut values = serde_json::Deserializer::from_slice(&plain).into_iter::<Value>();
            (value, size) = (values.next(), values.byte_offset());
        }
        match value {
            Some(Ok(value)) => {
                from = start + size;
                if next_mark.is_some_and(|mark| mark < from)
                    || first && value.as_array().is_some_and(Vec::is_empty)
                {
                    found = true;
                    edits.extend(list(value).map_err(|problem| malformed(line_of(start), problem))?);
                }
            }
            Some(Err(error)) => {
                if error.to_string().starts_with("recursion limit") {
                    return Err(Error::new(
                        ErrorCode::Limit,
                        "the proposal's JSON is nested over the limit of 128 deep",
                        "send a flat list of edits",
                    ));
                }
                let line_start = std::iter::once(0)
                    .chain(memchr::memchr_iter(b'\n', &text[start..]).map(|at| at + 1))
                    .nth(error.line().saturating_sub(1));
                from = (start + (line_start.unwrap_or(0) + error.column()).saturating_sub(1).max(1))
                    .min(text.len());
                // Prose may hold brackets too; an error counts if it lies in what holds an edit.
                if next_mark.is_none_or(|mark| mark <= from)
                    || first && text[start + 1..].trim_ascii_start().starts_with(b"\"")
                {
                    let message = error.to_string();
                    let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
                    return Err(malformed(
                        line_of(from),
                        format_args!("invalid JSON at column {}: {problem}", error.column()),
                    ));
                }
            }
            None => break,
        }
        if edits.len() > EDIT_LIMIT {
            return Err(too_many());
        }
    }
    if found { Ok(edits) } else { Err(no_edit()) }
}

/// Blanks each comma that stands right before a closing bracket, outside strings.
fn without_trailing_commas(text: &[u8]) -> Vec<u8> {
    let (mut plain, mut in_string, mut escaped) = (text.to_vec(), false, false);
    for (at, &byte) in text.iter().enumerate() {
        in_string ^= byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        if byte == b',' && !in_string && matches!(text[at + 1..].trim_ascii_start(), [b']' | b'}', ..]) {
            plain[at] = b' ';
        }
    }
    plain
}

fn list(value: Value) -> Result<Vec<Edit<'static>>, &'static str> {
    let items = match value {
        Value::Object(mut fields) if fields.contains_key("edits") => {
            fields.remove("edits").unwrap_or_default()
        }
        Value::Object(fields) if fields.contains_key("op") => Value::Array(vec![Value::Object(fields)]),
        Value::Object(_) => return Err("`edits` must be a key of the outermost object"),
        other => other,
    };
    let Value::Array(items) = items else { return Err("`edits` must be a list") };
    let edit = |item| {
        if let Value::Object(fields) = item { Ok(edit(fields)) } else { Err("each edit must be an object") }
    };
    items.into_iter().take(EDIT_LIMIT + 1).map(edit).collect()
}

fn edit(mut fields: Map<String, Value>) -> Edit<'static> {
    let all = fields.remove("replace_all");
    let mut take = |key: &str| match fields.remove(key) {
        Some(Value::String(text)) => Ok(text),
        None | Some(Value::Null) => Err(format!("`{key}` is missing")),
        Some(_) => Err(format!("`{key}` must be a string")),
    };
    let (path, name) = (take("path"), take("op"));
    let build = || {
        path.clone()?;
        let all = all
            .filter(|all| !all.is_null())
            .map_or(Some(false), |all| all.as_bool())
            .ok_or("`replace_all` must be true or false")?;
        Ok::<_, String>(match name.clone()?.as_str() {
            "search_replace" => EditOp::Replace(Replace {
                search: take("search")?.into(),
                replace: take("replace")?.into(),
                all,
                by_lines: false,
            }),
            "write_file" => EditOp::Write { content: take("content")?.into(), overwrite: true },
            "delete_file" => EditOp::Delete,
            "rename_file" => EditOp::Rename { to: take("to")?.into() },
            other => {
                let other = text::head(other, 40);
                return Err(format!(
                    "unknown op `{other}`; did you mean `{}`?",
                    text::nearest(other, JSON_OPS).unwrap_or_default()
                ));
            }
        })
    };
    let op = build().unwrap_or_else(|problem| EditOp::Invalid {
        op: text::head(&name.unwrap_or_default(), 40).into(),
        problem,
    });
    Edit::new(path.unwrap_or_default(), op)
}
