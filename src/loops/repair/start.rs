//! Starts or resumes a repair or a plan. All that can be refused is refused here, before the first round.

use std::time::Duration;

use serde_json::json;

use super::Repair;
use super::resume::{self, JOURNAL};
use crate::loops::driver::{Driver, Opening};
use crate::loops::fixer::Fixer;
use crate::loops::out::Out;
use crate::loops::policy::Limits;
use crate::loops::referee::Referee;
use crate::loops::task::Limit;
use crate::loops::{Journal, Ledger, Settings, State, Task};
use crate::ops::{self, Plan, Recipe};
use crate::project::config::Check;
use crate::scratch::{Runner, Scratches};
use crate::support::error::{Error, Result};
use crate::support::units;

const ESCALATE_AFTER: u64 = 3;

/// The flags, over the frozen limits of a run that resumes, over the task's, over the defaults.
fn limits(settings: &Settings, task: Option<&Task>, frozen: Limits) -> Limits {
    let millis = |time: units::Span| time.0.as_millis() as u64;
    let (budget, fanout) =
        (task.map(|task| task.budget.clone()).unwrap_or_default(), u64::from(settings.fanout()));
    let attempts = settings
        .max_attempts
        .or(frozen.attempts)
        .or(Limit::value(&budget.turns))
        .unwrap_or(if task.is_some() { 24 } else { 3 });
    let escalate_after = settings
        .escalate_after
        .or(settings.max_attempts.map(|most| most.max(ESCALATE_AFTER)))
        .or(frozen.escalate_after);
    Limits {
        time_ms: settings
            .max_time
            .map(millis)
            .or(frozen.time_ms)
            .or(Limit::value(&budget.time).map(millis))
            .or(Some(3_600_000)),
        // A fan-out is the baseline and one generation of candidates.
        attempts: Some(if fanout > 1 { fanout + 1 } else { attempts }),
        tokens: settings.max_tokens.or(frozen.tokens).or(Limit::value(&budget.tokens)),
        escalate_after: Some(if fanout > 1 { fanout + 1 } else { escalate_after.unwrap_or(ESCALATE_AFTER) }),
        stall_after: None,
    }
}

/// The goal's plan, and what `sandbox commit` will judge the scratch by.
fn goal(runner: &Runner, settings: &Settings, task: Option<&Task>) -> Result<(Plan, Recipe)> {
    let cwd = &runner.project.cwd;
    let mut recipe = settings.recipe(&settings.check, cwd);
    let mut plan = Plan::new(runner, &recipe)?;
    let phases = [
        ("tests", &settings.tests),
        ("regression", &settings.regression),
        ("reproduction", &settings.reproduction),
    ];
    let phases = phases.into_iter().filter_map(|(name, line)| Some(Check::new(name, line.as_ref()?, cwd)));
    let own: Vec<_> = task.map_or_else(|| phases.collect(), |task| task.goal(&runner.project.config.check));
    if !own.is_empty() {
        let named = |check: &Check| plan.exits.iter().any(|exit| exit.name.as_ref() == Some(&check.name));
        plan.checks = own
            .into_iter()
            .chain(plan.checks.iter().filter(|check| !settings.check.is_empty() || named(check)).cloned())
            .collect();
        recipe.checks = plan.checks.iter().map(|check| check.run.clone()).collect();
    }
    if plan.checks.is_empty() {
        return Err(Error::refused(
            "no_check",
            "there is nothing to make green: give --tests CMD",
            "or configure a check with `sandbox init`",
        ));
    }
    Ok((plan, recipe))
}

pub(crate) fn repair(mut runner: Runner, settings: &Settings) -> Result<Ledger> {
    let task = settings
        .task
        .as_ref()
        .map(|path| Task::load(&runner.project.host.cwd.join(path), &runner.project.config.check))
        .transpose()?;
    let new_id = units::unique_name();
    let out = Out::choose(&mut runner, settings, &new_id)?;
    let mut fixer = Fixer::new(&mut runner, settings)?;
    if let (Some(fixer), Some(Task { authority, .. })) = (&mut fixer, &task) {
        (runner, fixer.runner) = (authority.narrow(&runner)?, authority.narrow(&fixer.runner)?);
        authority.conceal(&mut fixer.runner)?;
    }
    let (goal, recipe) = goal(&runner, settings, task.as_ref())?;
    let for_steps = runner.project.config.check.iter().filter(|_| task.is_some());
    let referee = Referee::new(
        &runner,
        settings,
        fixer,
        &goal.checks.iter().chain(for_steps).cloned().collect::<Vec<_>>(),
    )?;
    let since_base = settings.base.as_ref().map(|name| ops::since_revision(&runner, name)).transpose()?;
    let isolation = runner.probe(&runner.glance()).map_err(|error| {
        let blocked: String = goal
            .checks
            .iter()
            .map(|check| format!("\nVERIFY-{}: fail [{}]", check.name, error.message))
            .collect();
        Error { message: error.message.clone() + &blocked, ..error }
    })?;

    let (journal, mut state) = Journal::drive(&out.0.join(JOURNAL))?;
    if state.iterations > 0 {
        return Err(Error::refused(
            "bad_journal",
            format_args!("{} is a campaign's journal", journal.path().display()),
            "name another --out",
        ));
    }
    if !settings.resume || state.id.is_none() {
        journal.start_over()?;
        out.clear();
        state = State::detailed();
    }
    let id = state.id.clone().unwrap_or(new_id);
    let scratch = state
        .scratch
        .clone()
        .or(settings.scratch.clone())
        .map_or_else(|| Scratches(&runner.project.store).reserve(), Ok)?;
    let (limits, spent) =
        (limits(settings, task.as_ref(), state.limits), Duration::from_millis(state.spent_ms));
    let (extended, unblocked) =
        (state.started && limits != state.limits, state.ended.is_some() && state.run.wall.is_some());
    let opening = Opening {
        journal: &journal,
        state,
        id: &id,
        scratch: &scratch,
        recipe,
        isolation,
        start: json!({"kind": "start"}),
        limits,
        spent,
    };
    let mut driver = Driver::open(&runner, settings, &referee, opening)?;
    resume::remember(&runner, settings, &id, out.0.clone())?;
    for (_, kind) in
        [(extended, "extended"), (unblocked, "unblocked")].into_iter().filter(|(applies, _)| *applies)
    {
        driver.record(json!({"kind": kind, "limits": limits}))?;
    }
    let feedback = out.read_feedback();
    let mut repair = Repair {
        driver,
        goal,
        task: task.as_ref(),
        out,
        feedback,
        since_base,
        ratchet: Default::default(),
        last: Default::default(),
        results: Vec::new(),
    };
    let ending = repair.run();
    repair.close(ending)
}
