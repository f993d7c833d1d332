//! Reads the shell commands in which a reply wraps a patch, since they may change what its paths mean. Pure.

use super::markers::{calls_apply_patch, contains, is_blank, is_fence};

const UNCLEAR: &str =
    "the command before this patch changes its folder or direction; name each file from the project's root";

/// The lines at the end of this prose that feed the patch after it to a program. None if they are mere prose.
fn script<'p, 'a>(prose: &'p [&'a [u8]]) -> &'p [&'a [u8]] {
    let end = prose.iter().rposition(|line| !is_blank(line)).map_or(0, |last| last + 1);
    let start = prose[..end].iter().rposition(|line| is_fence(line)).map_or(0, |fence| fence + 1);
    let feeds = |line: &&[u8]| contains(line, "<<") || calls_apply_patch(line) || line.starts_with(b"cd ");
    if prose[start..end].iter().rev().take(2).any(feeds) { &prose[start..end] } else { &[] }
}

/// The folder that `cd` enters before an envelope, with a slash at its end; empty if there is none.
pub(super) fn folder(prose: &[&[u8]]) -> Result<Vec<u8>, &'static str> {
    let mut folder = String::new();
    for line in script(prose) {
        for command in String::from_utf8_lossy(line).split([';', '&']) {
            let command = command.trim().trim_start_matches(['$', '(', ' ']);
            if !command.split([' ', '"', '\'']).any(|word| matches!(word, "cd" | "pushd")) {
                continue;
            }
            let words = shlex::split(command).unwrap_or_default();
            let ([program, target] | [program, _, target]) = &words[..] else { return Err(UNCLEAR) };
            let is_plain = !target.contains(['$', '`', '*', '?']) && !target.starts_with(['~', '-']);
            if !matches!(&**program, "cd" | "pushd") || !is_plain || words.len() == 3 && words[1] != "--" {
                return Err(UNCLEAR);
            }
            folder = format!("{}{target}/", if target.starts_with('/') { "" } else { &folder });
        }
    }
    Ok(folder.into_bytes())
}

/// `git apply` and `patch` each read a folder in their own way, so a diff behind one is refused.
pub(super) fn check_before_diff(prose: &[&[u8]]) -> Result<(), &'static str> {
    let redirects =
        |word: &str| matches!(word, "-C" | "-d" | "-R" | "--reverse") || word.starts_with("--directory");
    let has_flag =
        script(prose).last().is_some_and(|line| String::from_utf8_lossy(line).split(' ').any(redirects));
    if has_flag || !folder(prose)?.is_empty() { Err(UNCLEAR) } else { Ok(()) }
}
