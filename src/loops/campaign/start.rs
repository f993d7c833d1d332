//! Starts or resumes a campaign. All that can be refused is refused here, before the first iteration.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use super::{Campaign, read_prompt};
use crate::loops::decision::LoopLimits;
use crate::loops::driver::{Driver, Opening};
use crate::loops::fixer::Fixer;
use crate::loops::journal::{CampaignStart, RoundKind};
use crate::loops::out_folder::OutFolder;
use crate::loops::{CampaignReport, Journal, Settings, terms};
use crate::ops::{Keep, Slot};
use crate::oracle;
use crate::project::Project;
use crate::project::config::Check;
use crate::project::policy::{CheckChoice, Policy, Terms};
use crate::scratch::Runner;
use crate::support::digest::Digest;
use crate::support::error::Result;
use crate::tree::RelPath;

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

/// The operator's commands run on the host, and the prompt is the operator's: no runner may rewrite them.
fn operators_files(
    Project { cwd, root, .. }: &Project,
    settings: &Settings,
    prompt_file: &Path,
) -> Vec<String> {
    let own: Vec<_> =
        settings.gate.iter().chain(&settings.notify).map(|line| Check::new("", line, cwd)).collect();
    let scripts = oracle::scripts_of(&own, root);
    scripts.into_iter().chain(RelPath::within(root.path(), prompt_file)).map(String::from).collect()
}

/// The checks that work has to pass to stay, and the goal's.
fn checks(project: &Project, settings: &Settings) -> [Vec<CheckChoice>; 2] {
    let numbered = |name: &str, lines: &[String]| -> Vec<_> {
        let name = |number| if lines.len() == 1 { name.into() } else { format!("{name}-{number}") };
        let given = lines.iter().zip(1..).map(|(line, number)| terms::given(project, &name(number), line));
        given.map(CheckChoice::Given).collect()
    };
    let keep = if settings.keep.is_empty() {
        vec![CheckChoice::Configured]
    } else {
        numbered("check", &settings.keep)
    };
    [keep, numbered("goal", &settings.check)]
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
    let out = OutFolder::choose(&mut runner, settings, &id)?;
    let mut fixer = Fixer::new(&mut runner, settings)?;
    let [keep, goal] = checks(&runner.project, settings);
    // `sandbox commit` judges the scratch by the keep checks, or by the goal where there are none.
    let has_keep = !settings.keep.is_empty() || !runner.project.config.check.is_empty();
    let mut given = terms::of(&runner, settings, if has_keep { keep.clone() } else { goal.clone() });
    given.protect.extend(operators_files(&runner.project, settings, &prompt_file));
    Policy::new(&runner.project, &given)?;
    let isolation = runner.probe(&runner.glance())?;

    let (journal, state) = Journal::drive(&path)?;
    let scratch = settings
        .scratch
        .clone()
        .or(state.scratch.clone().filter(|_| state.work.is_some()))
        .unwrap_or_else(|| id.clone());
    let start = CampaignStart {
        check: settings.check.join(" && "),
        gate: settings.gate.clone().unwrap_or_default(),
        runner: settings.runner.clone().or(settings.fix_hook.clone()).unwrap_or_default(),
        model: settings.model.clone().unwrap_or_default(),
        prompt: prompt_file.to_string_lossy().into_owned(),
    };
    let slot = Slot::open(&runner, Keep::Named(&scratch), given)?;
    let with = |checks| Policy::new(&runner.project, &Terms { checks, ..slot.terms.clone() });
    let (keep, mut goal) = (with(keep)?, with(goal)?);
    goal.exits.clear();
    goal.checks.truncate(settings.check.len());
    fixer.iter_mut().for_each(|fixer| fixer.runner = oracle::blinded(&fixer.runner, &keep));
    let (tokens_before, dropped) = (
        state.tokens,
        state
            .run
            .rounds
            .last()
            .filter(|round| round.kind == RoundKind::Dropped)
            .map(|round| round.why.clone()),
    );
    let opening = Opening {
        journal: &journal,
        state,
        id: &id,
        scratch: &scratch,
        slot,
        isolation,
        campaign: Some(start),
        limits: limits(settings),
        spent: Duration::ZERO,
    };
    let driver = Driver::open(&runner, settings, fixer.as_ref(), opening)?;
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
