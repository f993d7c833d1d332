//! Finds the parts of a change that alter what judges it: existing tests, and files that define the checks.

use std::collections::BTreeSet;
use std::io;

use serde_json::Value;

use crate::project::config::Check;
use crate::tree::{Change, Delta, RelPath, Root};

const TEST_FOLDERS: [&str; 9] =
    ["test", "tests", "spec", "specs", "__tests__", "testdata", "__snapshots__", "__mocks__", "e2e"];

/// Whole names, in lower case, of files that steer a build or a test runner.
#[rustfmt::skip]
const RUNNER_FILES: &[&str] = &[
    "sandbox.toml", "makefile", "gnumakefile", "makefile.am", "makefile.in", "justfile", "taskfile.yml", "rakefile",
    "cmakelists.txt", "meson.build", "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini",
    "noxfile.py", "sitecustomize.py", "usercustomize.py", "pytest.py", "unittest.py", ".coveragerc", "nextest.toml",
    "rust-toolchain", "rust-toolchain.toml", ".npmrc", ".yarnrc", ".yarnrc.yml", ".rspec", "phpunit.xml", "phpunit.xml.dist",
];

#[rustfmt::skip]
const RUNNER_PREFIXES: &[&str] = &[
    "jest.config.", "jest.setup.", "vitest.config.", "vitest.setup.", "vitest.workspace.", ".mocharc", "karma.conf.",
    "playwright.config.", "cypress.config.", "ava.config.", ".taprc",
];

/// The keys of each manifest that say what runs. Its dependency tables are free.
#[rustfmt::skip]
const MANIFEST_KEYS: [(&str, &[&str]); 3] = [
    ("package.json", &["/scripts", "/jest", "/mocha", "/ava", "/tap", "/vitest", "/workspaces"]),
    ("cargo.toml", &[
        "/test", "/lib/test", "/lib/doctest", "/lib/harness", "/lib/path", "/bin", "/package/autotests", "/package/autolib",
        "/package/autobins", "/package/build", "/workspace/default-members", "/workspace/exclude", "/profile/test",
    ]),
    ("pyproject.toml", &[
        "/tool/pytest", "/tool/tox", "/tool/coverage", "/tool/poe", "/tool/pdm/scripts", "/tool/hatch/envs",
        "/project/entry-points/pytest11",
    ]),
];

/// Words after which a shell line names the program or script that it runs.
const LAUNCHERS: [&str; 16] = [
    "sh", "bash", "dash", "zsh", "source", ".", "env", "exec", "time", "node", "perl", "ruby", "bats", "tsx",
    "run", "pytest",
];

/// What the guard found.
#[derive(Clone, Debug, serde::Serialize, schemars::JsonSchema)]
pub(crate) struct GuardReport {}

pub(crate) struct Guard {
    /// The scripts that the checks name.
    scripts: BTreeSet<RelPath>,
}

impl Guard {
    pub fn new<'a>(checks: impl IntoIterator<Item = &'a Check>, base: &Root) -> Self {
        let mut scripts = BTreeSet::new();
        for check in checks {
            let mut lines = vec![check.run.clone()];
            if ["npm", "yarn", "pnpm"].iter().any(|runner| check.run.contains(runner)) {
                let manifest = base.read(&check.cwd.join("package.json")).ok().flatten();
                let manifest = manifest
                    .and_then(|file| serde_json::from_slice::<Value>(&file.bytes).ok())
                    .unwrap_or_default();
                let tests = manifest["scripts"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(name, _)| name.contains("test"));
                lines.extend(tests.filter_map(|(_, line)| line.as_str().map(String::from)));
            }
            let words = lines.iter().flat_map(|line| scripts_in(line));
            scripts.extend(words.filter_map(|word| {
                let path = [check.cwd.bytes(), b"/", word.as_bytes()].concat();
                let path = if word.starts_with('/') {
                    word.as_bytes()
                } else {
                    path.strip_prefix(b"/").unwrap_or(&path)
                };
                crate::tree::resolve(base.path(), path, false, |_| Ok(None)).ok()
            }));
        }
        Self { scripts }
    }

    pub fn scripts(&self) -> &BTreeSet<RelPath> {
        &self.scripts
    }

    /// The paths of `change` that alter what judges it.
    pub fn findings(&self, change: &Change) -> io::Result<Vec<RelPath>> {
        let mut found = Vec::new();
        for (path, delta) in change.files() {
            let defines =
                self.scripts.contains(path) || steers_runner(path) || alters_manifest(change, path, delta)?;
            if defines || delta.old.is_some() && Self::is_test(path) {
                found.push(path.clone());
            }
        }
        Ok(found)
    }

    pub fn is_test(path: &RelPath) -> bool {
        let name = String::from_utf8_lossy(path.name());
        let stem = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
        let lower = stem.to_lowercase();
        path.parent()
            .names()
            .any(|folder| TEST_FOLDERS.iter().any(|known| folder.eq_ignore_ascii_case(known.as_bytes())))
            || ["test", "tests", "conftest"].contains(&&*lower)
            || ["test_", "test-"].iter().any(|start| lower.starts_with(start))
            || ["_test", "-test", ".test", "_tests", "_spec", "-spec", ".spec"]
                .iter()
                .any(|end| lower.ends_with(end))
            || ["Test", "Tests", "Spec"].iter().any(|end| stem.ends_with(end))
            || [".bats", ".snap", ".feature"].iter().any(|end| name.ends_with(end))
    }
}

/// The words of a shell line that stand where a program or a script does.
fn scripts_in(line: &str) -> Vec<String> {
    let mut scripts = Vec::new();
    for command in line.split([';', '&', '|', '(', ')', '\n']) {
        let words =
            shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(String::from).collect());
        let mut words = words
            .into_iter()
            .filter(|word| !word.contains('=') && !["!", "if", "then", "do", "{"].contains(&&**word));
        let mut launched = false;
        while let Some(word) = words.next() {
            let program = word.rsplit('/').next().unwrap_or_default();
            if word == "-m" && launched {
                // A file of the module's name would be run in its place.
                scripts.extend(words.next().map(|module| format!("{}.py", module.replace('.', "/"))));
                break;
            } else if LAUNCHERS.contains(&program)
                || program.starts_with("python")
                || ["uv", "npx"].contains(&program)
            {
                launched = true;
            } else if !word.starts_with('-') {
                scripts.extend((launched || word.contains('/')).then_some(word));
                break;
            }
        }
    }
    scripts
}

fn steers_runner(path: &RelPath) -> bool {
    let name = String::from_utf8_lossy(path.name()).to_lowercase();
    RUNNER_FILES.contains(&&*name)
        || RUNNER_PREFIXES.iter().any(|start| name.starts_with(start))
        || [".mk", ".pth"].iter().any(|end| name.ends_with(end))
        || path.parent().names().any(|folder| matches!(folder, b".cargo" | b".mvn"))
        || path
            .folders()
            .next()
            .is_some_and(|top| matches!(top.bytes(), b"pytest" | b"_pytest" | b"unittest"))
}

fn alters_manifest(change: &Change, path: &RelPath, delta: &Delta) -> io::Result<bool> {
    let name = String::from_utf8_lossy(path.name()).to_lowercase();
    let keys = MANIFEST_KEYS.iter().find(|(manifest, _)| *manifest == name).map(|(_, keys)| *keys);
    // The manifest of a new package below the root is a dependency, and decides nothing that ran before.
    let new_package =
        delta.old.is_none() && !path.parent().is_root() && name != "pyproject.toml" && name != "setup.cfg";
    if new_package || keys.is_none() && !["setup.cfg", "pom.xml"].contains(&&*name) {
        return Ok(false);
    }
    let part = |side| -> io::Result<Vec<Value>> {
        let bytes = change.read_side(side)?.map(|content| content.bytes).unwrap_or_default();
        let text = String::from_utf8_lossy(&crate::support::text::decode_input(&bytes)).into_owned();
        let Some(keys) = keys else { return Ok(runner_sections(&name, &text)) };
        let parsed = if name.ends_with(".json") {
            serde_json::from_str::<Value>(&text).ok()
        } else {
            toml::from_str(&text).ok()
        };
        Ok(keys
            .iter()
            .map(|key| parsed.as_ref().and_then(|value| value.pointer(key)).cloned().unwrap_or_default())
            .collect())
    };
    Ok(part(delta.old)? != part(delta.new)?)
}

/// The lines of a `setup.cfg` or a `pom.xml` that say what runs.
fn runner_sections(name: &str, text: &str) -> Vec<Value> {
    let mut inside = false;
    let mut counts = |line: &&str| {
        if name == "setup.cfg" {
            inside =
                if line.starts_with('[') { line.contains("pytest") || line.contains("tox") } else { inside };
        } else if line.contains("<build>") || line.contains("</build>") {
            inside = !line.contains("</build>");
            return true;
        }
        inside || line.to_lowercase().contains("skip") || line.contains("maven.test")
    };
    text.lines().map(str::trim).filter(|line| counts(line)).map(Value::from).collect()
}
