//! Tells whether all of a file is test, whatever it is called: by its content, and by how the checks come to run it.

use super::code::{Language, Statement, parse};
use super::inline::{Mixed, ends_in, gives_verdict};
use super::names::{file_name, hints_at_tests, is_source_folder, stem};
use super::survey::Survey;
use crate::tree::RelPath;

/// What only tests load.
const RUNNERS: [&str; 5] = ["org.junit", "org.testng", "node:test", "Test::More", "gtest"];
/// How programs read what their user gives them.
const INPUTS: [&str; 9] =
    ["argv[", "args[", "os.Args", "env::args", "flag.Parse", "stdin", "Stdin", "System.in", "scanf("];

pub(super) fn is_test_file(survey: &Survey<'_>, path: &RelPath, text: &str) -> bool {
    let (language, is_run) = (Language::of(path, text), survey.is_run(path));
    if language == Language::Data || !is_run && !survey.is_thorough() {
        return false;
    }
    let is_hinted = hints_at_tests(path) || hints_at_tests(&path.parent());
    let header = path.parent().join(format!("{}.h", stem(&file_name(path))));
    let has_subject = || survey.names_code_besides(&[path, &header], text);
    if is_run && language.is_compiled() && text.contains("main(") {
        let stands_alone = || survey.stands_alone(&[path, &header], language);
        if is_hinted && !stands_alone() || only_drives(path, text) && (has_subject() || !stands_alone()) {
            return true;
        }
    }
    match language {
        Language::Go => return false,
        Language::Rust => return survey.is_thorough() && is_test_module(survey, path),
        _ => {}
    }
    let mixed = Mixed::read(text, language, is_run);
    let is_script = survey.reach.scripts.contains(path) || survey.reach.started.contains(path);
    let exports = ["module.exports", "\nexport ", "\nexports."].iter().any(|words| text.contains(words));
    if mixed.regions.iter().any(|region| region.is_code()) {
        // The functions of a script that judges by its exit code alone are its helpers, if it has another subject.
        let is_driver = || is_script && (language == Language::Shell || !mixed.asserts()) && has_subject();
        return !mixed.offers_code && (!language.is_compiled() || !is_run || has_subject())
            || is_hinted && (is_script || !is_source_folder(&path.parent()))
            || RUNNERS.iter().any(|name| text.contains(name)) && !exports
            || is_driver();
    }
    // Nothing can test a script that nothing names, so its assertions are there for a runner that looks for it.
    let is_collected = || {
        let asserts = |line: &Statement| {
            line.defines().is_none() && !line.has(&["require", "import"]) && line.holds_assertion()
        };
        !language.is_compiled()
            && text.contains("assert")
            && parse(text, language).iter().any(asserts)
            && !survey.is_named(path)
    };
    // A program that is run to see its examples pass is source, and so is a module that is run to see it load.
    let is_module = || !is_hinted && (exports || mixed.offers_code && survey.is_imported(path));
    mixed.regions.is_empty()
        && (survey.reach.scripts.contains(path) && !is_module()
            || is_script && (is_hinted || language == Language::Shell)
            || (is_run && is_hinted && !language.is_compiled()
                || is_reported(survey, path, text)
                || is_collected())
                && has_subject())
}

/// Whether a program takes no input, and has nothing to offer but its verdict on other code.
fn only_drives(path: &RelPath, text: &str) -> bool {
    let statements = parse(text, Language::of(path, text));
    // In C, nothing else can call what is static.
    let hides = |function: &Statement| {
        function.has(&["private"]) || function.starts_with(&["static"]) && !path.name().ends_with(b".java")
    };
    let offers = |function: &&Statement| {
        function.defines() != Some("main")
            && !function.is_test()
            && !hides(function)
            && !ends_in(function, gives_verdict)
    };
    !INPUTS.iter().any(|input| text.contains(input)) && !Statement::functions(&statements).iter().any(offers)
}

/// Whether pytest, which can be told to collect any name, has run a function of this file.
fn is_reported(survey: &Survey<'_>, path: &RelPath, text: &str) -> bool {
    let own = format!("{}::", file_name(path));
    survey.reported.iter().filter_map(|name| name.split_once(&own)).any(|(_, name)| {
        let function = name.split('[').next().and_then(|name| name.rsplit("::").next());
        text.contains(&format!("def {}(", function.unwrap_or_default()))
    })
}

/// Whether a Rust file is declared under `#[cfg(test)]`, or as a test in `Cargo.toml`.
fn is_test_module(survey: &Survey<'_>, path: &RelPath) -> bool {
    let read = if (survey.read)(path).is_some() { survey.read } else { survey.read_changed };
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
            && text.contains("test")
            && parse(&text, Language::Rust).iter().any(is_declaration)
    };
    let is_target = |package: RelPath| {
        let manifest = read(&package.join("Cargo.toml")).filter(|text| text.contains("[[test]]"));
        let manifest =
            manifest.and_then(|text| toml::from_str::<serde_json::Value>(&text).ok()).unwrap_or_default();
        let mut targets = manifest["test"].as_array().into_iter().flatten();
        targets.any(|test| test["path"].as_str().is_some_and(|file| package.join(file) == *path))
    };
    read(path).is_some_and(|text| text.contains("#![cfg(test)]"))
        || parents.iter().chain([&beside]).filter(|parent| *parent != path).filter_map(read).any(declares)
        || path.folders().chain([RelPath::ROOT]).any(is_target)
}
