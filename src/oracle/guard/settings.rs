//! The files that say how tests are built and run, and the parts of a manifest that do. Pure.

use serde_json::Value;

use crate::project::commands::Commands;
use crate::project::config::test_names::has_name;
use crate::tree::RelPath;

/// A program, and the files that steer it. They count if a check's commands mention it, or always if there is none.
#[rustfmt::skip]
const FILES: &[(&str, &[&str])] = &[
    ("", &[
        "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc", "nextest.toml", ".rspec", "phpunit.xml*", ".proverc",
        "junit-platform.properties", "testng.xml", "jest.config.*", "jest.setup.*", "vitest.config.*", "vitest.setup.*",
        "vitest.workspace.*", ".mocharc.*", "karma.conf.*", "playwright.config.*", "ava.config.*", ".taprc", ".cargo", ".mvn",
        // These are loaded before the runner, or in its place.
        "sitecustomize.py", "usercustomize.py", "*.pth", "/pytest.py", "/pytest", "/unittest.py", "/unittest", "/doctest.py",
    ]),
    ("make", &["Makefile", "makefile", "GNUmakefile", "*.mk"]),
    ("ctest", &["CMakeLists.txt", "*.cmake"]),
    ("meson", &["meson.build"]),
    ("just", &["justfile"]),
    ("task", &["Taskfile.yml"]),
    ("rake", &["Rakefile"]),
    ("tox", &["tox.ini"]),
    ("nox", &["noxfile.py"]),
    ("npm", &[".npmrc"]),
    ("vitest", &["vite.config.*"]),
    ("gradle", &["build.gradle*"]),
    ("gradlew", &["build.gradle*"]),
];

/// Manifests, and their keys or sections that say what runs. Their dependencies are free.
#[rustfmt::skip]
const MANIFESTS: &[(&str, &[&str])] = &[
    ("package.json", &["/jest", "/mocha", "/ava", "/tap", "/vitest", "/workspaces", "/c8", "/nyc"]),
    ("Cargo.toml", &[
        "/test", "/lib/test", "/lib/doctest", "/lib/harness", "/package/autotests", "/workspace/default-members",
        "/workspace/exclude", "/profile/test", "/profile/dev",
    ]),
    ("pyproject.toml", &["/tool/pytest", "/tool/coverage", "/project/entry-points/pytest11"]),
    ("setup.cfg", &["pytest", "coverage"]),
    ("tox.ini", &["pytest", "coverage"]),
    ("pom.xml", &["surefire", "failsafe", "skipTests", "maven.test"]),
];

/// Whether all of the file steers the checks.
pub(super) fn is_setting(path: &RelPath, commands: &Commands) -> bool {
    let mut active = FILES.iter().filter(|(program, _)| program.is_empty() || commands.mention(program));
    active.any(|(_, names)| names.iter().any(|name| has_name(path, name)))
}

/// Whether it lists dependencies.
pub(super) fn is_manifest(path: &RelPath) -> bool {
    let others = ["*.lock", "*-lock.*", "go.mod", "go.sum", "*requirements*"];
    MANIFESTS.iter().map(|(name, _)| name).chain(&others).any(|name| has_name(path, name))
}

/// What a manifest says about how the tests run.
pub(super) fn steering(path: &RelPath, text: &str, commands: &Commands) -> String {
    let Some((name, keys)) = MANIFESTS.iter().find(|(name, _)| name.as_bytes() == path.name()) else {
        return String::new();
    };
    let has_key = |text: &str| keys.iter().any(|key| text.contains(key));
    let parts: Vec<String> = match name.rsplit('.').next() {
        Some("xml") => {
            let document = roxmltree::Document::parse(text);
            let nodes = document.iter().flat_map(roxmltree::Document::descendants);
            let steers = nodes.filter(|node| {
                has_key(node.tag_name().name())
                    || node.has_tag_name("configuration")
                        && node.parent().is_some_and(|plugin| has_key(&text[plugin.range()]))
            });
            steers.map(|node| text[node.range()].replace(['<', '>'], " ")).collect()
        }
        Some("cfg" | "ini") => format!("\n{text}")
            .split("\n[")
            .filter(|section| section.lines().next().is_some_and(has_key))
            .map(String::from)
            .collect(),
        end => {
            let manifest: Value =
                if end == Some("json") { serde_json::from_str(text).ok() } else { toml::from_str(text).ok() }
                    .unwrap_or_default();
            let scripts = commands.scripts.iter().filter_map(|name| manifest["scripts"].get(name));
            keys.iter()
                .filter_map(|key| manifest.pointer(key))
                .chain(scripts)
                .map(|value| format!("{value:#}"))
                .collect()
        }
    };
    parts.join("\n")
}
