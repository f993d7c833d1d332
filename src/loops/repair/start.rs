//! Starts or resumes a repair or a plan.

use super::resume::{self, JOURNAL};
use super::{Repair, task_file};
use crate::loops::decision::LoopLimits;
use crate::loops::setup::{LoopSetup, Opening};
use crate::loops::task::TaskLimit;
use crate::loops::{Event, Journal, Ledger, LoopState, Settings, Task, terms};
use crate::project::Project;
use crate::project::policy::{CheckChoice, GivenCheck};
use crate::scratch::{Runner, Scratches};
use crate::support::error::{Error, Result};
use crate::support::units;
use crate::tree::{Repository, Revision};
use crate::{ErrorCode, ops};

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

/// The checks that the flags ask to make green. With none, the scratch's or the configured ones are.
fn given_checks(project: &Project, settings: &Settings) -> Vec<GivenCheck> {
    let phases = [
        ("tests", &settings.tests),
        ("regression", &settings.regression),
        ("reproduction", &settings.reproduction),
    ];
    let phases =
        phases.into_iter().filter_map(|(name, line)| Some(terms::given(project, name, line.as_ref()?)));
    phases.chain(terms::numbered(project, "check", &settings.check)).collect()
}

/// Outside a repository, and before its first commit, there is none.
fn base_commit(Project { root, host, .. }: &Project, settings: &Settings) -> Result<String> {
    let head = || Repository::around(root.path()).and_then(|_| Revision::commit_id(root, host, "HEAD").ok());
    settings
        .base
        .as_ref()
        .map_or_else(|| Ok(head().unwrap_or_default()), |name| Revision::commit_id(root, host, name))
}

fn nothing_to_do() -> Error {
    let hint = "or configure a check with `sandbox init`";
    Error::new(ErrorCode::NoCheck, "there is nothing to make green: give --tests CMD", hint)
}

/// The journal in `--out`, emptied unless the run resumes.
fn take_journal(setup: &LoopSetup<'_>, resume: bool) -> Result<(Journal, LoopState)> {
    let (journal, state) = Journal::drive(&setup.out.0.join(JOURNAL))?;
    if state.iterations > 0 {
        let message = format!("{} is a campaign's journal", journal.path().display());
        return Err(Error::new(ErrorCode::BadJournal, message, "name another --out"));
    } else if resume && state.id.is_some() {
        return Ok((journal, state));
    }
    journal.start_over()?;
    setup.out.clear();
    Ok((journal, LoopState::detailed()))
}

pub(crate) fn repair(runner: Runner, settings: &Settings) -> Result<Ledger> {
    let (project, given) = (&runner.project, given_checks(&runner.project, settings));
    let task = settings.task.as_ref().map(|path| task_file::load(&runner, path, &given)).transpose()?;
    let checks: Vec<_> = match &task {
        Some(task) if given.is_empty() => task.goal(project),
        _ => {
            // `--tests` names the command to make green, in place of the configured checks. The other flags add to them.
            let configured =
                (settings.tests.is_none() && !given.is_empty()).then_some(CheckChoice::Configured);
            let mut checks: Vec<_> = given.into_iter().map(CheckChoice::Given).collect();
            let phases = checks.len() - settings.check.len();
            checks.splice(phases..phases, configured);
            checks
        }
    };
    if checks.is_empty() && project.config.check.is_empty() && settings.scratch.is_none() {
        return Err(nothing_to_do());
    }
    let new_id = units::unique_name();
    let setup = LoopSetup::new(runner, settings, &new_id, checks, task.as_ref().map(|task| &task.authority))?;
    let runner = &setup.runner;
    let base_commit = base_commit(&runner.project, settings)?;
    let since_base = settings.base.as_ref().map(|name| ops::since_revision(runner, name)).transpose()?;

    let (journal, state) = take_journal(&setup, settings.resume)?;
    let id = state.id.clone().unwrap_or(new_id);
    let scratch = state.scratch.clone().or(settings.scratch.clone());
    let scratch = scratch.map_or_else(|| Scratches(&runner.project.store).reserve(), Ok)?;
    let limits = limits(settings, task.as_ref(), state.limits);
    let (extended, unblocked) =
        (state.started && limits != state.limits, state.ended.is_some() && state.run.wall.is_some());
    let mut driver =
        setup.drive(&journal, state, Opening { id: &id, scratch: &scratch, limits, campaign: None })?;
    if let Some(judge) = &mut driver.work.slot().terms.judge {
        judge.variables.insert("BASE".into(), base_commit.clone());
    }
    let goal = Some(driver.work.slot().policy()?)
        .filter(|goal| !goal.checks.is_empty())
        .ok_or_else(nothing_to_do)?;
    resume::remember(runner, settings, &id, setup.out.0.clone())?;
    if extended {
        driver.record(Event::Extended { limits })?;
    }
    if unblocked {
        driver.record(Event::Unblocked { limits })?;
    }
    let mut repair = Repair {
        driver,
        goal,
        task: task.as_ref(),
        feedback: setup.out.read_feedback(),
        base_commit,
        since_base,
        ratchet: Default::default(),
        last: Default::default(),
        results: Vec::new(),
    };
    let ending = repair.run();
    repair.close(ending)
}
