//! Turns a loop's flags into the terms of its policy, which its scratch then remembers.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Settings;
use super::trial::{HOLDOUT, LINT, VETO};
use crate::oracle;
use crate::project::Project;
use crate::project::policy::{self, CheckChoice, GivenCheck, Holdout, Terms, files_named, scripts_named};
use crate::scratch::Runner;
use crate::tree::RelPath;

/// A script that the operator's own flag names is made readable; one in the repository's config is not.
pub(super) fn given(project: &Project, name: &str, line: &str) -> GivenCheck {
    let is_configured = project.config.check.iter().any(|check| check.run == line);
    let scripts = if is_configured { Vec::new() } else { scripts_named(line, &project.host) };
    GivenCheck { scripts, ..GivenCheck::new(name, line, &project.cwd) }
}

pub(super) fn of(runner: &Runner, settings: &Settings, checks: Vec<CheckChoice>) -> Terms {
    let project = &runner.project;
    let hook = |name, line: &Option<String>| line.as_ref().map(|line| given(project, name, line));
    Terms {
        exits: settings.exits.clone(),
        protect: protected(runner, &settings.protect),
        guard: settings.guard.clone(),
        guarded: true,
        lint: hook(LINT, &settings.lint_hook),
        holdout: hook(HOLDOUT, &settings.holdout).map(|check| holdout(runner, settings, check, &checks)),
        judge: hook(VETO, &settings.judge_hook),
        repeats: settings.k,
        stop_at_red: settings.task.is_none(),
        once: settings.once,
        checks,
        ..Terms::default()
    }
}

/// As in eidolons, each word of a value is protected too.
fn protected(Runner { project, control, .. }: &Runner, values: &[String]) -> Vec<String> {
    let mut patterns = Vec::new();
    for value in values {
        patterns.push(value.clone());
        patterns.extend(value.split_whitespace().filter(|word| word != value).map(String::from));
        if !policy::matches_any(project, value) {
            policy::warn_of_idle_globs(project, value.split_whitespace(), control);
        }
    }
    patterns
}

/// A holdout may also name the source under repair, so only what looks like a test of its own is concealed: a shell
/// script, a test, or a name that says so. What a visible command names is not.
fn holdout(runner: &Runner, settings: &Settings, check: GivenCheck, visible: &[CheckChoice]) -> Holdout {
    let Project { host, root, config, .. } = &runner.project;
    let top = root.path();
    let given = visible.iter().filter_map(|choice| match choice {
        CheckChoice::Given(check) => Some(&check.run),
        _ => None,
    });
    let uses_config =
        settings.task.is_some() || visible.is_empty() || visible.contains(&CheckChoice::Configured);
    let configured = config.check.iter().filter(|_| uses_config).map(|check| &check.run);
    let lines = given.chain(configured).chain(&settings.check);
    let known: BTreeSet<_> =
        lines.flat_map(|line| files_named(line, host)).map(|path| host.resolve(&path)).collect();
    let secret = |path: &PathBuf| {
        let shown = runner.grants.read.iter().any(|shown| path.starts_with(shown)) || top.starts_with(path);
        let telling = |name: &str| {
            ["holdout", "held", "hidden", "sealed", "secret"]
                .iter()
                .any(|word| name.to_lowercase().contains(word))
        };
        let own = match RelPath::within(top, path) {
            Some(inner) => {
                oracle::is_named_as_test(&inner)
                    || inner.name().ends_with(b".sh")
                    || telling(&inner.to_string())
            }
            None => !shown || telling(&path.file_name().unwrap_or_default().to_string_lossy()),
        };
        own && !top.starts_with(path) && !known.iter().any(|known| known.starts_with(path))
    };
    let named = files_named(&check.run, host).map(|path| host.resolve(&path)).filter(secret);
    let (mut inside, mut outside) = (Vec::new(), Vec::new());
    for path in named.chain(settings.holdout_file.iter().map(|path| host.resolve(path))) {
        match RelPath::within(top, &path) {
            Some(inner) => inside.push(inner),
            None => outside.push(path),
        }
    }
    Holdout { check, inside, outside }
}
