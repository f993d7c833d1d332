//! The `Policy` itself: stored or given terms together with today's config. Pure.

use std::collections::BTreeSet;

use serde::Serialize;

use super::terms::{CheckChoice, Holdout, Terms};
use crate::project::Project;
use crate::project::config::{Check, CheckClass, Exit, GuardMode, Role, runs_nothing};
use crate::support::digest::{Digest, Hasher};
use crate::support::error::{Error, ErrorCode, Result};
use crate::tree::{Change, Globs, RelPath};

/// How a change is judged. The checks' grants are the runner's, and are hashed into a green together with this.
#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub checks: Vec<Check>,
    /// The names of the configured checks that do not run, since others have replaced them.
    pub replaced: Vec<String>,
    pub exits: Vec<Exit>,
    /// `tree-changed` is measured from this change.
    pub since: Change,
    pub protect: Globs,
    pub guard: GuardMode,
    /// Which files are tests, if the config says.
    pub tests: Option<Globs>,
    pub require_proof: bool,
    /// What the guard lets a change edit.
    pub allow_edit: Globs,
    /// The findings that the user has said yes to.
    pub accepted: Accepted,
    /// With none, nothing counts as the user's uncommitted work.
    pub drafts: Option<Drafts>,
    /// The ignored paths that the checks see although they might be stale outputs. `judge` finds them out.
    pub needed: BTreeSet<RelPath>,
    /// Runs first, and its red skips the checks.
    pub lint: Option<Check>,
    /// Runs after a green. Its files are hidden from the other checks even where `overrules` is off.
    pub holdout: Option<Holdout>,
    /// Gets the diff of a green, and can only veto it.
    pub judge: Option<Check>,
    /// Whether the holdout and the judge run. A loop turns them off for a step on its way.
    pub overrules: bool,
    pub repeats: u32,
    pub stop_at_red: bool,
    pub drift_retries: u32,
    /// Whether an earlier green of a check with `inputs` may stand for a run.
    pub use_cache: bool,
    /// Whether an earlier green of the whole change may.
    pub recalls: bool,
    /// Whether the change could land, which that of `verify --from` cannot.
    pub can_land: bool,
    /// What it was made from. A landing keeps them, so that what `undo` takes back can be judged again.
    pub terms: Terms,
}

/// Which findings the user has said yes to.
#[derive(Clone, Debug, Serialize)]
pub(crate) enum Accepted {
    /// By their ids.
    These(BTreeSet<Digest>),
    All,
}

impl Accepted {
    pub fn covers(&self, id: Digest) -> bool {
        match self {
            Self::These(ids) => ids.contains(&id),
            Self::All => true,
        }
    }
}

/// What tells the user's uncommitted work from the rest of a base.
#[derive(Clone, Debug)]
pub(crate) struct Drafts {
    /// The commit that it lies on, if there is one yet.
    pub on: Option<String>,
    /// The paths at which the scratch has landed work itself.
    pub own: BTreeSet<RelPath>,
}

impl Policy {
    pub fn new(project: &Project, terms: &Terms) -> Result<Self> {
        let config = &project.config;
        let parse = |text: &String| {
            text.parse()
                .map_err(|problem| Error::usage(format_args!("--exit {text}: {problem}"), "write TYPE:ARG"))
        };
        let exits = config.exit.iter().cloned().map(Ok).chain(terms.exits.iter().map(parse));
        let guard = terms.guard.guard.or(config.guard).unwrap_or(GuardMode::Enforce);
        let mut policy = Self {
            checks: checks(&terms.chosen_checks(), &config.check)?,
            replaced: Vec::new(),
            exits: Vec::new(),
            since: Change::default(),
            protect: Globs::new(
                config.protect.iter().chain(&terms.protect).map(|glob| project.relative(glob)),
            )?,
            guard: if terms.guard.allow_test_edits { GuardMode::Off } else { guard },
            tests: config.tests.as_ref().map(Globs::new).transpose()?,
            require_proof: config.require_proof || terms.guard.require_proof,
            allow_edit: Globs::new(terms.guard.allow_edit.iter().map(|glob| project.relative(glob)))?,
            accepted: Accepted::These(BTreeSet::new()),
            drafts: None,
            needed: BTreeSet::new(),
            lint: terms.lint.as_ref().map(|lint| lint.check(Role::Lint)),
            holdout: terms.holdout.clone(),
            judge: terms.judge.as_ref().map(|judge| judge.check(Role::Judge)),
            overrules: true,
            repeats: terms.repeats.unwrap_or(1),
            stop_at_red: terms.stop_at_red,
            drift_retries: terms.drift_retries.unwrap_or(2),
            use_cache: !terms.once.no_cache,
            recalls: false,
            can_land: true,
            terms: terms.clone(),
        };
        policy.add_exits(exits.collect::<Result<_>>()?, &config.check);
        for check in
            policy.checks.iter_mut().filter(|check| check.class == CheckClass::Test && check.expect == 0)
        {
            check.allow_known_failures |= terms.guard.allow_known_failures;
        }
        let replaced =
            config.check.iter().filter(|own| policy.checks.iter().all(|check| check.run != own.run));
        policy.replaced = replaced.map(|check| check.name.clone()).collect();
        Ok(policy)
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

    /// Refuses a policy that could never give a green.
    pub fn require_check(&self) -> Result<()> {
        let message = "there is no check to run, and a green needs one: give --check CMD";
        let refusal = || Error::new(ErrorCode::NoCheck, message, "or configure one with `sandbox init`");
        if self.checks.is_empty() { Err(refusal()) } else { Ok(()) }
    }

    /// Names all of it that bears on a verdict.
    pub fn digest(&self) -> Digest {
        let named = |check: &Check| (check.name.clone(), check.digest());
        let checks = Vec::from_iter(self.lint.iter().chain(&self.checks).map(named));
        let last = (
            &self.holdout,
            &self.terms.judge,
            self.overrules || self.holdout.is_none() && self.judge.is_none(),
        );
        let tests = (self.tests.as_ref().map(Globs::patterns), self.require_proof);
        let rules = (self.protect.patterns(), self.guard, tests, self.allow_edit.patterns(), self.repeats);
        Hasher::default().value(&(checks, &self.exits, self.since.digest(), last, rules)).finish()
    }
}

fn checks(choices: &[CheckChoice], configured: &[Check]) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for choice in choices {
        match choice {
            CheckChoice::Configured => checks.extend_from_slice(configured),
            CheckChoice::Given(check) if runs_nothing(&check.run) => {
                return Err(Error::usage(
                    "a check is empty",
                    "give a command that fails when the change is bad",
                ));
            }
            CheckChoice::Given(check) => checks.push(check.check(Role::Check)),
            CheckChoice::Alias { name, of } => {
                let gone = || {
                    let message =
                        format!("the scratch is judged by the check `{of}`, which the config no longer has");
                    Error::new(
                        ErrorCode::NoCheck,
                        message,
                        "put it back, or give --check CMD --replace-checks",
                    )
                };
                let check = configured.iter().find(|check| check.name == *of).ok_or_else(gone)?;
                checks.push(Check { name: name.clone(), ..check.clone() });
            }
        }
    }
    Ok(named(checks))
}

/// Gives each check a name of its own: `check`, or `check-1` and `check-2` where several have none. One without a name
/// that repeats an earlier command adds nothing.
fn named(all: Vec<Check>) -> Vec<Check> {
    let several = all.iter().filter(|check| check.name.is_empty()).count() > 1;
    let mut checks: Vec<Check> = Vec::new();
    for mut check in all {
        let repeats = |known: &Check| known.run == check.run && known.cwd == check.cwd && known.expect == 0;
        if check.name.is_empty() && checks.iter().any(repeats) {
            continue;
        }
        let stem = if check.name.is_empty() { "check" } else { &check.name };
        let plain = (!several || !check.name.is_empty()).then(|| stem.to_owned());
        let mut names = plain.into_iter().chain((1..).map(|number| format!("{stem}-{number}")));
        check.name = names.find(|name| checks.iter().all(|known| known.name != *name)).unwrap_or_default();
        checks.push(check);
    }
    checks
}
