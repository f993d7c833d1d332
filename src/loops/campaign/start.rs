//! Starts or resumes a campaign. All that can be refused is refused here, before the first iteration.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::{Campaign, read_prompt};
use crate::loops::driver::{Driver, Opening};
use crate::loops::fixer::Fixer;
use crate::loops::out::Out;
use crate::loops::policy::Limits;
use crate::loops::referee::Referee;
use crate::loops::{CampaignReport, Journal, Settings};
use crate::ops::{Plan, Recipe};
use crate::oracle::Guard;
use crate::project::config::Check;
use crate::scratch::Runner;
use crate::support::digest::Digest;
use crate::support::error::Result;
use crate::tree::{Globs, RelPath};

fn limits(settings: &Settings) -> Limits {
    let on = |given: Option<u64>, default| given.or(default).filter(|&limit| limit > 0);
    Limits {
        time_ms: on(settings.max_time.map(|time| time.0.as_millis() as u64), Some(7 * 86_400_000)),
        attempts: on(settings.max_iters.or(settings.max_attempts), Some(10_000)),
        tokens: on(settings.max_tokens, None),
        escalate_after: None,
        stall_after: on(settings.stall_after, Some(3)),
    }
}

/// The keep plan and the goal's.
fn plans(runner: &Runner, settings: &Settings, prompt_file: &Path) -> Result<(Plan, Plan)> {
    let (cwd, root) = (&runner.project.cwd, &runner.project.root);
    // The operator's commands run on the host, and the prompt is the operator's: no runner may rewrite them.
    let own: Vec<_> =
        settings.gate.iter().chain(&settings.notify).map(|line| Check::new("", line, cwd)).collect();
    let own = Guard::new(&own, root)
        .scripts()
        .iter()
        .cloned()
        .chain(RelPath::within(root.path(), prompt_file))
        .map(String::from)
        .collect::<Vec<_>>();
    let mut keep = Plan::new(runner, &settings.recipe(&settings.keep, cwd))?;
    keep.protect = Globs::new(keep.protect.patterns().iter().chain(&own))?;
    let name = |index| if settings.check.len() == 1 { "goal".into() } else { format!("goal-{index}") };
    let checks =
        settings.check.iter().zip(1..).map(|(line, index)| Check::new(&name(index), line, cwd)).collect();
    Ok((keep.clone(), Plan { checks, exits: Vec::new(), ..keep }))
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
    let out = Out::choose(&mut runner, settings, &id)?;
    let fixer = Fixer::new(&mut runner, settings)?;
    let (keep, goal) = plans(&runner, settings, &prompt_file)?;
    let referee = Referee::new(&runner, settings, fixer, &[&keep.checks[..], &goal.checks].concat())?;
    let isolation = runner.probe(&runner.glance())?;

    let (journal, state) = Journal::drive(&path)?;
    let scratch = settings
        .scratch
        .clone()
        .or(state.scratch.clone().filter(|_| state.work.is_some()))
        .unwrap_or_else(|| id.clone());
    let start = json!({
        "kind": "start",
        "check": settings.check.join(" && "),
        "gate": settings.gate.as_deref().unwrap_or_default(),
        "runner": settings.runner.as_ref().or(settings.fix_hook.as_ref()),
        "model": settings.model.as_deref().unwrap_or_default(),
        "prompt": prompt_file.to_string_lossy(),
    });
    let recipe = Recipe {
        checks: if keep.checks.is_empty() { &settings.check } else { &settings.keep }.clone(),
        protect: settings.protect.clone(),
        ..Recipe::default()
    };
    let (tokens_before, dropped) = (
        state.tokens,
        state.run.rounds.last().filter(|round| round.kind == "dropped").map(|round| round.why.clone()),
    );
    let opening = Opening {
        journal: &journal,
        state,
        id: &id,
        scratch: &scratch,
        recipe,
        isolation,
        start,
        limits: limits(settings),
        spent: Duration::ZERO,
    };
    let driver = Driver::open(&runner, settings, &referee, opening)?;
    let trees = HashSet::from([driver.work.change.fingerprint()]);
    let mut campaign = Campaign {
        driver,
        keep,
        goal,
        prompt_file,
        passes: 0,
        waits: 0,
        tokens_before,
        trees,
        has_baseline: false,
        dropped,
        results: Vec::new(),
    };
    let ending = campaign.run();
    Ok(campaign.close(ending, &out))
}
