//! A task file: an objective, how to tell that it is met, and up to eight steps. It is validated whole before
//! the first round.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authority::{Authority, Grant};
use crate::project::Project;
use crate::project::config::{Check, CheckClass, Exit, ExitType, runs_nothing};
use crate::project::policy::{CheckChoice, GivenCheck};
use crate::support::units::Span;
use crate::tree::RelPath;

/// A task for `sandbox loop --task`, in JSON or TOML.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    /// The format's version: 1.
    pub(super) version: Option<u32>,
    pub(super) objective: String,
    pub(super) acceptance_criteria: Vec<Criterion>,
    #[serde(default)]
    pub(super) budget: TaskBudget,
    #[serde(default)]
    pub(super) authority: Authority,
    pub(super) plan: Vec<PlanStep>,
    /// A green goal does not end the plan between two steps.
    #[serde(skip)]
    pub(super) runs_every_step: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Criterion {
    pub id: String,
    /// What a green shows, in words.
    #[serde(default)]
    pub signal: String,
    /// A command, or the name of a configured check.
    pub oracle: String,
    #[serde(default)]
    pub verifier_class: CheckClass,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PlanStep {
    pub id: String,
    /// What the fixer is to do, in words.
    pub action: String,
    /// Whether it changes files, or which.
    pub writes: Grant,
    pub exit: Vec<Exit>,
    /// The file that it is to deliver.
    #[serde(skip)]
    pub target: Option<String>,
    /// More variables for the fixer.
    #[serde(skip)]
    pub variables: Vec<(&'static str, String)>,
}

/// A limit by itself, or as `taskstate.json` writes it.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a positive limit, or a table with `limit` or `limit_seconds`")]
pub(super) enum TaskLimit<T> {
    Bare(T),
    Plain { limit: T },
    Seconds { limit_seconds: T },
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TaskBudget {
    #[serde(alias = "max_time")]
    pub time: Option<TaskLimit<Span>>,
    #[serde(alias = "attempts", alias = "max_attempts")]
    pub turns: Option<TaskLimit<u64>>,
    #[serde(alias = "max_tokens")]
    pub tokens: Option<TaskLimit<u64>>,
}

impl<T: Copy> TaskLimit<T> {
    pub fn value(limit: &Option<Self>) -> Option<T> {
        limit.map(
            |(Self::Bare(value) | Self::Plain { limit: value } | Self::Seconds { limit_seconds: value })| {
                value
            },
        )
    }
}

impl Criterion {
    pub fn of(check: &Check, oracle: String) -> Self {
        let signal = "it exits with success".into();
        Self { id: check.name.clone(), signal, oracle, verifier_class: check.class }
    }
}

impl Task {
    /// The objective of a loop that has only its checks to go by.
    pub(super) fn objective_of<'c>(commands: impl Iterator<Item = &'c String>) -> String {
        format!("Make {} pass.", commands.map(|line| format!("`{line}`")).collect::<Vec<_>>().join(" and "))
    }

    /// The acceptance criteria as checks.
    pub(super) fn goal(&self, project: &Project) -> Vec<CheckChoice> {
        let choice = |Criterion { id, oracle, verifier_class, .. }: &Criterion| {
            if project.config.check.iter().any(|check| check.name == *oracle) {
                return CheckChoice::Alias { name: id.clone(), of: oracle.clone() };
            }
            let check = super::terms::given(project, id, oracle);
            CheckChoice::Given(GivenCheck { class: *verifier_class, cwd: RelPath::ROOT, ..check })
        };
        self.acceptance_criteria.iter().map(choice).collect()
    }

    /// `steps_key` is what the file calls the list of steps.
    pub(super) fn validate(&self, configured: &[Check], steps_key: &str) -> Result<(), String> {
        let rule = |holds: bool, problem: &dyn Fn() -> String| if holds { Ok(()) } else { Err(problem()) };
        rule(!self.objective.trim().is_empty(), &|| "objective: it is empty".into())?;
        rule(!self.acceptance_criteria.is_empty(), &|| {
            "acceptance_criteria: a green needs at least one".into()
        })?;
        rule((1..=8).contains(&self.plan.len()), &|| {
            format!("{steps_key}: it has {} steps, and takes 1 to 8", self.plan.len())
        })?;
        let zeros = [
            TaskLimit::value(&self.budget.time).is_some_and(|time| time.0.is_zero()),
            TaskLimit::value(&self.budget.turns) == Some(0),
            TaskLimit::value(&self.budget.tokens) == Some(0),
        ];
        ["time", "turns", "tokens"]
            .iter()
            .zip(zeros)
            .try_for_each(|(name, zero)| rule(!zero, &|| format!("budget.{name}: it must be above 0")))?;
        self.authority.validate().map_err(|problem| format!("authority.{problem}"))?;
        let (mut criteria, mut steps) = (BTreeSet::new(), BTreeSet::new());
        for (index, Criterion { id, oracle, .. }) in self.acceptance_criteria.iter().enumerate() {
            rule(!id.is_empty() && criteria.insert(id), &|| {
                format!("acceptance_criteria[{index}].id: it is empty, or used twice")
            })?;
            rule(!runs_nothing(oracle), &|| format!("acceptance_criteria[{index}].oracle: it is empty"))?;
        }
        for (index, step) in self.plan.iter().enumerate() {
            let has = |kind| step.exit.iter().any(|exit| exit.kind == kind);
            rule(!step.id.is_empty() && steps.insert(&step.id), &|| {
                format!("{steps_key}[{index}].id: it is empty, or used twice")
            })?;
            rule(!step.action.trim().is_empty(), &|| format!("{steps_key}[{index}].action: it is empty"))?;
            rule(!step.exit.is_empty(), &|| format!("{steps_key}[{index}].exit: a step needs at least one"))?;
            step.writes.globs().map_err(|error| format!("{steps_key}[{index}].writes: {error}"))?;
            let proven = step.writes.is_none() || !has(ExitType::CheckPasses) || has(ExitType::TreeChanged);
            rule(proven, &|| {
                format!(
                    "{steps_key}[{index}].exit: a step that writes and has check-passes must also have tree-changed"
                )
            })?;
            for (at, exit) in step.exit.iter().enumerate() {
                exit.validate().map_err(|problem| format!("{steps_key}[{index}].exit[{at}].{problem}"))?;
                let known = exit.name.as_ref().is_none_or(|name| {
                    criteria.contains(name) || configured.iter().any(|check| check.name == *name)
                });
                rule(known, &|| {
                    format!(
                        "{steps_key}[{index}].exit[{at}].name: no configured check or criterion is named `{}`",
                        exit.name.as_deref().unwrap_or_default()
                    )
                })?;
            }
        }
        Ok(())
    }
}
