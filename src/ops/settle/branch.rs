//! `--branch`: judges `HEAD` with the change, without the user's uncommitted work, and makes a branch of a green.

use super::judged::green_today;
use super::watch::{Drift, Watch};
use crate::commit::{Arrival, BranchView, Committer, HostGit, Lock};
use crate::ops::attempt::Attempt;
use crate::oracle::{self, Binding, GreenRecord, Verdict};
use crate::project::policy::Policy;
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::support::text;
use crate::tree::Globs;

/// What the project does once its tree has been copied or judged is of no concern, since none of it goes into the
/// branch. An `exact` change has to fit the project as it is, so that no merge alters it.
pub(super) fn conclude(
    mut watch: Watch<'_>,
    arrival: &Arrival,
    (name, exact): (&str, bool),
    kept: Option<&GreenRecord>,
) -> Result<Attempt> {
    let (runner, policy, change) = (watch.runner, watch.policy, &arrival.change);
    let git = HostGit::open(&runner.project)?;
    let report = |verdict| Attempt { verdict, ..Attempt::of(change.clone()) };
    // Nothing of a change that is red from the start enters the repository.
    if let Some(objection) = oracle::screen(runner, change, policy)? {
        return Ok(report(Verdict::objecting(objection)));
    }
    loop {
        watch.renew()?;
        if exact { watch.require_fit(change) } else { watch.require_config() }?;
        let hidden = Vec::from_iter(runner.hidden().into_iter().chain(watch.base.own_output()));
        let view = Committer::new(&git, Some(name))?.view(change, &hidden);
        // An overlap with what has been committed since is a conflict, for which there is a way out.
        let view = view.or_else(|error| watch.require_fit(change).and(Err(error)))?;
        let recalled = kept.filter(|_| view.to_head.is_empty());
        let recalled =
            recalled.map(|record| green_today(&mut watch, &view.change, record, None)).transpose()?;
        let (green, attempt) = match recalled.flatten() {
            Some(green) => {
                (Some(green), Attempt { held: watch.isolation.clone(), ..report(Verdict::default()) })
            }
            None => {
                let (on_head, pinned) = (on_head(runner, policy, arrival, &view)?, watch.steady(runner));
                let verdict =
                    oracle::judge(pinned.as_ref().unwrap_or(runner), &watch.base, &view.change, &on_head)?;
                // The view is true only to the tree as it was walked.
                let torn = Some(watch.base.torn()).filter(|torn| !torn.is_empty()).map(Drift::Seen);
                if let drift @ (Drift::Seen(_) | Drift::Stirred(_)) =
                    torn.map_or_else(|| watch.drift(&verdict), Ok)?
                {
                    watch.allow_again(&drift, true)?;
                    continue;
                }
                let bind = |how| Binding::new(runner, &watch.base, &view.change, &on_head, how);
                let binding = verdict.isolation().and_then(bind);
                (binding.and_then(|binding| verdict.green(&view.change, binding)), report(verdict))
            }
        };
        let Some(green) = green else { return Ok(attempt) };
        let made = Lock::take(&runner.project, &runner.control)
            .and_then(|lock| lock.make_branch(&green, arrival, view));
        return Ok(match made {
            Ok(receipt) => Attempt { committed: true, landed: receipt.map(Into::into), ..attempt },
            Err(error) => attempt.failed(error),
        });
    }
}

/// Taking the uncommitted work out is none of the change's doing, so neither protection nor the guard counts it.
fn on_head(runner: &Runner, policy: &Policy, arrival: &Arrival, view: &BranchView<'_>) -> Result<Policy> {
    if view.to_head.is_empty() {
        return Ok(policy.clone());
    }
    let paths = text::some(view.to_head.paths());
    runner.control.warn(format!("the branch and its checks go without your uncommitted work in {paths}"));
    let others = view.to_head.paths().filter(|path| !arrival.change.has(path));
    let others =
        others.map(|path| globset::escape(&String::from_utf8_lossy(path.bytes()).replace('\\', "\\\\")));
    Ok(Policy {
        protect: Globs::default(),
        allow_edit: Globs::new(policy.allow_edit.patterns().iter().cloned().chain(others))?,
        since: view.to_head.clone(),
        ..policy.clone()
    })
}
