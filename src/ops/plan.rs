//! What a change is judged by: the config's checks and exits, and the flags that replace or add to them.

use serde::{Deserialize, Serialize};

use crate::oracle::Guard;
use crate::project::config::{Check, Exit, runs_nothing};
use crate::scratch::Runner;
use crate::support::digest::{Digest, Hasher};
use crate::support::error::{Context, Error, Result};
use crate::support::text;
use crate::tree::{Change, Globs, RelPath};

// The flags that choose the oracles, which a kept scratch stores. A doc comment would become each verb's help.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub(crate) struct Recipe {
    /// A command that judges the change; repeats, and replaces the configured checks
    #[arg(long = "check", value_name = "CMD")]
    pub checks: Vec<String>,
    /// One more exit: tree-changed:SCOPE, artifact-written:PATH, json-valid:PATH or check-passes:NAME
    #[arg(long = "exit", value_name = "TYPE:ARG")]
    pub exits: Vec<String>,
    /// A change to these paths is red
    #[arg(long, value_name = "GLOB")]
    pub protect: Vec<String>,
    /// How often to verify again when other files change during the checks [default: 2]
    #[arg(long, value_name = "N")]
    pub drift_retries: Option<u32>,
    /// Where `checks` start.
    #[arg(skip)]
    pub cwd: RelPath,
    /// What a scratch has stored does not count.
    #[arg(skip)]
    #[serde(skip)]
    pub fixed: bool,
}

impl Recipe {
    /// These flags, or the stored ones where none are given.
    pub fn over(self, stored: Self) -> Self {
        if self.fixed {
            return self;
        }
        let (checks, cwd) =
            if self.checks.is_empty() { (stored.checks, stored.cwd) } else { (self.checks, self.cwd) };
        let either = |given: Vec<String>, stored| if given.is_empty() { stored } else { given };
        let drift_retries = self.drift_retries.or(stored.drift_retries);
        Self {
            checks,
            cwd,
            exits: either(self.exits, stored.exits),
            protect: either(self.protect, stored.protect),
            drift_retries,
            fixed: false,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub checks: Vec<Check>,
    pub exits: Vec<Exit>,
    pub protect: Globs,
    /// `tree-changed` is measured from this change.
    pub since: Change,
    pub drift_retries: u32,
    /// The base holds the change already.
    pub applied: bool,
}

impl Plan {
    pub fn new(runner: &Runner, recipe: &Recipe) -> Result<Self> {
        let config = &runner.project.config;
        if recipe.checks.iter().any(|run| runs_nothing(run)) {
            return Err(Error::usage("a check is empty", "give a command that fails when the change is bad"));
        }
        let mut checks: Vec<_> = recipe.checks.iter().map(|run| Check::new("", run, &recipe.cwd)).collect();
        Check::name_all(&mut checks);
        let parse = |text: &String| {
            text.parse()
                .map_err(|problem| Error::usage(format_args!("--exit {text}: {problem}"), "write TYPE:ARG"))
        };
        // A pattern may name the project's own folder first.
        let top = format!("{}/", runner.project.root.path().display());
        let mut plan = Self {
            checks: if checks.is_empty() { config.check.clone() } else { checks },
            exits: Vec::new(),
            protect: Globs::new(
                config
                    .protect
                    .iter()
                    .chain(&recipe.protect)
                    .map(|glob| glob.strip_prefix(&top).unwrap_or(glob)),
            )?,
            since: Change::default(),
            drift_retries: recipe.drift_retries.unwrap_or(2),
            applied: false,
        };
        plan.add_exits(
            config
                .exit
                .iter()
                .cloned()
                .map(Ok)
                .chain(recipe.exits.iter().map(parse))
                .collect::<Result<Vec<_>>>()?,
            &config.check,
        );
        Ok(plan)
    }

    /// A check that an exit names runs even where flags have replaced the configured ones.
    pub fn add_exits(&mut self, exits: Vec<Exit>, known: &[Check]) {
        for check in
            known.iter().filter(|check| exits.iter().any(|exit| exit.name.as_ref() == Some(&check.name)))
        {
            if !self.checks.iter().any(|planned| planned.name == check.name && planned.run == check.run) {
                self.checks.push(check.clone());
            }
        }
        self.exits.extend(exits);
    }

    /// Names the checks and the profile that a verdict is bound to.
    pub fn terms(&self, runner: &Runner) -> Digest {
        let Runner { grants, project, options, .. } = runner;
        let config = &project.config;
        let mut hasher = Hasher::default();
        hasher.shape(&(&self.checks, &self.exits, &self.protect, &config.setup, &config.ignore));
        hasher.shape(&(grants, options.clean, options.timeout)).field(self.since.digest().0).finish()
    }

    pub fn warn_of_test_edits(&self, runner: &Runner, change: &Change) -> Result<()> {
        let mut paths =
            Guard::new(&self.checks, &runner.project.root).findings(change).context("read the change")?;
        paths.extend(
            change
                .files()
                .iter()
                .filter(|(path, delta)| delta.old.is_none() && Guard::is_test(path))
                .map(|(path, _)| path.clone()),
        );
        paths.sort();
        paths.dedup();
        if !paths.is_empty() {
            runner.control.warn(format!(
                "the change touches tests or files that define the checks: {}",
                text::some(paths)
            ));
        }
        Ok(())
    }
}
