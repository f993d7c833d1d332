//! Finds the files that a shell line names.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::support::host::Host;

/// The paths that exist and that stand as words in a shell line.
pub(crate) fn files_named<'a>(line: &str, host: &'a Host) -> impl Iterator<Item = PathBuf> + use<'a> {
    let words = shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(String::from).collect());
    words.into_iter().filter_map(|word| {
        let word =
            word.trim_matches([';', '(', ')', '<']).split("::").next().filter(|word| !word.is_empty())?;
        let below_home = word.strip_prefix("~/").zip(host.home()).map(|(rest, home)| home.join(rest));
        let path = below_home.unwrap_or_else(|| host.cwd.join(word));
        let real = path.canonicalize().ok().filter(|real| {
            real.parent().is_some() && !["/dev", "/proc"].iter().any(|ours| real.starts_with(ours))
        })?;
        Some(if path.iter().any(|name| name == "..") { real } else { path })
    })
}

/// The scripts among them, which the fence shows to the command that names them.
pub(crate) fn scripts_named(line: &str, host: &Host) -> Vec<PathBuf> {
    let by_name = |path: &PathBuf| {
        path.extension().is_some_and(|end| {
            ["sh", "bash", "bats", "py", "js", "mjs", "ts", "rb", "pl"].iter().any(|known| end == *known)
        })
    };
    let is_script = |path: &PathBuf| {
        path.metadata().is_ok_and(|meta| meta.is_file() && (meta.mode() & 0o111 != 0 || by_name(path)))
    };
    files_named(line, host).filter(is_script).collect()
}
