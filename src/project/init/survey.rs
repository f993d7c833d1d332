//! The questions that `init` asks of a project's files. It only reads.

use std::path::{Path, PathBuf};

use crate::support::host::Host;
use crate::support::text;

/// No more files than this are looked at, so that a huge tree is no wait.
const MOST_FILES: usize = 50_000;

pub(super) struct Survey<'a> {
    top: &'a Path,
    pub host: &'a Host,
    /// Those that are neither hidden nor ignored, from the top.
    files: Vec<PathBuf>,
}

impl<'a> Survey<'a> {
    pub fn new(top: &'a Path, host: &'a Host) -> Self {
        let mut walk = ignore::WalkBuilder::new(top);
        walk.parents(false).git_global(false).require_git(false);
        let files =
            walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
        let files = files.filter_map(|file| Some(file.path().strip_prefix(top).ok()?.to_owned()));
        Self { top, host, files: files.take(MOST_FILES).collect() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.top.join(name).exists()
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Option<String> {
        let path = Some(self.top.join(name)).filter(|path| path.is_file())?;
        Some(String::from_utf8_lossy(&text::decode_input(&std::fs::read(path).ok()?)).into_owned())
    }

    pub fn files_ending(&self, end: &'a str) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(move |file| file.as_os_str().as_encoded_bytes().ends_with(end.as_bytes()))
    }

    /// Whether a file of this ending holds one of these words, which are in lower case.
    pub fn mentions(&self, end: &'a str, words: &[&str]) -> bool {
        let mut texts =
            self.files_ending(end).filter_map(|file| self.read(file)).map(|text| text.to_lowercase());
        texts.any(|text| words.iter().any(|word| text.contains(word))) || self.is_partial()
    }

    /// Whether there are files that were not looked at.
    pub fn is_partial(&self) -> bool {
        self.files.len() == MOST_FILES
    }

    /// Dependencies that the manifests name by a path outside the project.
    pub fn neighbours(&self) -> Vec<String> {
        let manifests = ["Cargo.toml", "package.json", "go.mod", "pyproject.toml"];
        let text = manifests.map(|name| self.read(name).unwrap_or_default()).join("\n");
        let words = text.split(|c: char| c.is_whitespace() || "\"':".contains(c));
        let outside = words.filter(|word| word.starts_with("../") && self.top.join(word).is_dir());
        Vec::from_iter(std::collections::BTreeSet::from_iter(outside.map(String::from)))
    }
}
