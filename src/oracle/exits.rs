//! Exits: conditions on the form of a change, read from the sealed bytes. A detail gives names and counts, and
//! never a file's content.

use std::io;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::CheckRun;
use crate::project::config::{Exit, ExitType};
use crate::scratch::Base;
use crate::support::text;
use crate::tree::{Change, Globs, Mode, RelPath, resolve};

/// The result of one exit.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct ExitRun {
    #[serde(rename = "type")]
    pub kind: ExitType,
    pub pass: bool,
    /// It could not be evaluated.
    pub fault: bool,
    pub detail: String,
}

pub(crate) struct Subject<'a> {
    pub base: &'a Base,
    pub change: &'a Change,
    /// `tree-changed` is measured from this change.
    pub since: &'a Change,
    pub checks: &'a [CheckRun],
}

/// Whether it holds, and the detail. An error is a fault.
type Finding = io::Result<(bool, String)>;

pub(crate) fn evaluate(exit: &Exit, subject: &Subject<'_>) -> ExitRun {
    let path = exit.path.as_deref().unwrap_or_default();
    let finding = match exit.kind {
        ExitType::TreeChanged => tree_changed(exit.scope.as_deref().unwrap_or("."), subject),
        ExitType::ArtifactWritten => artifact_written(exit, path, subject),
        ExitType::JsonValid => json_valid(exit, path, subject),
        ExitType::CheckPasses => check_passes(exit.name.as_deref().unwrap_or_default(), subject),
    };
    let fault = finding.is_err();
    let (pass, detail) = finding.unwrap_or_else(|error| (false, error.to_string()));
    ExitRun { kind: exit.kind, pass, fault, detail: text::visible(&detail) }
}

fn tree_changed(scope: &str, Subject { change, since, .. }: &Subject<'_>) -> Finding {
    let globs = Globs::new([scope]).map_err(io::Error::other)?;
    let hash = |first: &Change, second: &Change, path: &RelPath| {
        let side = first.files().get(path).map_or_else(|| second.files().get(path)?.old, |delta| delta.new);
        side.map(|blob| blob.sha256)
    };
    let mut changed = change.differences(since);
    changed.retain(|path| globs.matches(path) && hash(change, since, path) != hash(since, change, path));
    Ok(match changed.len() {
        0 => (false, format!("no file changed in {scope}")),
        count => {
            (true, format!("{} changed in {scope}: {}", text::count(count, "file"), text::some(changed)))
        }
    })
}

/// The bytes of a file with the change applied, through symlinks that stay in the project.
fn read(path: &str, base: &Base, change: &Change) -> io::Result<Option<Vec<u8>>> {
    let named = |error: io::Error| io::Error::other(format!("cannot read {path}: {error}"));
    let tree = base.tree().with(change);
    let real = resolve(base.project().path(), path.as_bytes(), true, |path| {
        Ok(if tree.mode(path)? == Some(Mode::Link) { tree.read(path)?.map(|link| link.bytes) } else { None })
    });
    Ok(tree.read(&real.map_err(named)?).map_err(named)?.map(|content| content.bytes))
}

fn artifact_written(exit: &Exit, path: &str, subject: &Subject<'_>) -> Finding {
    Ok(match read(path, subject.base, subject.change)? {
        None => (false, format!("{path} does not exist")),
        Some(bytes) if bytes.is_empty() => (false, format!("{path} is empty")),
        Some(bytes)
            if exit
                .pattern
                .as_ref()
                .is_some_and(|pattern| !pattern.0.is_match(&text::decode_input(&bytes))) =>
        {
            (false, format!("{path} does not match the pattern"))
        }
        Some(bytes) => (true, format!("{path} has {}", text::count(bytes.len(), "byte"))),
    })
}

fn json_valid(exit: &Exit, path: &str, subject: &Subject<'_>) -> Finding {
    let validator = exit.schema.as_ref().map(|schema| validator(schema, subject.base)).transpose()?;
    let Some(bytes) = read(path, subject.base, subject.change)? else {
        return Ok((false, format!("{path} does not exist")));
    };
    let value: Value = match serde_json::from_slice(&text::decode_input(&bytes)) {
        Ok(value) => value,
        Err(error) => {
            return Ok((
                false,
                format!("{path} is not JSON: line {}, column {}", error.line(), error.column()),
            ));
        }
    };
    // An error's own text quotes the value, so only the schema's side of it is given.
    let broken: Vec<_> = validator
        .iter()
        .flat_map(|validator| validator.iter_errors(&value))
        .map(|error| error.schema_path().to_string())
        .collect();
    Ok(match broken.len() {
        0 => (true, format!("{path} is valid")),
        count => (
            false,
            format!("{path} breaks the schema in {}: {}", text::count(count, "place"), text::some(broken)),
        ),
    })
}

/// A schema file comes from the base, so that a change cannot loosen its own schema.
fn validator(schema: &Value, base: &Base) -> io::Result<jsonschema::Validator> {
    let parse = |bytes: &[u8]| {
        let error = |error: serde_json::Error| {
            io::Error::other(format!("the schema is not JSON: line {}", error.line()))
        };
        serde_json::from_slice(&text::decode_input(bytes)).map_err(error)
    };
    let schema = match schema.as_str() {
        None => schema.clone(),
        Some(text) if text.trim_start().starts_with('{') => parse(text.as_bytes())?,
        Some(path) => {
            let missing = || io::Error::other(format!("the schema {path} does not exist in the base"));
            parse(&read(path, base, &Change::default())?.ok_or_else(missing)?)?
        }
    };
    jsonschema::validator_for(&schema)
        .map_err(|error| io::Error::other(format!("the schema is invalid at `{}`", error.instance_path())))
}

fn check_passes(name: &str, subject: &Subject<'_>) -> Finding {
    let run = subject.checks.iter().rfind(|run| run.name == name);
    let run = run.ok_or_else(|| io::Error::other(format!("no check is named `{name}`")))?;
    let Some(cause) = &run.cause else { return Ok((true, format!("VERIFY-{name}: pass"))) };
    let detail = format!("VERIFY-{name}: fail [{cause}]\n{}", run.gap);
    if run.result.is_fault() { Err(io::Error::other(detail)) } else { Ok((false, detail)) }
}
