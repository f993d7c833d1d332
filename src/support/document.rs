//! Reads the files that users write (configs, profiles, tasks), with errors that name the line and the field.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::support::error::{Error, ErrorCode, Result};
use crate::support::text;

const LIMIT: u64 = 1 << 20;

fn bad(name: &str, problem: impl std::fmt::Display, hint: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::BadConfig, format_args!("{name}: {problem}"), hint)
}

/// The text of a file; `None` if it does not exist.
pub(crate) fn read(path: &Path) -> Result<Option<String>> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(LIMIT + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(bad(&name, error, "make it a readable file")),
        Ok(_) => decode(&name, &bytes).map(Some),
    }
}

pub(crate) fn decode(name: &str, bytes: &[u8]) -> Result<String> {
    if bytes.len() as u64 > LIMIT {
        return Err(bad(name, "it is over the limit of 1 MiB", "move long commands into scripts"));
    }
    let bytes = text::decode_input(bytes);
    if let Some(problem) = text::wrong_encoding(&bytes) {
        return Err(bad(name, format_args!("it {problem}"), "save it as UTF-8"));
    }
    let mut out = String::with_capacity(bytes.len());
    for (number, line) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
        match str::from_utf8(line) {
            Ok(line) => out.push_str(line),
            // The encoding of a comment does not matter.
            Err(_) if line.trim_ascii_start().starts_with(b"#") => {
                out.push_str(&String::from_utf8_lossy(line))
            }
            Err(_) => {
                return Err(bad(name, format_args!("line {} is not UTF-8", number + 1), "save it as UTF-8"));
            }
        }
    }
    Ok(out.replace("\r\n", "\n").replace('\r', "\n"))
}

pub(crate) fn toml<T: DeserializeOwned>(name: &str, source: &str) -> Result<T> {
    let fail = |field: String, error: toml::de::Error| {
        let before = error.span().and_then(|span| source.get(..span.start));
        explain(name, source, before.map(|before| before.matches('\n').count() + 1), &field, error.message())
    };
    let parsed = toml::Deserializer::parse(source).map_err(|error| fail(String::new(), error))?;
    serde_path_to_error::deserialize(parsed)
        .map_err(|error| fail(error.path().to_string(), error.into_inner()))
}

pub(crate) fn json<T: DeserializeOwned>(name: &str, source: &str) -> Result<T> {
    let mut input = serde_json::Deserializer::from_str(source);
    let value = serde_path_to_error::deserialize(&mut input).map_err(|error| {
        let message = error.inner().to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
        explain(name, source, Some(error.inner().line()), &error.path().to_string(), message)
    })?;
    input.end().map_err(|error| bad(name, error, "remove what follows the JSON value"))?;
    Ok(value)
}

fn explain(name: &str, source: &str, line: Option<usize>, field: &str, message: &str) -> Error {
    let typed = line.and_then(|line| source.lines().nth(line.saturating_sub(1))).unwrap_or_default();
    let pasted = [
        (typed.trim_start().starts_with("```"), "remove the Markdown fence around the text"),
        (typed.contains('\u{a0}'), "that line holds a no-break space; type a plain one"),
        (typed.contains(['“', '”']), "that line holds curly quotes; type plain ones"),
    ];
    let line = line.map(|line| format!("line {line}: ")).unwrap_or_default();
    let field = if matches!(field, "" | "." | "?") { String::new() } else { format!("{field}: ") };
    // Serde writes "unknown field `a`, expected one of `b`, `c`".
    let mut quoted = message.split('`').skip(1).step_by(2);
    let nearest = quoted
        .next()
        .filter(|_| message.starts_with("unknown"))
        .and_then(|typed| text::nearest(typed, quoted));
    let hint = match (pasted.iter().find(|(applies, _)| *applies), nearest) {
        (_, Some(name)) => format!("did you mean `{name}`?"),
        (Some((_, hint)), _) => (*hint).into(),
        _ => "correct it and try again".to_owned(),
    };
    bad(name, format_args!("{line}{field}{}", message.trim().replace("unknown field", "unknown key")), hint)
}

/// Refuses a format version that this release does not know.
pub(crate) fn check_version(name: &str, version: Option<u32>) -> Result<()> {
    match version {
        None | Some(1) => Ok(()),
        Some(other) => Err(bad(
            name,
            format_args!("version {other} is unknown"),
            "write `version = 1`, or upgrade sandbox",
        )),
    }
}
