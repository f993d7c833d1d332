//! Reads bareloop's `plan-v1` as a task. Such a plan holds steps alone, and its goal is the operator's checks.

use serde::Deserialize;
use serde_json::Value;

use crate::loops::Task;
use crate::loops::authority::Grant;
use crate::loops::task::{Criterion, PlanStep};
use crate::project::config::Exit;
use crate::support::text;
use crate::tree::{Globs, RelPath};

pub(in crate::loops) const STEPS_KEY: &str = "steps";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::loops) struct BareloopPlan {
    #[serde(rename = "schema")]
    _schema: BareloopSchema,
    steps: Vec<BareloopStep>,
}

#[derive(Deserialize)]
enum BareloopSchema {
    #[serde(rename = "plan-v1")]
    PlanV1,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BareloopStep {
    id: String,
    action: String,
    tools: Vec<BareloopTool>,
    /// The model's turns in one attempt, which only the fixer can count.
    rounds: std::num::NonZeroU32,
    target: Option<String>,
    /// The folder that it may write in.
    scope: Option<String>,
    exit: Vec<Exit>,
    model: Option<String>,
    /// Stored plans have it, and it bounds nothing in bareloop either.
    #[serde(rename = "attempts")]
    _attempts: Option<u32>,
}

#[derive(PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum BareloopTool {
    Read,
    Grep,
    Write,
    Edit,
    Recall,
    Get,
    Impact,
    Related,
    Recent,
    Compress,
    Peek,
    Stash,
    Remember,
    Forget,
}

/// Whether a JSON file is meant as such a plan, be it a sound one or not.
pub(in crate::loops) fn is_plan(json: &Value) -> bool {
    json.get("plan").is_none() && ["schema", STEPS_KEY].iter().any(|key| json.get(key).is_some())
}

impl BareloopPlan {
    /// The error names the field.
    pub fn into_task(self, objective: String, acceptance_criteria: Vec<Criterion>) -> Result<Task, String> {
        let steps = self.steps.into_iter().enumerate();
        let plan = steps
            .map(|(index, step)| {
                step.into_step().map_err(|problem| format!("{STEPS_KEY}[{index}].{problem}"))
            })
            .collect::<Result<_, _>>()?;
        Ok(Task { objective, acceptance_criteria, plan, runs_every_step: true, ..Task::default() })
    }
}

impl BareloopStep {
    fn into_step(self) -> Result<PlanStep, String> {
        let Self { id, action, tools, rounds, target, scope, exit, model, .. } = self;
        let writes = tools.contains(&BareloopTool::Write) || tools.contains(&BareloopTool::Edit);
        let within = Globs::new(&scope).map_err(|error| format!("scope: {error}"))?;
        let target = target.filter(|target| !target.is_empty());
        match target.as_ref().map(RelPath::new) {
            _ if tools.is_empty() => return Err("tools: a step needs at least one".into()),
            None if writes => return Err("target: a step that writes needs one".into()),
            Some(None) => return Err("target: it leaves the project".into()),
            Some(Some(path)) if scope.is_some() && !within.matches(&path) && !within.names_below(&path) => {
                return Err("target: it lies outside the step's scope".into());
            }
            _ => {}
        }
        let variables = vec![
            ("STEP_TOOLS", tools.iter().map(text::word).collect::<Vec<_>>().join(",")),
            ("STEP_ROUNDS", rounds.to_string()),
            ("STEP_MODEL", model.unwrap_or_default()),
            ("STEP_TARGET", target.clone().unwrap_or_default()),
        ];
        let writes = scope.filter(|_| writes).map_or(Grant::Whole(writes), |scope| Grant::Only(vec![scope]));
        Ok(PlanStep { id, action, writes, exit, target, variables })
    }
}
