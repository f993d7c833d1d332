//! Tells the helpers and fixtures that lie anywhere, by who names them: tests do, and source does not.

use super::code::{Language, Statement, TokenKind, parse};
use super::inline::{Mixed, ends_in, judges};
use super::names::{self, file_name, is_named_as_helper, is_named_as_test, mentions, module_name, stem};
use super::survey::Survey;
use super::test_files::is_test_file;
use super::test_folders::is_in_test_folder;
use crate::tree::RelPath;

/// What more files name is taken for source, so that they need not all be parsed.
const MOST_USERS: usize = 200;

pub(super) fn serves_only_tests(survey: &Survey<'_>, path: &RelPath, text: &str) -> bool {
    let (language, name, module) = (Language::of(path, text), file_name(path), module_name(path));
    let is_data = language == Language::Data;
    // Source, too, is often named by nothing but its tests.
    let may_serve =
        if is_data { !names::is_prose(path) && name.contains('.') } else { may_be_helper(path, text) };
    if !may_serve {
        return false;
    }
    let holds_code = |folder: &RelPath| survey.code().iter().any(|(code, _)| code.starts_with(folder));
    let folders =
        path.folders().filter(|folder| is_data && !names::is_source_folder(folder) && !holds_code(folder));
    let folders: Vec<_> = folders.map(|folder| file_name(&folder)).collect();
    let is_named = |text: &str| match is_data {
        true => mentions(text, &name) || folders.iter().any(|folder| names_folder(text, folder)),
        false => mentions(text, &module),
    };
    // A name may be put together from its parts.
    let may_use = |text: &str| {
        is_named(text) || is_data && mentions(text, stem(&name)) && text.contains(&name[stem(&name).len()..])
    };
    let users =
        survey.code().iter().filter(|(user, text)| (is_data || module_name(user) != module) && may_use(text));
    let mut is_used = false;
    for (index, (user, text)) in users.enumerate() {
        let is_test = is_named_as_test(user)
            || is_named_as_helper(user)
            || is_test_file(survey, user, text)
            || is_in_test_folder(survey, user);
        let source = || Mixed::read(text, Language::of(user, text), survey.is_run(user)).without_tests();
        if index == MOST_USERS || !is_test && may_use(&source()) {
            return false;
        }
        // A test that has no other subject is a test of this file. A program is often called otherwise than its source.
        let has_subject = || {
            let is_built = |code: &RelPath| is_data && Language::of(code, "").is_compiled();
            !is_test
                || is_data && survey.is_named(user)
                || survey.names_code_besides(&[path, user], text)
                || survey.code_besides(&[user]).any(is_built)
        };
        is_used |= is_named(text) && has_subject();
    }
    is_used
}

fn names_folder(text: &str, folder: &str) -> bool {
    text.match_indices(folder).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + folder.len()..]);
        before.ends_with(['"', '\'', '/', '`']) && after.starts_with(['"', '\'', '/', '`'])
            || before.ends_with([' ', '=']) && after.starts_with('/')
    })
}

/// Whether code is named as a helper of tests, is a table, or has functions that are mostly there to assert.
fn may_be_helper(path: &RelPath, text: &str) -> bool {
    let language = Language::of(path, text);
    if is_named_as_helper(path) {
        return true;
    }
    let statements = parse(text, language);
    let mut functions = Statement::functions(&statements);
    functions.extend(
        statements.iter().filter(|line| !line.has_block && line.has(&["=>", "define"]) && line.has(&["("])),
    );
    let only_asserts = |function: &&&Statement| !function.is_test() && ends_in(function, judges);
    let is_table = |line: &Statement| {
        line.has(&["="])
            && line.tokens.iter().filter(|token| token.in_list && token.kind != TokenKind::Sign).count() > 3
    };
    match functions.len() {
        0 => {
            language != Language::Shell
                && statements.iter().any(is_table)
                && !statements.iter().any(|line| line.has_block)
        }
        all => functions.iter().filter(only_asserts).count() * 2 >= all,
    }
}
