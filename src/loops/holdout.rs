//! Tells which files belong to the holdout alone, so that no other command sees them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Settings;
use crate::oracle;
use crate::project::Project;
use crate::project::policy::{CheckChoice, GivenCheck, Holdout, files_named};
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::tree::RelPath;

/// A holdout may also name the source under repair, so only what looks like a test of its own is concealed: a shell
/// script, a test, or a name that says so. What a visible command names is not.
pub(super) fn of(
    runner: &Runner,
    settings: &Settings,
    check: GivenCheck,
    visible: &[CheckChoice],
) -> Result<Holdout> {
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
    Ok(Holdout { check, inside, outside })
}
