//! The questions that `init` asks of a project's files. It only reads.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::project::Project;
use crate::support::host::Host;
use crate::support::text;
use crate::tree::{Class, Ignores, RelPath, Rules, is_folder, walk};

/// No more files than this are looked at, so that a huge tree is no wait.
const MOST_FILES: usize = 50_000;

pub(super) struct ProjectSurvey<'a> {
    top: &'a Path,
    pub host: &'a Host,
    /// Those that are neither hidden, ignored nor an installed package's, from the top.
    files: Vec<PathBuf>,
}

impl<'a> ProjectSurvey<'a> {
    pub fn new(project: &'a Project) -> io::Result<Self> {
        let ignores = Ignores { host: Some(project.host.clone()), ..Ignores::default() };
        let rules = Rules::new(project.root.clone(), ignores);
        let top = rules.enter(rules.outside(), &RelPath::ROOT, Class::Source, true);
        let (mut places, mut files) = (BTreeMap::from([(RelPath::ROOT, top)]), Vec::new());
        walk(&project.root, &RelPath::ROOT, |path, stat| {
            if files.len() == MOST_FILES || path.name().starts_with(b".") || path.name() == b"node_modules" {
                return Ok(false);
            }
            let place = &places[&path.parent()];
            match (rules.classify(place, path, is_folder(stat))?, is_folder(stat)) {
                (class @ (Class::Source | Class::Holder), true) => {
                    places.insert(path.clone(), rules.enter(place, path, class, true));
                    return Ok(true);
                }
                (Class::Source, false) => files.push(path.as_path().to_owned()),
                _ => {}
            }
            Ok(false)
        })?;
        files.sort();
        Ok(Self { top: project.root.path(), host: &project.host, files })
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
