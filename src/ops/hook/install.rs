//! Adds the stop hook to an agent's settings in the project. It writes that one file, and keeps all else in it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Map, Value};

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
    let source = document::read(&path)?.filter(|source| !source.trim().is_empty()).unwrap_or("{}".into());
    let mut settings: Map<String, Value> =
        document::json(&hook.file, &source).map_err(|error| by_hand(error.message))?;
    let events = settings.entry("hooks").or_insert(Map::new().into()).as_object_mut();
    let groups = events
        .and_then(|events| events.entry(&hook.event).or_insert(Value::Array(Vec::new())).as_array_mut())
        .ok_or_else(|| by_hand(format!("{}: `hooks.{}` is no list", hook.file, hook.event)))?;

    // The user may have given it a path or flags.
    let ours = format!("sandbox hook {preset}");
    let mut commands = groups.iter().filter_map(|group| group["hooks"].as_array()).flatten();
    if commands.any(|entry| entry["command"].as_str().is_some_and(|command| command.contains(&ours))) {
        return Ok(false);
    }
    groups.push(document::json::<Value>(preset, &hook.settings)?["hooks"][&hook.event][0].clone());
    write(&path, &settings, indent_of(&source)).map(|()| true).context(format_args!("write {}", hook.file))
}

fn indent_of(source: &str) -> &str {
    let mut indents = source.lines().map(|line| &line[..line.len() - line.trim_start().len()]);
    indents.find(|indent| !indent.is_empty()).unwrap_or("  ")
}

fn write(path: &Path, settings: &Map<String, Value>, indent: &str) -> io::Result<()> {
    let mut bytes = Vec::new();
    settings.serialize(&mut Serializer::with_formatter(
        &mut bytes,
        PrettyFormatter::with_indent(indent.as_bytes()),
    ))?;
    let had_crlf = fs::read(path).is_ok_and(|old| old.contains(&b'\r'));
    let text = (String::from_utf8_lossy(&bytes) + "\n").replace('\n', if had_crlf { "\r\n" } else { "\n" });
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    let mode = path.metadata().map_or(0o666 & !host::umask(), |meta| meta.permissions().mode());
    file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_data()?;
    Ok(file.persist(path).map(drop)?)
}
