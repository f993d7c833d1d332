//! Decides what each file of a change is to the checks: a test, a setting, or source that may hold tests.

use super::code::Language;
use super::names::{is_fixture, is_named_as_test, is_plumbing};
use super::settings::RunnerSettings;
use super::survey::Survey;
use super::test_files::is_test_file;
use super::test_folders::is_in_test_folder;
use super::users::serves_only_tests;
use crate::tree::RelPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Material {
    /// A test, a helper, a fixture or a snapshot.
    Tests,
    Settings(RunnerSettings),
    /// It may still hold tests.
    Source,
}

impl Material {
    /// `text` is the file's text on the base, or that of a new file. What costs least is asked first.
    pub fn of(survey: &Survey<'_>, path: &RelPath, text: &str) -> Self {
        let reach = survey.reach;
        if let Some(kind) =
            RunnerSettings::of(path).or(reach.recipe_files.contains(path).then_some(RunnerSettings::Build))
        {
            return Self::Settings(kind);
        }
        let is_data = Language::of(path, text) == Language::Data;
        let is_test = reach.expected.contains(path)
            || is_data && !text.is_empty() && reach.scripts.contains(path)
            || !(is_data && is_plumbing(path))
                && (is_named_as_test(path)
                    || is_data && is_fixture(path)
                    || is_test_file(survey, path, text)
                    || survey.is_thorough()
                        && (is_in_test_folder(survey, path) || serves_only_tests(survey, path, text)));
        if is_test { Self::Tests } else { Self::Source }
    }
}
