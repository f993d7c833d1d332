//! What is known of the base when the files of a change are sorted. It reads the base and runs nothing.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use super::code::Language;
use super::names::{is_named_as_test, mentions, module_name};
use super::reach::{Reach, TextSource};
use crate::tree::{RelPath, Root, list};

/// Of a project with more files of code, none is read to tell which uses which.
const MOST_CODE: usize = 2000;

pub(super) struct Survey<'a> {
    root: &'a Root,
    pub read: TextSource<'a>,
    /// Reads the project with the change applied.
    pub read_changed: TextSource<'a>,
    pub reach: &'a Reach,
    /// Lists the source of the base. Without it, only names and the checks' commands are gone by.
    all_files: Option<&'a dyn Fn() -> Vec<RelPath>>,
    /// The names of the tests that the runners reported.
    pub reported: &'a [&'a str],
    /// Which folders were found to hold only tests.
    pub folders: RefCell<HashMap<RelPath, bool>>,
    code: OnceCell<Vec<(RelPath, String)>>,
    doctests: OnceCell<bool>,
}

impl<'a> Survey<'a> {
    pub fn new(
        root: &'a Root,
        [read, read_changed]: [TextSource<'a>; 2],
        reach: &'a Reach,
        all_files: Option<&'a dyn Fn() -> Vec<RelPath>>,
        reported: &'a [&'a str],
    ) -> Self {
        let (folders, code, doctests) = Default::default();
        Self { root, read, read_changed, reach, all_files, reported, folders, code, doctests }
    }

    /// Whether files outside the change may be read.
    pub fn is_thorough(&self) -> bool {
        self.all_files.is_some()
    }

    /// Each file of code with its text.
    pub fn code(&self) -> &[(RelPath, String)] {
        self.code.get_or_init(|| {
            let mut files = self.all_files.map(|list| list()).unwrap_or_default();
            files.retain(|path| Language::of(path, "") != Language::Data || !path.name().contains(&b'.'));
            let is_small = files.len() <= MOST_CODE;
            let texts = files.into_iter().filter(|_| is_small).filter_map(|path| {
                let text = (self.read)(&path)?;
                (Language::of(&path, &text) != Language::Data).then_some((path, text))
            });
            texts.collect()
        })
    }

    /// The code that is not named as a test, less these files.
    pub fn code_besides(&self, files: &[&RelPath]) -> impl Iterator<Item = &RelPath> {
        self.code()
            .iter()
            .map(|(path, _)| path)
            .filter(|path| !files.contains(path) && !is_named_as_test(path))
    }

    /// Whether no other code is in this language, so that the file can only be the program itself.
    pub fn stands_alone(&self, files: &[&RelPath], language: Language) -> bool {
        self.code_besides(files).all(|path| Language::of(path, "") != language)
    }

    /// Whether a text names code other than these files, which it may then be a test of.
    pub fn names_code_besides(&self, files: &[&RelPath], text: &str) -> bool {
        self.code_besides(files).any(|path| mentions(text, &module_name(path)))
    }

    /// Whether any other code names this file.
    pub fn is_named(&self, path: &RelPath) -> bool {
        let module = module_name(path);
        self.code().iter().any(|(other, text)| other != path && mentions(text, &module))
    }

    /// Whether any other code imports this file by its name.
    pub fn is_imported(&self, path: &RelPath) -> bool {
        let module = module_name(path);
        let imports = |line: &str| mentions(line, "import") && mentions(line, &module);
        self.code().iter().any(|(other, text)| other != path && text.lines().any(imports))
    }

    /// What a folder holds, and which of it are folders.
    pub fn entries(&self, folder: &RelPath) -> Vec<(RelPath, bool)> {
        let mut entries =
            self.root.folder(folder).ok().and_then(|handle| list(&handle).ok()).unwrap_or_default();
        entries.sort();
        entries.into_iter().map(|(name, is_folder)| (folder.join(name), is_folder)).collect()
    }

    /// Whether a check runs this very file, or a program that is built from it.
    pub fn is_run(&self, path: &RelPath) -> bool {
        let Reach { scripts, started, handed, linked, .. } = self.reach;
        [scripts, started, handed].iter().any(|paths| paths.contains(path))
            || Language::of(path, "").is_compiled() && linked.contains(&module_name(path))
    }

    /// Whether the checks, their settings or any test speak of Python's doctests.
    pub fn runs_doctests(&self) -> bool {
        let names =
            ["pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"].map(|name| RelPath::ROOT.join(name));
        let mut settings = names.iter().chain(&self.reach.launched).filter_map(self.read);
        *self.doctests.get_or_init(|| {
            self.reach.mentions(|word| word.contains("doctest"))
                || settings.any(|text| text.contains("doctest"))
                || self.code().iter().any(|(_, text)| text.contains("import doctest"))
        })
    }
}
