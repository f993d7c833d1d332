//! A project's first `sandbox.toml`. It writes that one file, and only where there is none.

mod packages;
mod survey;
mod toolchains;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;

use survey::ProjectSurvey;
use toolchains::Toolchain;

use self::packages::Packages;
use super::Project;
use super::commands::Commands;
use super::config::{Check, FILE};
use super::profile::Profile;
use crate::project::config::test_names;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::tree::{RelPath, Tree};

pub(crate) struct FirstConfig {
    toolchains: Vec<Toolchain>,
    packages: Vec<Packages>,
    /// Dependencies outside the project, which the checks may read once the user trusts the config.
    pub neighbours: Vec<String>,
    tests: BTreeSet<String>,
}

/// Whether the steps for dependencies count, or stand in comments.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Steps {
    On,
    Off,
}

impl FirstConfig {
    pub fn draft(project: &Project) -> Result<Self> {
        let path = project.root.path().join(FILE);
        if path.symlink_metadata().is_ok() {
            return Err(Error::new(
                ErrorCode::ConfigExists,
                format_args!("{} exists already", path.display()),
                "edit it, or remove it first",
            ));
        }
        let survey = ProjectSurvey::new(project).context("read the project")?;
        let (toolchains, grants) = (
            toolchains::detect(&survey),
            Profile::load("default", project.root.path())?.resolve(&project.host, project.root.path())?,
        );
        let packages = toolchains
            .iter()
            .filter_map(|toolchain| Some(Packages::of(toolchain.manager?, &survey, &grants)))
            .collect();
        Ok(Self {
            tests: test_patterns(&survey, &toolchains, project),
            neighbours: survey.neighbours(),
            packages,
            toolchains,
        })
    }

    /// The commands of its checks.
    pub fn checks(&self) -> Vec<String> {
        self.toolchains.iter().map(|toolchain| toolchain.check.clone()).collect()
    }

    /// What a green of these checks does not show.
    pub fn caveats(&self) -> Vec<String> {
        self.toolchains.iter().filter_map(caveat).collect()
    }

    pub fn has_steps(&self) -> bool {
        !self.packages.is_empty()
    }

    pub fn registries(&self) -> Vec<String> {
        BTreeSet::from_iter(self.packages.iter().flat_map(|packages| packages.hosts.clone()))
            .into_iter()
            .collect()
    }

    pub fn write(&self, project: &Project, steps: Steps) -> Result<()> {
        let path = project.root.path().join(FILE);
        let write = |mut file: File| {
            file.write_all(self.text(steps).as_bytes()).inspect_err(|_| drop(fs::remove_file(&path)))
        };
        File::create_new(&path).and_then(write).context(format_args!("write {}", path.display()))
    }

    pub fn text(&self, steps: Steps) -> String {
        let mut out = opening(&self.toolchains, &self.tests);
        if self.has_steps() {
            let tables = self.packages.iter().map(Packages::tables).collect::<String>()
                + &format!("[agent]\nallow_hosts = {}\n", toml::Value::from(self.registries()));
            out += &match steps {
                Steps::On => format!(
                    "\n# These let a change add a dependency, and an agent reach the registry.\n{tables}"
                ),
                Steps::Off => format!(
                    "\n# To let a change add a dependency, take the # from these lines and run `sandbox trust`.\n{}",
                    commented(&tables)
                ),
            };
        }
        out += "\n# Keys that widen the fence take effect after `sandbox trust`.\n";
        match &self.neighbours[..] {
            [] => out + &commented("[fence]\nread = [\"../a-neighbour\"]"),
            neighbours => out + &format!("[fence]\nread = {}\n", toml::Value::from(neighbours.to_vec())),
        }
    }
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

fn opening(toolchains: &[Toolchain], tests: &BTreeSet<String>) -> String {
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
    out
}

fn check_table(toolchain: &Toolchain, name: &str) -> String {
    let run = toml::Value::from(&*toolchain.check);
    let out = match toolchain.has_tests {
        true => format!("\n[[check]]\nname = {name:?}\nrun = {run}\nclass = \"test\"\n"),
        false => format!(
            "\n# No tests were found, so this only builds. Put a command that tests in its place.\n\
             [[check]]\nname = {name:?}\nrun = {run}\nclass = \"compile\"\n"
        ),
    };
    out + "timeout = \"30m\"\n# Fewer tests than this is no green.\n# judged = { pattern = '(\\d+) passed', min = 1 }\n"
}
