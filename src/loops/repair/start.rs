//! Starts or resumes a repair or a plan. All that can be refused is refused here, before the first round.

use std::time::Duration;

use super::Repair;
use super::resume::{self, JOURNAL};
use crate::loops::decision::LoopLimits;
use crate::loops::driver::{Driver, Opening};
use crate::loops::fixer::Fixer;
use crate::loops::out_folder::OutFolder;
use crate::loops::task::TaskLimit;
use crate::loops::{Event, Journal, Ledger, LoopState, Settings, Task, terms};
use crate::ops::{self, Keep, Slot};
use crate::oracle;
use crate::project::Project;
use crate::project::policy::{CheckChoice, Policy};
use crate::scratch::{Runner, Scratches};
use crate::support::error::{Error, Result};
use crate::support::units;

const ESCALATE_AFTER: u64 = 3;

/// The flags, over the frozen limits of a run that resumes, over the task's, over the defaults.
fn limits(settings: &Settings, task: Option<&Task>, frozen: LoopLimits) -> LoopLimits {
    let millis = |time: units::Span| time.0.as_millis() as u64;
    let (budget, fanout) =
        (task.map(|task| task.budget.clone()).unwrap_or_default(), u64::from(settings.fanout()));
    let attempts = settings
        .max_attempts
        .or(frozen.attempts)
        .or(TaskLimit::value(&budget.turns))
        .unwrap_or(if task.is_some() { 24 } else { 3 });
    let escalate_after = settings
        .escalate_after
        .or(settings.max_attempts.map(|most| most.max(ESCALATE_AFTER)))
        .or(frozen.escalate_after);
    LoopLimits {
        time_ms: settings
            .max_time
            .map(millis)
            .or(frozen.time_ms)
            .or(TaskLimit::value(&budget.time).map(millis))
            .or(Some(3_600_000)),
        // A fan-out is the baseline and one generation of candidates.
        attempts: Some(if fanout > 1 { fanout + 1 } else { attempts }),
        tokens: settings.max_tokens.or(frozen.tokens).or(TaskLimit::value(&budget.tokens)),
        escalate_after: Some(if fanout > 1 { fanout + 1 } else { escalate_after.unwrap_or(ESCALATE_AFTER) }),
        stall_after: None,
    }
}

/// The checks to make green. With none, the scratch's or the configured ones are.
fn goal_checks(project: &Project, settings: &Settings, task: Option<&Task>) -> Vec<CheckChoice> {
    let phases = [
        ("tests", &settings.tests),
        ("regression", &settings.regression),
        ("reproduction", &settings.reproduction),
    ];
    let phases = phases.into_iter().filter_map(|(name, line)| Some((name, line.as_ref()?)));
    let more = settings.check.iter().zip(1..).map(|(line, number)| match settings.check.len() {
        1 => terms::given(project, "check", line),
        _ => terms::given(project, &format!("check-{number}"), line),
    });
    let given =
        phases.map(|(name, line)| terms::given(project, name, line)).chain(more).map(CheckChoice::Given);
    task.map_or_else(|| given.collect(), |task| task.goal(project))
}

pub(crate) fn repair(mut runner: Runner, settings: &Settings) -> Result<Ledger> {
    let task = settings
        .task
        .as_ref()
        .map(|path| Task::load(&runner.project.host.cwd.join(path), &runner.project.config.check))
        .transpose()?;
    let new_id = units::unique_name();
    let out = OutFolder::choose(&mut runner, settings, &new_id)?;
    let mut fixer = Fixer::new(&mut runner, settings)?;
    if let (Some(fixer), Some(Task { authority, .. })) = (&mut fixer, &task) {
        (runner, fixer.runner) = (authority.narrow(&runner)?, authority.narrow(&fixer.runner)?);
        authority.conceal(&mut fixer.runner)?;
    }
    let terms = terms::of(&runner, settings, goal_checks(&runner.project, settings, task.as_ref()));
    let asked = Policy::new(&runner.project, &terms)?;
    let nothing_to_do = || {
        let hint = "or configure a check with `sandbox init`";
        Error::refused("no_check", "there is nothing to make green: give --tests CMD", hint)
    };
    if asked.checks.is_empty() && settings.scratch.is_none() {
        return Err(nothing_to_do());
    }
    let since_base = settings.base.as_ref().map(|name| ops::since_revision(&runner, name)).transpose()?;
    let isolation = runner.probe(&runner.glance()).map_err(|error| {
        let blocked: String = asked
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
        state = LoopState::detailed();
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
    let slot = Slot::open(&runner, Keep::Named(&scratch), terms)?;
    let goal = Some(slot.policy()?).filter(|goal| !goal.checks.is_empty()).ok_or_else(nothing_to_do)?;
    fixer.iter_mut().for_each(|fixer| fixer.runner = oracle::blinded(&fixer.runner, &goal));
    let opening = Opening {
        journal: &journal,
        state,
        id: &id,
        scratch: &scratch,
        slot,
        isolation,
        campaign: None,
        limits,
        spent,
    };
    let mut driver = Driver::open(&runner, settings, fixer.as_ref(), opening)?;
    resume::remember(&runner, settings, &id, out.0.clone())?;
    if extended {
        driver.record(Event::Extended { limits })?;
    }
    if unblocked {
        driver.record(Event::Unblocked { limits })?;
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
