//! A project's first `sandbox.toml`. It writes that one file, and only where there is none.

mod survey;
mod toolchains;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};

use survey::ProjectSurvey;
use toolchains::Toolchain;

use super::Project;
use super::commands::Commands;
use super::config::{Check, FILE};
use crate::project::config::test_names;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::tree::{RelPath, Tree};

pub(crate) struct FirstConfig {
    /// The commands of its checks.
    pub checks: Vec<String>,
    /// What a green of these checks does not show.
    pub caveats: Vec<String>,
    pub needs_trust: bool,
}

pub(crate) fn write_first_config(project: &Project) -> Result<FirstConfig> {
    let survey = ProjectSurvey::new(project).context("read the project")?;
    let (path, toolchains, neighbours) =
        (project.root.path().join(FILE), toolchains::detect(&survey), survey.neighbours());
    match File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let message = format!("{} exists already", path.display());
            return Err(Error::new(ErrorCode::ConfigExists, message, "edit it, or remove it first"));
        }
        file => {
            let write = |mut file: File| {
                let text = compose(&toolchains, &neighbours, &test_patterns(&survey, &toolchains, project));
                file.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(&path)))
            };
            file.and_then(write).context(format_args!("write {}", path.display()))?;
        }
    }
    Ok(FirstConfig {
        caveats: toolchains.iter().filter_map(caveat).collect(),
        checks: toolchains.into_iter().map(|toolchain| toolchain.check).collect(),
        needs_trust: !neighbours.is_empty(),
    })
}

/// The usual names that some file has, and the files that the checks start. A project's first tests mostly go to `tests`.
fn test_patterns(
    survey: &ProjectSurvey<'_>,
    toolchains: &[Toolchain],
    project: &Project,
) -> BTreeSet<String> {
    let checks =
        Vec::from_iter(toolchains.iter().map(|toolchain| Check::new("", &toolchain.check, &RelPath::ROOT)));
    let named = Commands::of(&checks, &Tree::of(&project.root), project.root.path()).named;
    let found = survey
        .files_ending("")
        .filter_map(|file| test_names::pattern_for(&RelPath::new(file.as_os_str().as_encoded_bytes())?));
    let named = named.into_iter().filter(|path| !test_names::is_named_as_test(path)).map(String::from);
    found.chain(named).chain(["**/tests".into()]).collect()
}

fn caveat(toolchain: &Toolchain) -> Option<String> {
    let Toolchain { check, has_tests, .. } = toolchain;
    (!has_tests).then(|| {
        format!("no tests were found, so `{check}` only builds: its green does not show that a change works")
    })
}

fn commented(text: &str) -> String {
    text.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect()
}

fn compose(toolchains: &[Toolchain], neighbours: &[String], tests: &BTreeSet<String>) -> String {
    let tests = toml::Value::from(Vec::from_iter(tests.iter().cloned()));
    let ignore =
        toml::Value::from(Vec::from_iter(toolchains.iter().flat_map(|toolchain| toolchain.ignore.clone())));
    let mut out = format!(
        "# How sandbox judges a change to this project.\nversion = 1\n\n\
         # The fence: default, strict, networked, or a file.\nprofile = \"default\"\n\n\
         # A change that takes something from these tests, or edits this file, is held for your yes.\n\
guard = \"enforce\"\ntests = {tests}\n\n\
         # A change to these paths is red.\n# protect = [\"tests/**\"]\n\n\
         # Build outputs, besides those in .gitignore. A check may rewrite nothing else.\nignore = {ignore}\n"
    );
    if toolchains.is_empty() {
        out += "\n# No toolchain was recognised. A green needs at least one check.\n";
        out += &commented("[[check]]\nname = \"test\"\nrun = \"./run-tests\"");
    }
    for toolchain in toolchains {
        out += &check_table(toolchain, if toolchains.len() == 1 { "test" } else { toolchain.name });
    }
    out += "\n# Keys that widen the fence take effect after `sandbox trust`.\n";
    match neighbours {
        [] => out + &commented("[fence]\nread = [\"../a-neighbour\"]"),
        _ => out + &format!("[fence]\nread = {}\n", toml::Value::from(neighbours.to_vec())),
    }
}

fn check_table(toolchain: &Toolchain, name: &str) -> String {
    let run = toml::Value::from(&*toolchain.check);
    let mut out = match toolchain.has_tests {
        true => format!("\n[[check]]\nname = {name:?}\nrun = {run}\nclass = \"test\"\n"),
        false => format!(
            "\n# No tests were found, so this only builds. Put a command that tests in its place.\n\
             [[check]]\nname = {name:?}\nrun = {run}\nclass = \"compile\"\n"
        ),
    };
    out += "timeout = \"30m\"\n# Fewer tests than this is no green.\n# judged = { pattern = '(\\d+) passed', min = 1 }\n";
    if let Some(toolchains::Packages { lock, install, manifests, lockfile }) = &toolchain.packages {
        out += "\n# To let a change add a dependency, name your registry's hosts and run `sandbox trust`.\n";
        out += &commented(&format!(
            "[[prepare]]\nrun = {lock:?}\ninputs = [{manifests:?}]\nwrites = [{lockfile:?}]\nallow_hosts = [\"REGISTRY\"]\n\n\
             [[setup]]\nrun = {install:?}\ninputs = [{lockfile:?}]\nallow_hosts = [\"REGISTRY\"]"
        ));
    }
    out
}
