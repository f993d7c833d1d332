//! Starts or resumes a campaign.

use std::collections::HashSet;
use std::path::Path;

use super::{Campaign, read_prompt};
use crate::loops::decision::LoopLimits;
use crate::loops::journal::{CampaignStart, RoundKind};
use crate::loops::setup::{LoopSetup, Opening};
use crate::loops::{CampaignReport, Journal, Settings, terms};
use crate::project::policy::{CheckChoice, Policy, Terms};
use crate::scratch::Runner;
use crate::support::digest::Digest;
use crate::support::error::Result;

fn limits(settings: &Settings) -> LoopLimits {
    let on = |given: Option<u64>, default| given.or(default).filter(|&limit| limit > 0);
    LoopLimits {
        time_ms: on(settings.max_time.map(|time| time.0.as_millis() as u64), Some(7 * 86_400_000)),
        attempts: on(settings.max_iters.or(settings.max_attempts), Some(10_000)),
        tokens: on(settings.max_tokens, None),
        escalate_after: None,
        stall_after: on(settings.stall_after, Some(3)),
    }
}

pub(crate) fn campaign(
    mut runner: Runner,
    settings: &Settings,
    journal: &Path,
    prompt_file: &Path,
) -> Result<CampaignReport> {
    let prompt_file = runner.project.host.resolve(prompt_file);
    read_prompt(&prompt_file)?;
    let path = runner.project.name_output(journal)?;
    let id = format!("campaign-{}", Digest::of(path.as_os_str().as_encoded_bytes()).short());
    let given = |name, lines| {
        terms::numbered(&runner.project, name, lines).into_iter().map(CheckChoice::Given).collect::<Vec<_>>()
    };
    let keep =
        if settings.keep.is_empty() { vec![CheckChoice::Configured] } else { given("check", &settings.keep) };
    let goal = given("goal", &settings.check);
    // `sandbox commit` judges the scratch by the keep checks, or by the goal where there are none.
    let has_keep = !settings.keep.is_empty() || !runner.project.config.check.is_empty();
    let setup = LoopSetup::new(runner, settings, &id, if has_keep { &keep } else { &goal }.clone(), None)?;

    let (journal, state) = Journal::drive(&path)?;
    let earlier = state.scratch.clone().filter(|_| state.work.is_some());
    let scratch = settings.scratch.clone().or(earlier).unwrap_or_else(|| id.clone());
    let start = CampaignStart {
        check: settings.check.join(" && "),
        gate: settings.gate.clone().unwrap_or_default(),
        runner: settings.runner.clone().or(settings.fix_hook.clone()).unwrap_or_default(),
        model: settings.model.clone().unwrap_or_default(),
        prompt: prompt_file.to_string_lossy().into_owned(),
    };
    let opening = Opening { id: &id, scratch: &scratch, limits: limits(settings), campaign: Some(start) };
    let driver = setup.drive(&journal, state, opening)?;
    let with =
        |checks| Policy::new(&setup.runner.project, &Terms { checks, ..driver.work.slot().terms.clone() });
    let (keep, mut goal) = (with(keep)?, with(goal)?);
    goal.exits.clear();
    goal.checks.truncate(settings.check.len());
    let dropped = driver.state.run.rounds.last().filter(|round| round.kind == RoundKind::Dropped);
    let mut campaign = Campaign {
        keep,
        goal,
        prompt_file,
        passes: 0,
        waits: 0,
        rate_limits: 0,
        tokens_before: driver.state.tokens,
        trees: HashSet::from([driver.work.change.fingerprint()]),
        has_baseline: false,
        dropped: dropped.map(|round| round.why.clone()),
        results: Vec::new(),
        driver,
    };
    let ending = campaign.run();
    Ok(campaign.close(ending))
}
