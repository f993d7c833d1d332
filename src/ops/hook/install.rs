//! Adds the stop hook to an agent's settings in the project. It writes that one file, and keeps all else in it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;

use crate::project::Project;
use crate::project::presets::StopHook;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::{document, host};

/// Says whether the hook is new there.
pub(crate) fn install(project: &Project, preset: &str, hook: &StopHook) -> Result<bool> {
    let by_hand = |problem: String| {
        Error::new(
            ErrorCode::BadConfig,
            problem,
            format_args!("mend that, or add this by hand: {}", hook.settings),
        )
    };
    let path = project.host.resolve(&project.root.path().join(&hook.file));
    if !path.starts_with(project.root.path()) {
        return Err(by_hand(format!("{} is a link that leads out of the project", hook.file)));
    }
    let source = document::read(&path)?.filter(|source| !source.trim().is_empty()).unwrap_or("{\n}\n".into());
    // Gemini allows comments there, and a user's layout is theirs.
    let strict = ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    let settings =
        CstRootNode::parse(&source, &strict).map_err(|error| by_hand(format!("{}: {error}", hook.file)))?;
    let groups = settings
        .object_value()
        .and_then(|top| top.object_value_or_create("hooks")?.array_value_or_create(&hook.event));
    let groups =
        groups.ok_or_else(|| by_hand(format!("{}: `hooks.{}` is no list", hook.file, hook.event)))?;
    // The user may have given it a path or flags.
    if groups
        .to_serde_value()
        .is_some_and(|groups| groups.to_string().contains(&format!("sandbox hook {preset}")))
    {
        return Ok(false);
    }
    groups.append(input(&document::json::<Value>(preset, &hook.settings)?["hooks"][&hook.event][0]));
    write(&path, &settings.to_string()).map(|()| true).context(format_args!("write {}", hook.file))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(name, value)| (name.clone(), input(value))).collect())
        }
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::String(text) => text.into(),
        other => CstInputValue::Number(other.to_string()),
    }
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    let had_crlf = fs::read(path).is_ok_and(|old| old.contains(&b'\r'));
    let text = text.replace('\n', if had_crlf { "\r\n" } else { "\n" });
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    let mode = path.metadata().map_or(0o666 & !host::umask(), |meta| meta.permissions().mode());
    file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_data()?;
    Ok(file.persist(path).map(drop)?)
}
