//! `taskstate.json`: where a run stands, for whoever takes it up next.

use schemars::JsonSchema;
use serde::Serialize;

use super::authority::Authority;
use super::driver::Driver;
use super::handoff::{Handoff, Impasse};
use super::task::Criterion;
use super::{Ending, Task};
use crate::ops::{ChangeReport, FileKind};
use crate::oracle::{CheckResult, CheckRun};
use crate::project::config::Check;
use crate::support::{text, units};

pub(super) const TASK_STATE: &str = "taskstate.json";

/// `taskstate.json`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct TaskState {
    schema_version: &'static str,
    kind: &'static str,
    pub(super) objective: String,
    pub(super) acceptance_criteria: Vec<Criterion>,
    pub(super) budget: BudgetUse,
    pub(super) authority: Authority,
    /// `escalate` or `terminate`.
    pub(super) stop_state: &'static str,
    ending: Ending,
    pub(super) plan: Vec<StepState>,
    pub(super) changed_artifacts: Vec<Artifact>,
    pub(super) verification_outcomes: Vec<Verification>,
    pub(super) failure_counters: FailureCounters,
    pub(super) handoff_requests: Vec<Handoff>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct BudgetUse {
    pub time: TimeUse,
    pub turns: CountUse,
    pub tokens: CountUse,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TimeUse {
    pub limit_seconds: Option<f64>,
    pub spent_seconds: f64,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct CountUse {
    pub limit: Option<u64>,
    pub spent: u64,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct StepState {
    pub id: String,
    pub action: String,
    pub done: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Artifact {
    pub path: String,
    pub change_kind: FileKind,
    pub sha256: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Verification {
    pub criterion_id: String,
    pub oracle: String,
    /// `green`, `red`, `error` or `timeout`.
    pub result: &'static str,
    pub output_excerpt: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FailureCounters {
    pub consecutive_failures: u64,
    pub total_failures: u64,
}

/// What the driver does not know of a run.
pub(super) struct RunSummary<'a> {
    pub task: Option<&'a Task>,
    pub objective: String,
    pub goal: &'a [Check],
    /// The last results of the goal's checks.
    pub results: &'a [CheckRun],
    pub turns: u64,
    pub tokens: u64,
    pub ending: Ending,
    /// Why it is handed off, if it is.
    pub handed_off: Option<String>,
    pub at_wall: bool,
    /// The fixer's own request.
    pub request: Option<&'a str>,
}

impl TaskState {
    pub(super) fn of(driver: &Driver<'_>, summary: &RunSummary<'_>) -> Self {
        let (state, task) = (&driver.state, summary.task);
        let oracle = |check: &Check| driver.runner.masker.text(&check.run);
        let criterion = |check: &Check| Criterion::of(check, oracle(check));
        let verification = |check: &Check| {
            let run = summary.results.iter().rfind(|run| run.name == check.name)?;
            let result = match run.result {
                CheckResult::Green => "green",
                CheckResult::Red => "red",
                CheckResult::TimedOut => "timeout",
                CheckResult::Killed | CheckResult::Crashed | CheckResult::Failed => "error",
            };
            Some(Verification {
                criterion_id: check.name.clone(),
                oracle: oracle(check),
                result,
                output_excerpt: text::tail(&run.gap, 2000).into(),
            })
        };
        let files = driver
            .landed
            .iter()
            .chain([&driver.work.change])
            .flat_map(|change| ChangeReport::of(change).files);
        let changed_artifacts: Vec<_> = files
            .map(|file| Artifact { path: file.path, change_kind: file.kind, sha256: file.sha256 })
            .collect();
        let steps = task.iter().flat_map(|task| &task.plan).enumerate();
        let paths = changed_artifacts.iter().take(100).map(|artifact| artifact.path.clone()).collect();
        let handoff = summary.handed_off.as_ref().map(|why| {
            let (objective, oracles) = (&summary.objective, summary.goal.iter().map(oracle).collect());
            Handoff::new(
                Impasse { objective, why, at_wall: summary.at_wall, paths, oracles },
                summary.request,
            )
        });
        Self {
            schema_version: "1",
            kind: "taskstate",
            objective: summary.objective.clone(),
            acceptance_criteria: task.map_or_else(
                || summary.goal.iter().map(criterion).collect(),
                |task| {
                    let masked = |criterion: &Criterion| Criterion {
                        oracle: driver.runner.masker.text(&criterion.oracle),
                        ..criterion.clone()
                    };
                    task.acceptance_criteria.iter().map(masked).collect()
                },
            ),
            budget: BudgetUse {
                time: TimeUse {
                    limit_seconds: state.limits.time_ms.map(|ms| ms as f64 / 1000.0),
                    spent_seconds: units::seconds(driver.spent()),
                },
                turns: CountUse { limit: state.limits.attempts, spent: summary.turns },
                tokens: CountUse { limit: state.limits.tokens, spent: summary.tokens },
            },
            authority: task.map(|task| task.authority.clone()).unwrap_or_default(),
            stop_state: if handoff.is_some() { "escalate" } else { "terminate" },
            ending: summary.ending,
            plan: steps
                .map(|(index, step)| StepState {
                    id: step.id.clone(),
                    action: step.action.clone(),
                    done: index < state.run.steps_done,
                })
                .collect(),
            changed_artifacts,
            verification_outcomes: summary.goal.iter().filter_map(verification).collect(),
            failure_counters: FailureCounters {
                consecutive_failures: state.run.failures,
                total_failures: state.total_failures,
            },
            handoff_requests: handoff.into_iter().collect(),
        }
    }
}
