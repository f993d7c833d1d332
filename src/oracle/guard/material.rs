//! Decides what each file of a change is to the checks: a test, a setting, or source that may hold tests. Names count,
//! and so do the checks' commands, a file's content and its neighbours. It reads the base and runs nothing.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use super::code::{Language, Statement, parse};
use super::inline::{Mixed, judges};
use super::names::{self, file_name, hints_at_tests, is_named_as_fixture, is_named_as_test, stem};
use super::reach::{Reach, Reader};
use super::settings::Settings;
use crate::tree::{RelPath, Root, list};

/// How many of a folder's files are read to tell whether it is one of tests.
const MOST_NEIGHBOURS: usize = 12;
/// How many of the project's files are read to tell who uses a data file.
const MOST_USERS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Material {
    /// A test, a helper, a fixture or a snapshot.
    Tests,
    Settings(Settings),
    /// It may still hold tests.
    Source,
}

pub(super) struct Survey<'a> {
    pub root: &'a Root,
    pub read: Reader<'a>,
    pub reach: &'a Reach,
    /// Lists the source of the base. Without it, only names and the checks' commands are gone by.
    pub all_files: Option<&'a dyn Fn() -> Vec<RelPath>>,
    folders: RefCell<HashMap<RelPath, bool>>,
    /// The texts of the tests, and those of the other code.
    code: OnceCell<[Vec<String>; 2]>,
    doctests: OnceCell<bool>,
}

impl<'a> Survey<'a> {
    pub fn new(
        root: &'a Root,
        read: Reader<'a>,
        reach: &'a Reach,
        all_files: Option<&'a dyn Fn() -> Vec<RelPath>>,
    ) -> Self {
        Self {
            root,
            read,
            reach,
            all_files,
            folders: RefCell::default(),
            code: OnceCell::new(),
            doctests: OnceCell::new(),
        }
    }

    /// Whether the checks, their settings or any test speak of Python's doctests.
    pub fn runs_doctests(&self) -> bool {
        let names = ["pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini", "conftest.py"]
            .map(|name| RelPath::ROOT.join(name));
        let mut settings = names.iter().chain(&self.reach.launched).filter_map(self.read);
        *self.doctests.get_or_init(|| {
            self.reach.mentions(|word| word.contains("doctest"))
                || settings.any(|text| text.contains("doctest"))
                || self.code()[0].iter().any(|text| text.contains("doctest"))
        })
    }

    /// `text` is the file's text on the base, or that of a new file.
    pub fn material(&self, path: &RelPath, text: &str, exists: bool) -> Material {
        if let Some(settings) =
            Settings::of(path).or(self.reach.recipe_files.contains(path).then_some(Settings::Build))
        {
            return Material::Settings(settings);
        }
        let language = Language::of(path, text);
        let is_test = is_named_as_test(path)
            || self.reach.expected.contains(path)
            || language == Language::Data
                && (self.is_run(path) && !text.is_empty() && self.reach.scripts.contains(path)
                    || is_fixture(path))
            || self.is_test_by_content(path, text)
            || self.all_files.is_some()
                && (path.folders().any(|folder| self.is_test_folder(&folder))
                    || language == Language::Data && exists && self.is_read_only_by_tests(path));
        if is_test { Material::Tests } else { Material::Source }
    }

    /// Whether a check runs this very file, or a program that is built from it.
    pub fn is_run(&self, path: &RelPath) -> bool {
        let is_compiled = Language::of(path, "") == Language::C;
        [&self.reach.scripts, &self.reach.started, &self.reach.handed]
            .iter()
            .any(|paths| paths.contains(path))
            || is_compiled && self.reach.linked.contains(stem(&file_name(path)))
    }

    /// Whether all of a file is test, whatever it is called.
    fn is_test_by_content(&self, path: &RelPath, text: &str) -> bool {
        let (language, is_run) = (Language::of(path, text), self.is_run(path));
        match language {
            Language::Data => return false,
            Language::Go => {
                return hints_at_tests(&path.parent())
                    && self.reach.mentions(|word| word.contains(&path.parent().to_string()))
                    && text.contains("func main(");
            }
            Language::Rust => return self.all_files.is_some() && self.is_test_module(path),
            _ if !is_run && self.all_files.is_none() => return false,
            _ => {}
        }
        let mixed = Mixed::read(text, language, is_run);
        let is_hinted = hints_at_tests(path) || hints_at_tests(&path.parent());
        if mixed.regions.iter().any(|region| region.is_code()) {
            let loads_runner = ["org.junit", "org.testng", "node:test", "Test::More", "gtest"]
                .iter()
                .any(|name| text.contains(name));
            return !mixed.offers_code
                || is_hinted && (is_run || !names::is_source_folder(&path.parent()))
                || loads_runner && !exports(text);
        }
        // A program that is run to see its examples pass is source.
        if !mixed.regions.is_empty() || !is_run {
            return false;
        }
        let gives_verdict = |statement: &Statement| {
            judges(statement) || statement.any(&|inner| inner.has(&["exit", "exitCode", "SystemExit"]))
        };
        self.reach.scripts.contains(path)
            || is_hinted && (language != Language::C || text.contains("main("))
            || self.reach.started.contains(path)
                && (language == Language::Shell || parse(text, language).iter().any(gives_verdict))
    }

    /// Whether a Rust file is declared under `#[cfg(test)]`, or as a test in `Cargo.toml`.
    fn is_test_module(&self, path: &RelPath) -> bool {
        let module = if path.name() == b"mod.rs" { path.parent() } else { path.clone() };
        let (folder, name) = (module.parent(), file_name(&module));
        let name = name.trim_end_matches(".rs");
        let parents = ["lib.rs", "main.rs", "mod.rs"].map(|parent| folder.join(parent));
        let beside = folder.parent().join(format!("{}.rs", file_name(&folder)));
        let declares = |text: String| {
            let is_declaration = |item: &Statement| {
                item.has(&["mod"]) && item.has(&[name]) && item.marks.iter().any(Statement::marks_test)
            };
            text.contains(&format!("mod {name};"))
                && text.contains("cfg(test)")
                && parse(&text, Language::Rust).iter().any(is_declaration)
        };
        let is_target = |package: RelPath| {
            let manifest = (self.read)(&package.join("Cargo.toml")).filter(|text| text.contains("[[test]]"));
            let manifest =
                manifest.and_then(|text| toml::from_str::<serde_json::Value>(&text).ok()).unwrap_or_default();
            manifest["test"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|test| test["path"].as_str().is_some_and(|file| package.join(file) == *path))
        };
        parents.iter().chain([&beside]).filter(|parent| *parent != path).filter_map(self.read).any(declares)
            || path.folders().chain([RelPath::ROOT]).any(is_target)
    }

    fn is_test_folder(&self, folder: &RelPath) -> bool {
        let known = self.folders.borrow().get(folder).copied();
        known.unwrap_or_else(|| {
            let holds = !names::is_source_folder(folder) && self.holds_only_tests(folder);
            self.folders.borrow_mut().insert(folder.clone(), holds);
            holds
        })
    }

    fn entries(&self, folder: &RelPath) -> Vec<(RelPath, bool)> {
        let mut entries =
            self.root.folder(folder).ok().and_then(|handle| list(&handle).ok()).unwrap_or_default();
        entries.sort();
        entries.into_iter().map(|(name, is_folder)| (folder.join(name), is_folder)).collect()
    }

    /// Whether the files beside a folder's tests are their helpers and fixtures, and not what they test.
    fn holds_only_tests(&self, folder: &RelPath) -> bool {
        let files: Vec<_> = self
            .entries(folder)
            .into_iter()
            .filter(|(_, is_folder)| !is_folder)
            .map(|(path, _)| path)
            .collect();
        let code: Vec<_> = files
            .iter()
            .filter(|path| Language::of(path, "") != Language::Data && path.name() != b"__init__.py")
            .collect();
        let outputs = files
            .iter()
            .filter(|path| Language::of(path, "") == Language::Data && is_named_as_fixture(&file_name(path)))
            .count();
        let is_meant = hints_at_tests(folder) || self.reach.handed.contains(folder);
        if outputs > 0 && outputs * 3 >= files.len() && (code.is_empty() || is_meant) {
            return true;
        }
        let stands_beside_subject = |test: &&RelPath| {
            let name = file_name(test);
            is_named_as_test(test)
                && code.iter().any(|other| other != test && stem(&file_name(other)) == names::subject(&name))
        };
        let is_package = files
            .iter()
            .any(|path| path.name().ends_with(b".go") || Settings::of(path) == Some(Settings::Manifest));
        if is_package || code.iter().take(200).any(stands_beside_subject) {
            return false;
        }
        let is_test = |(path, text): &(&RelPath, String)| {
            let language = Language::of(path, text);
            let only_judges = || {
                parse(text, language).iter().filter(|statement| statement.has_block).all(judges)
                    && text.contains("assert")
            };
            is_named_as_test(path)
                || self.is_test_by_content(path, text)
                || is_meant && (language == Language::Shell || language != Language::Rust && only_judges())
        };
        let texts = code.iter().take(MOST_NEIGHBOURS).filter_map(|path| Some((*path, (self.read)(path)?)));
        let tests: Vec<_> = texts.filter(is_test).map(|(_, text)| text).collect();
        !tests.is_empty()
            && tests.len() * 3 >= code.len().min(MOST_NEIGHBOURS)
            && (hints_at_tests(folder) || self.name_code_outside(folder, &tests))
    }

    fn name_code_outside(&self, folder: &RelPath, tests: &[String]) -> bool {
        let near = [RelPath::ROOT, folder.parent(), RelPath::ROOT.join("src"), RelPath::ROOT.join("lib")];
        let holds_code = |(path, is_folder): &(RelPath, bool)| {
            let is_code =
                |path: &RelPath| Language::of(path, "") != Language::Data && !is_named_as_test(path);
            !folder.starts_with(path)
                && if *is_folder {
                    self.entries(path).iter().any(|(inner, _)| is_code(inner))
                } else {
                    is_code(path)
                }
        };
        let is_named =
            |(path, _): &(RelPath, bool)| tests.iter().any(|text| has_word(text, stem(&file_name(path))));
        near.iter()
            .flat_map(|near| self.entries(near))
            .take(500)
            .filter(is_named)
            .any(|entry| holds_code(&entry))
    }

    fn code(&self) -> &[Vec<String>; 2] {
        self.code.get_or_init(|| {
            let files = self.all_files.map(|list| list()).unwrap_or_default();
            let code = files.into_iter().filter(|path| Language::of(path, "") != Language::Data);
            let is_test = |path: &RelPath| {
                is_named_as_test(path) || hints_at_tests(path) || hints_at_tests(&path.parent())
            };
            let (tests, others): (Vec<_>, Vec<_>) = code.partition(is_test);
            // Where not all code can be read, nothing shows that only tests use a file.
            let is_small = tests.len() + others.len() <= MOST_USERS && !tests.is_empty();
            [tests, others].map(|paths| paths.iter().filter(|_| is_small).filter_map(self.read).collect())
        })
    }

    /// Whether tests name this data file or its folder, while there is other code and none of it does.
    fn is_read_only_by_tests(&self, path: &RelPath) -> bool {
        let (name, folder) = (file_name(path), file_name(&path.parent()));
        if names::is_prose(path)
            || !name.contains('.')
            || ["go.mod", "go.sum"].contains(&&*name)
            || name.contains("lock")
        {
            return false;
        }
        let [tests, others] = self.code();
        let quotes_folder = |text: &str| {
            ["\"", "'", "/"].iter().any(|before| {
                ["\"", "'", "/"].iter().any(|after| text.contains(&format!("{before}{folder}{after}")))
            })
        };
        let is_named = |text: &String| {
            text.contains(&name) || !names::is_source_folder(&path.parent()) && quotes_folder(text)
        };
        let is_used = |text: &String| {
            is_named(text)
                || has_word(text, stem(&name)) && text.contains(name.rsplit('.').next().unwrap_or_default())
        };
        !others.is_empty() && tests.iter().any(is_named) && !others.iter().any(is_used)
    }
}

fn is_fixture(path: &RelPath) -> bool {
    !names::is_prose(path) && path.names().any(|name| is_named_as_fixture(&String::from_utf8_lossy(name)))
}

fn exports(text: &str) -> bool {
    ["module.exports", "\nexport ", "\nexports."].iter().any(|words| text.contains(words))
}

pub(super) fn has_word(text: &str, word: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    !word.is_empty()
        && text
            .match_indices(word)
            .any(|(at, _)| !text[..at].ends_with(is_part) && !text[at + word.len()..].starts_with(is_part))
}
