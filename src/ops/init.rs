//! `init`: writes a project's first config, with the steps for dependencies only once they have been seen to work.

use super::{Report, Venue, open_runner_with, run, verify_tree};
use crate::fence::{Job, Program};
use crate::project::config::Config;
use crate::project::init::{FirstConfig, Steps};
use crate::project::trust::{self, Widening};
use crate::project::{Options, Project};
use crate::support::control::Control;
use crate::support::error::Result;
use crate::support::text;

/// For a user who trusts the draft. Gives the reason if its steps have to stay off.
pub(crate) fn write_trusted(
    project: &Project,
    draft: &FirstConfig,
    control: &Control,
) -> Result<Option<String>> {
    let failure = draft.has_steps().then(|| try_steps(project, draft, control)).transpose()?.flatten();
    control.cancel.check()?;
    let steps = if failure.is_none() { Steps::On } else { Steps::Off };
    draft.write(project, steps)?;
    trust::record(
        &project.store,
        Some(Widening::of(&Config::parse(&draft.text(steps))?, project.root.path())?.digest()),
    )?;
    Ok(failure)
}

fn try_steps(project: &Project, draft: &FirstConfig, control: &Control) -> Result<Option<String>> {
    let open = |steps| {
        open_runner_with(
            project.clone(),
            Config::parse(&draft.text(steps))?,
            Options { trust_config: true, ..Options::default() },
            control,
        )
    };
    let runner = open(Steps::On)?;
    for step in &runner.project.config.prepare {
        let job = Job {
            allow_hosts: step.allow_hosts.clone(),
            ..runner.job(Program::Shell(step.run.clone()), None)
        };
        control.observer.started(&step.run);
        let ran =
            run(&runner, &job, Venue::Throwaway, Some(project.store.log("prepare")?), &mut |_, _| Ok(()));
        control.observer.finished(&step.run);
        let ran = ran?;
        if !ran.passed {
            return Ok(Some(format!(
                "`{}` fails:\n{}\n{}",
                step.run,
                text::tail(ran.output_tail.trim(), 1000),
                ran.hints.join("\n")
            )));
        }
    }
    let with = verify_tree(&runner, &Default::default());
    let why = |report: &Report| {
        let runs = report.steps.iter().chain(&report.checks).filter(|run| !run.is_green());
        let words =
            runs.map(|run| format!("{}\n{}", text::tail(run.gap.trim(), 1000), run.hints.join("\n"))).next();
        words.or(report.error.as_ref().map(|error| error.message.clone())).unwrap_or_default()
    };
    Ok(if !with.steps.is_empty() || with.checks.is_empty() && !with.passed {
        Some(format!("the [[setup]] step fails:\n{}", why(&with)))
    } else if !with.passed && verify_tree(&open(Steps::Off)?, &Default::default()).passed {
        Some(format!("the checks pass without them, and fail with them:\n{}", why(&with)))
    } else {
        None
    })
}
