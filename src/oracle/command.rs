//! Runs one fenced command with its output in a log, and says what might help if it fails.

mod echo;

use std::path::PathBuf;

use echo::Echo;

use super::hints::hints;
use super::log::{Log, LogWriter};
use crate::fence::{End, Finished, Job, Sink, View};
use crate::scratch::Stage;
use crate::support::error::{Context, Result};
use crate::tree::RelPath;

pub(crate) struct Ran {
    pub outcome: Finished,
    pub log: Log,
    /// The project's folder as the command saw it.
    pub top: PathBuf,
}

/// Runs a job with its output in the log at `path`, and also passed to `also`.
pub(crate) fn run_logged(
    stage: &Stage<'_, impl AsRef<View>>,
    path: PathBuf,
    job: &Job,
    also: &mut Sink<'_>,
) -> Result<Ran> {
    let mut log = LogWriter::create(path, &stage.runner.masker)?;
    let outcome =
        stage.stream(job, &mut |stream, bytes| log.write(bytes).and_then(|()| also(stream, bytes)))?;
    if let End::NotStarted(_) = outcome.end {
        log.write(format!("{} {}\n", job.program.line(), outcome.end).as_bytes()).context("write the log")?;
    }
    Ok(Ran { outcome, log: log.finish()?, top: stage.top() })
}

/// Like `run_logged`, with progress, and a log in the state folder. Both get this name.
pub(crate) fn run_watched(
    stage: &Stage<'_, impl AsRef<View>>,
    name: &str,
    job: &Job,
    also: &mut Sink<'_>,
) -> Result<Ran> {
    let (observer, log) = (&stage.runner.control.observer, stage.runner.project.store.log(name)?);
    observer.started(name);
    let echoes = stage.runner.control.echoes && observer.follows_checks();
    let mut echo = echoes.then(|| Echo::new(&stage.runner.masker));
    let ran = run_logged(stage, log, job, &mut |stream, bytes| {
        if let Some(lines) = echo.as_mut().and_then(|echo| echo.take(bytes)) {
            observer.check_output(&lines);
        }
        also(stream, bytes)
    });
    if let Some(lines) = echo.and_then(Echo::finish) {
        observer.check_output(&lines);
    }
    observer.finished(name);
    ran
}

/// What might help after a command that started in `cwd` has failed with this output.
pub(crate) fn hints_after(
    stage: &Stage<'_, impl AsRef<View>>,
    output: &str,
    outcome: &Finished,
    cwd: &RelPath,
) -> Vec<String> {
    let top = stage.runner.project.root.path();
    hints(output, outcome, &stage.runner.grants, top, &top.join(cwd.as_path()))
}
