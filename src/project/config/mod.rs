//! The shape of `sandbox.toml`, and the rules that it has to meet. Pure.

mod exit;
mod pattern;
pub(crate) mod test_names;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub(crate) use exit::{Exit, ExitType};
pub(crate) use pattern::Pattern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fence::AllowList;
use crate::project::profile::Profile;
use crate::support::digest::{Digest, Hasher};
use crate::support::document;
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::units::Span;
use crate::tree::{Globs, RelPath};

pub(crate) const FILE: &str = "sandbox.toml";

/// A project's `sandbox.toml`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// The format's version: 1.
    pub version: Option<u32>,
    /// A built-in profile's name, or a file.
    pub profile: Option<String>,
    /// A change to these paths is red.
    pub protect: Vec<String>,
    /// More ignore rules, in the form of `.gitignore`.
    pub ignore: Vec<String>,
    /// Outputs that a verdict may start from, since their build rules name all that they depend on.
    pub warm: Vec<String>,
    /// What to do about a change that weakens the tests.
    pub guard: Option<GuardMode>,
    /// Which files are tests. Without it, those with the names that runners look for, and those that a check starts.
    pub tests: Option<Vec<String>>,
    /// A change to the source is red unless a test fails without it.
    pub require_proof: bool,
    pub check: Vec<Check>,
    pub prepare: Vec<Prepare>,
    pub setup: Vec<Setup>,
    pub exit: Vec<Exit>,
    /// Any profile key, on top of the profile.
    pub fence: Profile,
    pub agent: AgentGrants,
}

/// What `sandbox agent` allows its agent, and never the checks.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AgentGrants {
    /// `HOST` or `HOST:PORT`, such as the registries of the project's packages.
    pub allow_hosts: Vec<String>,
}

/// What the guard does about a change that weakens the tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum GuardMode {
    /// The change is held until the user says yes.
    Enforce,
    /// The verdict says so, and nothing more is run.
    Report,
    Off,
}

/// What kind of oracle a check is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CheckClass {
    #[default]
    Test,
    Typecheck,
    Lint,
    Compile,
    Diff,
    SchemaValidate,
    Parser,
    EnvFeedback,
}

/// What part a command plays in a verdict. Only the flag that gave it decides, and never its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) enum Role {
    #[default]
    Check,
    /// Runs first, and its red skips the checks.
    Lint,
    /// Runs after a green, out of the sight of whoever makes the change.
    Holdout,
    /// Gets the diff of a green, and can only veto it.
    Judge,
}

impl Role {
    /// Whether it runs only after a green, to turn that down.
    pub fn overrules(self) -> bool {
        matches!(self, Self::Holdout | Self::Judge)
    }
}

/// A command whose result judges a change.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Check {
    #[serde(default)]
    pub name: String,
    pub run: String,
    #[serde(default)]
    pub class: CheckClass,
    pub timeout: Option<Span>,
    /// The exit code that means green.
    #[serde(default)]
    pub expect: u8,
    pub judged: Option<Judged>,
    /// Lines that survive when long output is cut.
    pub keep: Option<Pattern>,
    /// The source that it sees. Its green is reused while these stay the same. All of it, if there are none.
    #[serde(default)]
    pub inputs: Vec<String>,
    /// A JUnit file that it writes, from which its tests are read. A `*` stands for any part of a name.
    pub report: Option<String>,
    /// It is green if its run is complete, and every test that fails also fails on the base.
    #[serde(default)]
    pub allow_known_failures: bool,
    /// If its tests are to be read: the shell commands, perhaps none, that ask its runners to name them.
    #[serde(skip)]
    pub naming: Option<String>,
    #[serde(skip)]
    pub role: Role,
    #[serde(skip)]
    pub cwd: RelPath,
    /// Scripts that the fence shows to it. Only a flag's check has any, since the config is not trusted.
    #[serde(skip)]
    pub scripts: Vec<PathBuf>,
}

/// Proof that a check judged enough: the pattern's first group, summed over its matches, reaches `min`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Judged {
    pub pattern: Pattern,
    pub min: Option<u64>,
}

/// Runs between the proposal and the seal. Its declared writes join the change.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prepare {
    pub run: String,
    /// It runs only when the change touches one of these; always, if there are none.
    #[serde(default)]
    pub inputs: Vec<String>,
    pub writes: Vec<String>,
    #[serde(default)]
    pub allow_hosts: Vec<String>,
    pub timeout: Option<Span>,
}

/// Runs on the sealed change. Its ignored files and caches reach the checks.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Setup {
    pub run: String,
    /// Its result is kept for as long as these stay the same; any path counts, if there are none.
    #[serde(default)]
    pub inputs: Vec<String>,
    #[serde(default)]
    pub allow_hosts: Vec<String>,
    pub timeout: Option<Span>,
}

impl Check {
    pub fn new(name: &str, run: &str, cwd: &RelPath) -> Self {
        Self { name: name.into(), run: run.into(), cwd: cwd.clone(), ..Self::default() }
    }

    /// Names all of it that bears on a run, which its name does not.
    pub fn digest(&self) -> Digest {
        let Self {
            name: _,
            run,
            class,
            timeout,
            expect,
            judged,
            keep: _,
            inputs,
            report,
            allow_known_failures,
            naming,
            role,
            cwd,
            scripts,
        } = self;
        let scripts = Vec::from_iter(scripts.iter().map(|path| path.as_os_str()));
        Hasher::default()
            .value(&(
                run,
                class,
                timeout,
                expect,
                judged,
                inputs,
                report,
                allow_known_failures,
                naming,
                role,
                cwd,
                scripts,
            ))
            .finish()
    }
}

/// A shell succeeds on a line that runs nothing, which would be a green from no oracle.
pub(crate) fn runs_nothing(command: &str) -> bool {
    command.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#'))
}

impl Config {
    pub fn parse(source: &str) -> Result<Self> {
        let mut config: Self = document::toml(FILE, source)?;
        document::check_version(FILE, config.version)?;
        let several = config.check.len() > 1;
        for (check, number) in config.check.iter_mut().zip(1..).filter(|(check, _)| check.name.is_empty()) {
            check.name = if several { format!("check-{number}") } else { "check".into() };
        }
        let bad = |problem| {
            Error::new(ErrorCode::BadConfig, format_args!("{FILE}: {problem}"), "correct it and try again")
        };
        config.validate().map(|()| config).map_err(bad)
    }

    fn validate(&self) -> Result<(), String> {
        let command = |table: &str, index: usize, run: &str| match runs_nothing(run) {
            true => Err(format!("{table}[{index}].run: it is empty")),
            false => Ok(()),
        };
        let globs = |field: &str, patterns: &[String]| {
            Globs::new(patterns).map(drop).map_err(|error| format!("{field}: {error}"))
        };
        let hosts = |field: &str, hosts: &[String]| {
            AllowList::new(hosts).map(drop).map_err(|error| format!("{field}: {error}"))
        };
        globs("protect", &self.protect)?;
        globs("warm", &self.warm)?;
        globs("tests", self.tests.as_deref().unwrap_or_default())?;
        hosts("fence.allow_hosts", &self.fence.allow_hosts)?;
        if self.fence.extends.is_some() && self.profile.is_some() {
            return Err("fence.extends: `profile` names the profile already".into());
        }
        let mut names = BTreeSet::new();
        for (index, check) in self.check.iter().enumerate() {
            command("check", index, &check.run)?;
            globs("check.inputs", &check.inputs)?;
            if check.report.as_ref().is_some_and(|report| {
                report.starts_with('/') || RelPath::new(report).is_none_or(|path| path.is_root())
            }) {
                return Err(format!(
                    "check[{index}].report: it has to be a relative path to a file in the project"
                ));
            }
            if check.allow_known_failures && check.expect != 0 {
                return Err(format!("check[{index}].allow_known_failures: it cannot go with `expect`"));
            }
            if !names.insert(&check.name) {
                return Err(format!("check[{index}].name: `{}` is used twice", check.name));
            }
        }
        for (index, step) in self.prepare.iter().enumerate() {
            command("prepare", index, &step.run)?;
            globs("prepare.inputs", &step.inputs)?;
            globs("prepare.writes", &step.writes)?;
            hosts("prepare.allow_hosts", &step.allow_hosts)?;
        }
        for (index, step) in self.setup.iter().enumerate() {
            command("setup", index, &step.run)?;
            globs("setup.inputs", &step.inputs)?;
            hosts("setup.allow_hosts", &step.allow_hosts)?;
        }
        self.exit.iter().enumerate().try_for_each(|(index, exit)| {
            exit.validate().map_err(|problem| format!("exit[{index}].{problem}"))
        })
    }
}
