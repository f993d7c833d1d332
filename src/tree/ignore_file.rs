//! Ignore files as git reads them, stacked from the outermost to a folder's own. Pure.

use std::sync::{Arc, LazyLock};

use gix_glob::Pattern;
use gix_glob::pattern::{self, Case};
use gix_glob::wildmatch::Mode;

use super::path::RelPath;

/// What Python and editors write beside the source, whether or not a project ignores it: Vim's swap files and its
/// probe, backups, Emacs's automatic saves and locks, JetBrains' safe writes, and Kate's swap files.
const ALWAYS_IGNORED: &str = "__pycache__/\n.pytest_cache/\n.*.sw[k-px]\n.sw[k-p]\n4913\n*~\n\\#*#\n.#*\n\
                              *___jb_tmp___\n*___jb_old___\n.*.kate-swp";

fn is_always_ignored(name: &[u8], is_folder: bool) -> bool {
    static PATTERNS: LazyLock<Vec<Pattern>> =
        LazyLock::new(|| ALWAYS_IGNORED.lines().filter_map(gix_glob::parse).collect());
    // An editor makes no folders.
    let applies = |pattern: &&Pattern| pattern.mode.contains(pattern::Mode::MUST_BE_DIR) == is_folder;
    PATTERNS.iter().filter(applies).any(|pattern| pattern.matches(name.into(), Mode::empty()))
}

struct IgnoreFile {
    /// Each with the letter, in lower case, that a match has to end in. That rules most out at a glance.
    patterns: Vec<(Option<u8>, Pattern)>,
    /// The bytes to drop from a project path, and those to put before it, to start it at the file's folder.
    strip: usize,
    prefix: Vec<u8>,
    outer: Option<Arc<IgnoreFile>>,
}

impl IgnoreFile {
    /// Whether the last pattern that matches ignores the path, or takes it back.
    fn verdict(&self, path: &RelPath, is_folder: bool, case: Case) -> Option<bool> {
        let own = &path.bytes()[self.strip..];
        let joined = (!self.prefix.is_empty()).then(|| [&self.prefix, own].concat());
        let path = joined.as_deref().unwrap_or(own);
        let name_start = memchr::memrchr(b'/', path).map(|slash| slash + 1);
        let last = path.last().map(u8::to_ascii_lowercase);
        let (_, pattern) = self.patterns.iter().rfind(|(ending, pattern)| {
            let mode = Mode::NO_MATCH_SLASH_LITERAL;
            (ending.is_none() || *ending == last)
                && pattern.matches_repo_relative_path(path.into(), name_start, Some(is_folder), case, mode)
        })?;
        Some(!pattern.is_negative())
    }
}

fn pattern(line: &[u8]) -> Option<(Option<u8>, Pattern)> {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    // Spaces at the end do not count, but for one behind a backslash.
    let end = line.iter().rposition(|&byte| byte != b' ')? + 1;
    let backslashes = line[..end].iter().rev().take_while(|&&byte| byte == b'\\').count();
    let line = &line[..line.len().min(end + backslashes % 2)];
    let pattern = gix_glob::parse(line).filter(|_| !line.starts_with(b"#"))?;
    let ending = pattern.text.last().filter(|last| last.is_ascii_alphanumeric());
    Some((ending.map(u8::to_ascii_lowercase), pattern))
}

/// The rules in force inside one folder.
#[derive(Clone, Default)]
pub(crate) struct IgnoreStack {
    innermost: Option<Arc<IgnoreFile>>,
    ignored: bool,
    case: Case,
}

impl IgnoreStack {
    pub(super) const IGNORED: Self = Self { innermost: None, ignored: true, case: Case::Sensitive };

    pub(super) fn new(any_case: bool) -> Self {
        Self { case: if any_case { Case::Fold } else { Case::Sensitive }, ..Self::default() }
    }

    /// These rules with one more file on top.
    pub(super) fn with(&self, text: &[u8], strip: usize, prefix: &[u8]) -> Self {
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        let patterns: Vec<_> = text.split(|&byte| byte == b'\n').filter_map(pattern).collect();
        if patterns.is_empty() {
            return self.clone();
        }
        let file = IgnoreFile { patterns, strip, prefix: prefix.to_vec(), outer: self.innermost.clone() };
        Self { innermost: Some(Arc::new(file)), ..*self }
    }

    pub(super) fn ignores(&self, path: &RelPath, is_folder: bool) -> bool {
        let mut files = std::iter::successors(self.innermost.as_deref(), |file| file.outer.as_deref());
        self.ignored
            || is_always_ignored(path.name(), is_folder)
            || files.find_map(|file| file.verdict(path, is_folder, self.case)).unwrap_or(false)
    }
}
