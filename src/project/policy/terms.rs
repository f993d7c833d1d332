//! The part of a policy that comes from flags and from a loop, as a scratch stores it. Pure.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::blockers::Blockers;
use super::flags::{GuardFlags, PolicyFlags, RunFlags};
use crate::project::config::{Check, CheckClass, GuardMode, Role};
use crate::support::text;
use crate::tree::RelPath;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    /// With none, the configured checks run.
    pub checks: Vec<CheckChoice>,
    /// Whether `checks` take the place of those that a scratch remembers, and do not join them.
    #[serde(skip)]
    pub replaces_checks: bool,
    /// Each as `TYPE:ARG`.
    pub exits: Vec<String>,
    pub protect: Vec<String>,
    pub drift_retries: Option<u32>,
    pub guard: GuardFlags,

    /// Runs first, and its red skips the checks.
    pub lint: Option<GivenCheck>,
    pub holdout: Option<Holdout>,
    /// Gets the diff of a green, and can only veto it.
    pub judge: Option<GivenCheck>,
    /// How often a green has to repeat.
    pub repeats: Option<u32>,
    /// The first red check ends the judging.
    pub stop_at_red: bool,
    /// An operator set these terms for an agent, so stored ones can only add to them.
    #[serde(skip)]
    pub fixed: bool,
    #[serde(skip)]
    pub once: RunFlags,
    /// The scratch keeps these apart, so that nothing which is given can replace them.
    #[serde(skip)]
    pub blockers: Blockers,
}

/// The config is read afresh each time, so its checks are stored by name alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CheckChoice {
    /// All that the config has.
    Configured,
    /// One of the config's, under another name.
    Alias {
        name: String,
        of: String,
    },
    Given(GivenCheck),
}

/// A check from a flag or a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct GivenCheck {
    /// Empty if it is to be numbered.
    pub name: String,
    pub run: String,
    pub class: CheckClass,
    pub cwd: RelPath,
    /// The scripts that it names, which the fence shows to it.
    pub scripts: Vec<PathBuf>,
    /// For a judge: what its loop tells it, by the variables' names without their prefix.
    pub variables: BTreeMap<String, String>,
}

/// A check that runs after a green, and that whoever makes the change never sees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holdout {
    pub check: GivenCheck,
    /// Its files in the project, which no other command sees.
    pub inside: Vec<RelPath>,
    /// Its files elsewhere.
    pub outside: Vec<PathBuf>,
}

impl GivenCheck {
    pub fn new(name: &str, run: &str, cwd: &RelPath) -> Self {
        Self { name: name.into(), run: run.into(), cwd: cwd.clone(), ..Self::default() }
    }

    pub fn check(&self, role: Role) -> Check {
        Check {
            role,
            class: self.class,
            scripts: self.scripts.clone(),
            ..Check::new(&self.name, &self.run, &self.cwd)
        }
    }
}

impl CheckChoice {
    fn describe(&self) -> String {
        match self {
            Self::Configured => "the configured checks".into(),
            Self::Alias { of, .. } => format!("the check `{of}`"),
            Self::Given(check) => format!("`{}`", text::head(&check.run, 80)),
        }
    }
}

fn union<T: PartialEq>(mut first: Vec<T>, second: Vec<T>) -> Vec<T> {
    for item in second {
        if !first.contains(&item) {
            first.push(item);
        }
    }
    first
}

impl Terms {
    /// The flags' checks start in `cwd`.
    pub fn of(flags: PolicyFlags, cwd: &RelPath) -> Self {
        let PolicyFlags { checks, replace_checks, exits, protect, drift_retries, guard, once } = flags;
        let given = checks.iter().map(|run| CheckChoice::Given(GivenCheck::new("", run, cwd)));
        let configured = (!replace_checks && !checks.is_empty()).then_some(CheckChoice::Configured);
        let checks = configured.into_iter().chain(given).collect();
        Self {
            checks,
            replaces_checks: replace_checks,
            exits,
            protect,
            drift_retries,
            guard,
            once,
            ..Self::default()
        }
    }

    pub fn chosen_checks(&self) -> Vec<CheckChoice> {
        if self.checks.is_empty() { vec![CheckChoice::Configured] } else { self.checks.clone() }
    }

    /// These terms on top of those that a scratch has stored. Only what is given here can loosen them, and each
    /// loosening comes back as a line for the user.
    pub fn over(self, stored: Self) -> (Self, Vec<String>) {
        if stored == Self::default() {
            return (self, Vec::new());
        } else if self.fixed {
            return (self.beside(stored), Vec::new());
        } else if self.once.reset_policy {
            return (self, vec!["--reset-policy forgets all of it".into()]);
        }
        let mut loosened = Vec::new();
        if self.replaces_checks {
            let kept: Vec<_> = self.checks.iter().map(CheckChoice::describe).collect();
            let earlier = stored.chosen_checks();
            let dropped = earlier.iter().map(CheckChoice::describe).filter(|check| !kept.contains(check));
            loosened.extend(dropped.map(|check| format!("the checks that you gave replace {check}")));
        }
        let dropped = stored.exits.iter().filter(|exit| !self.exits.is_empty() && !self.exits.contains(exit));
        loosened.extend(dropped.map(|exit| format!("--exit replaces `{exit}`")));
        let holdout = |terms: &Self| terms.holdout.as_ref().map(|holdout| holdout.check.clone());
        for (flag, given, earlier) in [
            ("--lint-hook", &self.lint, &stored.lint),
            ("--holdout", &holdout(&self), &holdout(&stored)),
            ("--judge-hook", &self.judge, &stored.judge),
        ] {
            if given.as_ref().zip(earlier.as_ref()).is_some_and(|(given, earlier)| given.run != earlier.run) {
                loosened.push(format!("{flag} replaces the earlier one"));
            }
        }
        if self.repeats.is_some() && self.repeats < stored.repeats {
            loosened.push("--k asks for fewer repeats".into());
        }
        let merged = Self {
            stop_at_red: if self.checks.is_empty() { stored.stop_at_red } else { self.stop_at_red },
            checks: match self.replaces_checks {
                true => self.checks,
                false if self.checks.is_empty() => stored.checks,
                false => union(stored.chosen_checks(), self.checks),
            },
            exits: if self.exits.is_empty() { stored.exits } else { self.exits },
            protect: union(stored.protect, self.protect),
            drift_retries: self.drift_retries.or(stored.drift_retries),
            guard: self.guard.over(stored.guard, &mut loosened),

            lint: self.lint.or(stored.lint),
            holdout: self.holdout.or(stored.holdout),
            judge: self.judge.or(stored.judge),
            repeats: self.repeats.or(stored.repeats),
            ..self
        };
        (merged, loosened)
    }

    /// An operator's terms and the stored ones both have to be met.
    fn beside(self, stored: Self) -> Self {
        let enforced = stored.guard.guard.filter(|&mode| mode == GuardMode::Enforce);
        Self {
            checks: union(self.chosen_checks(), stored.chosen_checks()),
            exits: union(self.exits, stored.exits),
            protect: union(self.protect, stored.protect),
            guard: GuardFlags {
                guard: enforced.or(self.guard.guard),
                require_proof: self.guard.require_proof || stored.guard.require_proof,
                ..self.guard
            },

            drift_retries: self.drift_retries,
            fixed: true,
            once: self.once,
            ..stored
        }
    }
}
