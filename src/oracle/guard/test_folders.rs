//! Tells a folder of tests by what it holds, whatever it is called. All else in it is a helper or a fixture.

use super::code::Language;
use super::names::{
    self, file_name, hints_at_tests, is_named_as_fixture, is_named_as_test, mentions, module_name, stem,
};
use super::settings::RunnerSettings;
use super::survey::Survey;
use super::test_files::is_test_file;
use crate::tree::RelPath;

/// How many of a folder's files are read to tell whether it is one of tests.
const MOST_NEIGHBOURS: usize = 12;

pub(super) fn is_in_test_folder(survey: &Survey<'_>, path: &RelPath) -> bool {
    path.folders().any(|folder| {
        let known = survey.folders.borrow().get(&folder).copied();
        known.unwrap_or_else(|| {
            let holds = !names::is_source_folder(&folder) && holds_only_tests(survey, &folder);
            survey.folders.borrow_mut().insert(folder, holds);
            holds
        })
    })
}

/// Whether the files beside a folder's tests are their helpers and fixtures, and not what they test.
fn holds_only_tests(survey: &Survey<'_>, folder: &RelPath) -> bool {
    let entries = survey.entries(folder);
    let files: Vec<_> = entries.iter().filter(|(_, is_folder)| !is_folder).map(|(path, _)| path).collect();
    let (data, mut code): (Vec<&RelPath>, Vec<_>) =
        files.iter().partition(|path| Language::of(path, "") == Language::Data);
    code.retain(|path| path.name() != b"__init__.py");
    let outputs = data.iter().filter(|path| is_named_as_fixture(&file_name(path))).count();
    let is_handed = survey.reach.handed.contains(folder);
    let is_meant = hints_at_tests(folder) || is_handed;
    let is_compared = is_handed && survey.reach.mentions(|word| ["diff", "cmp"].contains(&word));
    if outputs > 0 && outputs * 3 >= files.len() && (code.is_empty() || is_meant)
        || is_compared && code.is_empty()
    {
        return true;
    }
    if files.iter().any(|path| {
        path.name().ends_with(b".go") || RunnerSettings::of(path) == Some(RunnerSettings::Manifest)
    }) {
        return false;
    }
    let is_test = |(path, text): &(&RelPath, String)| {
        is_named_as_test(path)
            || is_test_file(survey, path, text)
            || is_meant && Language::of(path, text) == Language::Shell
    };
    let texts = code.iter().take(MOST_NEIGHBOURS).filter_map(|path| Some((*path, (survey.read)(path)?)));
    let (tests, others): (Vec<_>, Vec<_>) = texts.partition(is_test);
    let is_subject = |other: &&RelPath| {
        let own = file_name(other);
        tests.iter().any(|(test, _)| {
            test != other && mentions(&file_name(test).replace('_', "."), &stem(&own).replace('_', "."))
        })
    };
    let outside =
        || survey.code().iter().filter(|(path, _)| !path.starts_with(folder) && !is_named_as_test(path));
    let is_product =
        |(other, _): &(&RelPath, String)| outside().any(|(_, text)| mentions(text, &module_name(other)));
    let has_subject_outside =
        || outside().any(|(path, _)| tests.iter().any(|(_, text)| mentions(text, &module_name(path))));
    !tests.is_empty()
        && tests.len() * 3 >= code.len().min(MOST_NEIGHBOURS)
        && !others.iter().map(|(path, _)| path).any(is_subject)
        && (hints_at_tests(folder) && outside().next().is_some()
            || has_subject_outside() && !others.iter().any(is_product))
}
