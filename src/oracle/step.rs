//! Judges a command that is no check: a proposal's, a `[[prepare]]` or a `[[setup]]`.

use super::check::{CheckResult, CheckRun};
use super::command::Ran;
use super::hints::suggests_network_failure;
use super::verdict::Verdict;
use crate::fence::View;
use crate::project::config::Check;
use crate::scratch::Stage;
use crate::support::error::{Context, Result};
use crate::tree::RelPath;

/// The verdict on a command that is no check, if it failed. With `fetches`, a network failure is a fault.
pub(crate) fn failed_step(
    name: &str,
    stage: &Stage<'_, impl AsRef<View>>,
    ran: Ran,
    cwd: &RelPath,
    fetches: bool,
) -> Result<Option<Verdict>> {
    let offline = fetches
        && ran.outcome.end.code() != 0
        && suggests_network_failure(ran.log.sample().context("read the log")?, &ran.outcome.isolation);
    let mut run = CheckRun::read(&Check::new(name, "", cwd), stage, ran, None)?;
    if offline && run.result == CheckResult::Red {
        (run.result, run.cause) = (CheckResult::Failed, Some("it could not reach the network".into()));
    }
    Ok((!run.is_green()).then(|| Verdict { steps: vec![run], ..Verdict::default() }))
}
