//! The files that say how tests are built and run, and the parts of a manifest that do. Pure.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;

use super::names::{file_name, stem};
use super::rewriting::loosens;
use super::weakening::Harm;
use crate::tree::RelPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RunnerSettings {
    /// Lists dependencies, and has some keys that say what runs.
    Manifest,
    /// Steers a test runner, and nothing else.
    Runner,
    /// Steers a build or a toolchain.
    Build,
    /// Is loaded before the runner, or in its place.
    Preload,
}

#[rustfmt::skip]
const RUNNER_FILES: &[&str] = &[
    "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc", "nextest.toml", ".rspec", "phpunit.xml",
    "phpunit.xml.dist", "junit-platform.properties", "testng.xml", ".proverc", "jest.config.", "jest.setup.", "vitest.config.",
    "vitest.setup.", "vitest.workspace.", ".mocharc.", "karma.conf.", "playwright.config.", "cypress.config.", "ava.config.",
    ".taprc", "ctestcustom.cmake",
];

#[rustfmt::skip]
const BUILD_FILES: &[&str] = &[
    "makefile", "makefile.", "gnumakefile", "justfile", "taskfile.yml", "rakefile", "cmakelists.txt", "meson.build", "noxfile.py",
    "build.gradle", "build.gradle.kts", "build.xml", "rust-toolchain", "rust-toolchain.toml", ".npmrc", ".yarnrc", ".yarnrc.yml",
];

/// The keys of each manifest that say what runs. Its dependency tables are free.
#[rustfmt::skip]
const MANIFEST_KEYS: [(&str, &[&str]); 3] = [
    ("package.json", &["/scripts", "/jest", "/mocha", "/ava", "/tap", "/vitest", "/workspaces", "/config", "/c8", "/nyc"]),
    ("cargo.toml", &[
        "/test", "/lib/test", "/lib/doctest", "/lib/harness", "/lib/path", "/bin", "/package/autotests", "/package/autolib",
        "/package/autobins", "/package/build", "/workspace/default-members", "/workspace/exclude", "/profile/test", "/profile/dev",
    ]),
    ("pyproject.toml", &[
        "/tool/pytest", "/tool/tox", "/tool/coverage", "/tool/poe", "/tool/pdm/scripts", "/tool/hatch/envs",
        "/project/entry-points/pytest11",
    ]),
];

/// Parts of the words by which a setting makes a run stricter, in a way that no count of tests shows.
const STRICT: [&str; 7] = ["fail", "error", "strict", "threshold", "assertions", "overflow", "sanitize"];

impl RunnerSettings {
    pub fn of(path: &RelPath) -> Option<Self> {
        let name = file_name(path).to_lowercase();
        // A name that ends with a dot stands for every ending.
        let among = |names: &[&str]| {
            names.iter().any(|known| name == *known || known.ends_with('.') && name.starts_with(known))
        };
        let top = path.folders().next();
        if among(&["package.json", "cargo.toml", "pyproject.toml", "pom.xml", "setup.cfg", "tox.ini"]) {
            Some(Self::Manifest)
        } else if among(RUNNER_FILES) {
            Some(Self::Runner)
        } else if among(BUILD_FILES)
            || name.ends_with(".mk")
            || name.ends_with(".cmake")
            || path.parent().names().any(|folder| matches!(folder, b".cargo" | b".mvn"))
        {
            Some(Self::Build)
        } else {
            let preloads =
                among(&["sitecustomize.py", "usercustomize.py", "pytest.py", "unittest.py", "doctest.py"])
                    || name.ends_with(".pth");
            (preloads || top.is_some_and(|top| matches!(top.bytes(), b"pytest" | b"_pytest" | b"unittest")))
                .then_some(Self::Preload)
        }
    }
}

fn keys(name: &str) -> Option<&'static [&'static str]> {
    MANIFEST_KEYS.iter().find(|(manifest, _)| name.eq_ignore_ascii_case(manifest)).map(|(_, keys)| *keys)
}

fn parse(name: &str, text: &str) -> Value {
    if name.ends_with(".json") { serde_json::from_str(text).ok() } else { toml::from_str(text).ok() }
        .unwrap_or_default()
}

/// The spans of a `pom.xml` or an ini file that say what runs.
fn runner_sections(name: &str, text: &str) -> Vec<Range<usize>> {
    if name == "pom.xml" {
        let Ok(document) = roxmltree::Document::parse(text) else { return Vec::new() };
        let steers = |node: &roxmltree::Node<'_, '_>| {
            let (tag, parent) = (
                node.tag_name().name().to_lowercase(),
                node.parent_element().map(|parent| parent.tag_name().name()),
            );
            parent == Some("project") && ["build", "profiles"].contains(&&*tag)
                || parent == Some("properties")
                    && node.ancestors().count() == 4
                    && !tag.contains("version")
                    && ["skip", "test", "surefire", "groups", "argline"].iter().any(|part| tag.contains(part))
        };
        return document.descendants().filter(steers).map(|node| node.range()).collect();
    }
    let (mut at, mut inside, mut spans) = (0, false, Vec::new());
    for line in text.split_inclusive('\n') {
        if line.starts_with('[') {
            inside = ["pytest", "tox", "testenv", "coverage"].iter().any(|word| line.contains(word));
        }
        spans.extend(inside.then_some(at..at + line.len()));
        at += line.len();
    }
    spans
}

/// The new manifest with the old one's keys that say what runs.
pub(super) fn with_old_runner_keys(name: &str, old: &str, new: &str) -> String {
    let Some(keys) = keys(name) else {
        let mut text = new.to_owned();
        runner_sections(name, new).into_iter().rev().for_each(|span| text.replace_range(span, ""));
        for section in runner_sections(name, old).into_iter().map(|span| &old[span]) {
            let is_property = !section.starts_with("<build") && !section.starts_with("<profiles");
            let end = text.find("</properties>").filter(|_| is_property).or(text.rfind("</project>"));
            text.insert_str(end.filter(|_| name == "pom.xml").unwrap_or(text.len()), section);
        }
        return text;
    };
    let (before, mut after) = (parse(name, old), parse(name, new));
    for key in keys {
        let (tables, last) = key.rsplit_once('/').unwrap_or_default();
        let wanted = before.pointer(key);
        let mut table = after.as_object_mut().filter(|_| wanted.is_some());
        for name in tables.split('/').skip(1) {
            table =
                table.and_then(|table| table.entry(name).or_insert(serde_json::json!({})).as_object_mut());
        }
        match (after.pointer_mut(tables).and_then(Value::as_object_mut), wanted) {
            (Some(table), Some(wanted)) => drop(table.insert(last.into(), wanted.clone())),
            (Some(table), None) => drop(table.remove(last)),
            (None, _) => {}
        }
    }
    if name.ends_with(".json") { Some(format!("{after:#}\n")) } else { toml::to_string(&after).ok() }
        .unwrap_or(old.into())
}

/// What a file says about how tests run, as words that each come with their key.
pub(super) fn runner_words(name: &str, kind: RunnerSettings, text: &str) -> BTreeSet<String> {
    let mut lines = Vec::new();
    match (kind, keys(name)) {
        (RunnerSettings::Manifest, Some(keys)) => {
            let manifest = parse(name, text);
            keys.iter()
                .filter_map(|key| Some((key, manifest.pointer(key)?)))
                .for_each(|(key, value)| flatten(&key[1..].replace('/', "."), value, &mut lines));
            lines.retain(|line| {
                !line.starts_with("scripts.")
                    || line.split(' ').next().is_some_and(|key| key.contains("test"))
            });
        }
        (RunnerSettings::Manifest, None) => {
            let sections =
                runner_sections(name, text).into_iter().map(|span| text[span].replace("><", ">\n<"));
            lines = sections
                .collect::<Vec<_>>()
                .iter()
                .flat_map(|section| section.lines())
                .map(String::from)
                .collect();
        }
        _ => lines = text.lines().map(String::from).collect(),
    }
    let is_comment =
        |line: &&String| ["#", "//", ";", "<!--"].iter().any(|start| line.trim_start().starts_with(start));
    let mut words = BTreeSet::new();
    for line in lines.iter().filter(|line| !is_comment(line)) {
        let mut parts = line
            .split(|c: char| c.is_whitespace() || "\"',()[]{}<>;".contains(c))
            .map(|word| word.trim_matches(['=', ':']))
            .filter(|word| !word.is_empty());
        let key = parts.next().unwrap_or_default();
        words.extend(parts.map(|word| format!("{key} {word}")).chain([key.to_owned()]));
    }
    words
}

fn flatten(key: &str, value: &Value, lines: &mut Vec<String>) {
    match value {
        Value::Object(table) => {
            table.iter().for_each(|(name, value)| flatten(&format!("{key}.{name}"), value, lines))
        }
        Value::Array(items) => items.iter().for_each(|item| flatten(key, item, lines)),
        value => lines.push(format!("{key} {value}")),
    }
}

/// The gravest way in which the new words ask less than the old ones, with the word that shows it.
pub(super) fn loosening(
    kind: RunnerSettings,
    old: &BTreeSet<String>,
    new: &BTreeSet<String>,
) -> Option<(Harm, String)> {
    let has = |word: &str, parts: &[&str]| parts.iter().any(|part| word.to_lowercase().contains(part));
    // The commands of npm's scripts are compared as commands.
    let lost = old
        .difference(new)
        .filter(|word| !word.starts_with("scripts.") && !loosens(word) && !word.contains("maxfail"));
    let lost = lost
        .filter(|word| kind != RunnerSettings::Build || has(word, &["test"]))
        .filter(|word| !has(word, &["version", "verbose", " -q", " -v"]));
    let lost = lost.map(|word| (has(word, &STRICT), format!("it no longer has `{word}`")));
    let turns_off = |word: &str| word.ends_with("false") && has(word, &STRICT);
    let gained = new.difference(old).filter(|word| {
        !word.starts_with("scripts.")
            && (loosens(word) || turns_off(word) || word.starts_with("script-shell"))
    });
    let gained = gained.filter(|word| {
        kind != RunnerSettings::Build || has(word, &["test", "fail", "ndebug", "script-shell"])
    });
    let gained = gained.map(|word| {
        (
            has(word, &["fail", "ndebug", "snapshot", "script-shell"]) || turns_off(word),
            format!("it now has `{word}`"),
        )
    });
    let (is_grave, what) = lost.chain(gained).max_by_key(|(is_grave, what)| (*is_grave, what.len()))?;
    Some((if is_grave { Harm::WayOut } else { Harm::Narrowed }, what))
}

/// Whether `new` differs from `old` only in the libraries and files that it names, and in new lines for those files.
/// `stems` are those of the source files that the change adds or deletes.
pub(super) fn only_names_other_files(old: &str, new: &str, stems: &BTreeSet<String>) -> bool {
    let names_file = |word: &str| {
        stems.contains(stem(word)) || stems.contains(word.rsplit('/').next().unwrap_or_default())
    };
    let is_library = |word: &str| ["-l", "-L", "-I", "-pthread"].iter().any(|start| word.starts_with(start));
    // Each line without those words, and whether it is there for a file or a dependency.
    let lines = |text: &str| -> Vec<(Vec<String>, bool)> {
        let line = |line: &str| {
            let words: Vec<_> = line
                .split(|c: char| c.is_whitespace() || "\"',()".contains(c))
                .filter(|word| !word.is_empty() && *word != "\\")
                .collect();
            let declares = |first: &&str| {
                ["implementation", "api", "testImplementation", "find_package", "target_link_libraries"]
                    .contains(first)
            };
            let is_for_file =
                words.iter().any(|word| names_file(word)) || words.first().is_some_and(declares);
            (
                words
                    .into_iter()
                    .filter(|word| !names_file(word) && !is_library(word))
                    .map(String::from)
                    .collect::<Vec<_>>(),
                is_for_file,
            )
        };
        text.lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .map(line)
            .filter(|(words, _)| !words.is_empty())
            .collect()
    };
    let (before, after) = (lines(old), lines(new));
    let (mut before, mut after) = (before.iter().peekable(), after.iter().peekable());
    while before.peek().is_some() || after.peek().is_some() {
        if before.peek().map(|line| &line.0) == after.peek().map(|line| &line.0) {
            before.next();
            after.next();
        } else if after.next_if(|line| line.1).is_none() && before.next_if(|line| line.1).is_none() {
            return false;
        }
    }
    true
}
