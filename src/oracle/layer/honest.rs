//! Does work in a layer whose build outputs cannot pass for current unless they are.

use std::ffi::OsStr;
use std::ops::ControlFlow::{self, Break, Continue};

use crate::oracle::setup::set_up;
use crate::oracle::verdict::Verdict;
use crate::scratch::outputs::{Disturbance, LayerPlan, SetupResult, TARGET_VARIABLE, WarmStart};
use crate::scratch::{Runner, Stage};
use crate::support::error::Result;
use crate::support::text;

enum StageEnd<T> {
    Done(T),
    /// The tier that was planned for has failed.
    Unsuited,
    Disturbed(Disturbance),
}

/// `work` says whether all that it ran was green, and only then are its outputs kept. Where the host has disturbed
/// it, it is done once more in a copy, which the host cannot reach.
pub(super) fn on_honest_stage<T>(
    runner: &Runner,
    plan: LayerPlan<'_>,
    mut work: impl FnMut(&Stage<'_>, Option<&SetupResult>) -> Result<(bool, T)>,
) -> Result<ControlFlow<Verdict, T>> {
    let mut pinned = None;
    loop {
        let runner = pinned.as_ref().unwrap_or(runner);
        let setup = match set_up(runner, plan.base, plan.landing)? {
            Continue(setup) => setup,
            Break(verdict) => return Ok(Break(verdict)),
        };
        let start = WarmStart::plan(runner, plan, setup.as_ref())?;
        let ending = runner.on_stage(&start.spec, |stage| {
            if !start.suits(stage) {
                return Ok(StageEnd::Unsuited);
            }
            let dates = start.dates_of_change(stage)?;
            let (is_green, value) = work(stage, setup.as_ref())?;
            let aftermath = start.aftermath(stage)?;
            if let Some(disturbance) = aftermath.disturbance {
                return Ok(StageEnd::Disturbed(disturbance));
            }
            if is_green {
                start.keep(stage, &aftermath, &dates);
            } else if !start.orphans.is_empty() {
                let orphans = text::some(&start.orphans);
                runner
                    .control
                    .warn(format!("the checks did not see outputs whose source is gone: {orphans}"));
            }
            Ok(StageEnd::Done(value))
        })?;
        drop(start);
        match ending {
            StageEnd::Done(value) => return Ok(Continue(value)),
            StageEnd::Unsuited => {}
            StageEnd::Disturbed(Disturbance::Elsewhere) => {
                let reason = format!("${TARGET_VARIABLE} was written during the checks, or is dated ahead");
                runner.control.warn(format!("{reason}, so they ran again without it"));
                let mut apart = runner.clone();
                apart.grants.env.remove(OsStr::new(TARGET_VARIABLE));
                pinned = Some(apart);
            }
            StageEnd::Disturbed(Disturbance::InProject(path)) => {
                let reason =
                    format!("the ignored path `{path}` was written during the checks, or is dated ahead");
                runner.control.warn(format!("{reason}, so they ran again in a copy"));
                pinned = Some(runner.in_copies());
            }
        }
    }
}
