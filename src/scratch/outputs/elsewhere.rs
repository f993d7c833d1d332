//! Cargo's build folder, where a variable puts it outside the project. A layer shows it live, as a cache, so it can
//! mislead a build as the project's own outputs can. It only reads.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::survey::OutputSurvey;
use crate::scratch::Runner;
use crate::tree::{RelPath, Root};

pub(crate) const TARGET_VARIABLE: &str = "CARGO_TARGET_DIR";

pub(super) fn target_folder(runner: &Runner) -> Option<PathBuf> {
    let project = runner.project.root.path();
    let folder = project.join(runner.grants.env.get(OsStr::new(TARGET_VARIABLE))?).canonicalize().ok()?;
    // What the checks themselves may write says nothing of the host.
    let is_own = folder.starts_with(project) || runner.grants.write.iter().any(|top| folder.starts_with(top));
    (!is_own && folder.is_dir()).then_some(folder)
}

/// Whether anything in it is dated `moment` or later.
pub(super) fn written_since(runner: &Runner, moment: Duration) -> io::Result<bool> {
    let Some(folder) = target_folder(runner) else { return Ok(false) };
    let survey = OutputSurvey::take(&Root::open(&folder)?, [&RelPath::ROOT], &BTreeSet::new())?;
    Ok(survey.newest().is_some_and(|newest| newest.0 >= moment))
}
