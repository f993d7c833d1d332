//! Reads the file that `--task` names: a task of ours in JSON or TOML, or a plan of bareloop's.

use std::path::Path;

use crate::loops::Task;
use crate::loops::compat::bareloop::{self, BareloopPlan};
use crate::loops::task::Criterion;
use crate::project::config::{Check, Role};
use crate::project::policy::GivenCheck;
use crate::scratch::Runner;
use crate::support::document;
use crate::support::error::{Error, ErrorCode, Result};

/// `given` are the checks that flags name, which only a plan without a goal of its own takes.
pub(super) fn load(runner: &Runner, path: &Path, given: &[GivenCheck]) -> Result<Task> {
    let (path, configured) = (runner.project.host.cwd.join(path), &runner.project.config.check);
    let name = path.display().to_string();
    let missing = || {
        Error::new(
            ErrorCode::TaskNotFound,
            format_args!("task not found: {name}"),
            "name a JSON or TOML file",
        )
    };
    let bad = |problem| {
        Error::new(ErrorCode::BadTask, format_args!("{name}: {problem}"), "correct it and try again")
    };
    let source = document::read(&path)?.ok_or_else(missing)?;
    let is_json = source.trim_start().starts_with('{') || path.extension().is_some_and(|end| end == "json");
    if is_json && bareloop::is_plan(&document::json(&name, &source)?) {
        let plan: BareloopPlan = document::json(&name, &source)?;
        let (objective, criteria) = operators_goal(given, configured).ok_or_else(|| {
            let message = format!("{name} holds steps alone, and there is no check to be its goal");
            Error::new(
                ErrorCode::NoCheck,
                message,
                "give --tests CMD, or configure a check with `sandbox init`",
            )
        })?;
        let task = plan.into_task(runner.masker.text(&objective), criteria).map_err(bad)?;
        return task.validate(configured, bareloop::STEPS_KEY).map_err(bad).map(|()| task);
    }
    if !given.is_empty() {
        let message = "--task has its own acceptance criteria, and cannot be used with --tests or --check";
        return Err(Error::usage(message, "add the command to its `acceptance_criteria`"));
    }
    let task: Task = if is_json { document::json(&name, &source) } else { document::toml(&name, &source) }?;
    document::check_version(&name, task.version)?;
    task.validate(configured, "plan").map_err(bad).map(|()| task)
}

/// The flags' checks, or else the configured ones, as an objective and its criteria.
fn operators_goal(given: &[GivenCheck], configured: &[Check]) -> Option<(String, Vec<Criterion>)> {
    let checks = if given.is_empty() {
        configured.to_vec()
    } else {
        given.iter().map(|check| check.check(Role::Check)).collect()
    };
    // A configured check is named, so that it keeps its other fields.
    let criterion =
        |check: &Check| Criterion::of(check, if given.is_empty() { &check.name } else { &check.run }.clone());
    let objective = Task::objective_of(checks.iter().map(|check| &check.run));
    (!checks.is_empty()).then(|| (objective, checks.iter().map(criterion).collect()))
}
