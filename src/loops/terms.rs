//! Turns a loop's flags into the terms of its policy, which its scratch then remembers.

use super::compat::eidolons;
use super::{Settings, holdout};
use crate::project::Project;
use crate::project::commands::Commands;
use crate::project::config::Check;
use crate::project::policy::{self, CheckChoice, GivenCheck, Terms, scripts_named};
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::tree::{RelPath, Tree};

/// A script that the operator's own flag names is made readable; one in the repository's config is not.
pub(super) fn given(project: &Project, name: &str, line: &str) -> GivenCheck {
    let is_configured = project.config.check.iter().any(|check| check.run == line);
    let scripts = if is_configured { Vec::new() } else { scripts_named(line, &project.host) };
    GivenCheck { scripts, ..GivenCheck::new(name, line, &project.cwd) }
}

/// The checks of a flag that may be given several times.
pub(super) fn numbered(project: &Project, name: &str, lines: &[String]) -> Vec<GivenCheck> {
    let name = |number| if lines.len() == 1 { name.into() } else { format!("{name}-{number}") };
    lines.iter().zip(1..).map(|(line, number)| given(project, &name(number), line)).collect()
}

pub(super) fn of(runner: &Runner, settings: &Settings, checks: Vec<CheckChoice>) -> Result<Terms> {
    let project = &runner.project;
    let hook = |name, line: &Option<String>| line.as_ref().map(|line| given(project, name, line));
    Ok(Terms {
        exits: settings.exits.clone(),
        protect: [protected(runner, &settings.protect), operators_files(project, settings)].concat(),
        guard: settings.guard.clone(),

        lint: hook("lint", &settings.lint_hook),
        holdout: hook("holdout", &settings.holdout)
            .map(|check| holdout::of(runner, settings, check, &checks))
            .transpose()?,
        judge: hook("judge", &settings.judge_hook),
        repeats: settings.k,
        stop_at_red: settings.task.is_none(),
        once: settings.once,
        replaces_checks: !checks.is_empty() && !checks.contains(&CheckChoice::Configured),
        checks,
        ..Terms::default()
    })
}

fn protected(Runner { project, control, .. }: &Runner, values: &[String]) -> Vec<String> {
    for value in values.iter().filter(|value| !policy::matches_any(project, value)) {
        policy::warn_of_idle_globs(project, value.split_whitespace(), control);
    }
    values.iter().flat_map(|value| eidolons::protected_by(value)).map(String::from).collect()
}

/// The operator's commands run on the host, and the prompt is the operator's: no fixer may rewrite them.
fn operators_files(Project { cwd, root, host, .. }: &Project, settings: &Settings) -> Vec<String> {
    let own: Vec<_> =
        settings.gate.iter().chain(&settings.notify).map(|line| Check::new("", line, cwd)).collect();
    let prompt =
        settings.prompt_file.as_ref().and_then(|path| RelPath::within(root.path(), &host.resolve(path)));
    Commands::of(&own, &Tree::of(root), root.path())
        .started
        .into_iter()
        .chain(prompt)
        .map(String::from)
        .collect()
}
