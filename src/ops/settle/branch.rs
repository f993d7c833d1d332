//! `--branch`: judges `HEAD` with the change, without the user's uncommitted work, and makes a branch of a green.

use super::judged::{green_today, settle};
use super::watch::{Watch, restless};
use crate::commit::{Arrival, BranchView, Committer, HostGit, Lock};
use crate::ops::attempt::Attempt;
use crate::oracle::{self, GreenRecord, Verdict};
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{ErrorKind, Result};
use crate::support::text;
use crate::tree::Globs;

pub(super) fn conclude(
    runner: &Runner,
    base: Base,
    arrival: &Arrival,
    policy: &Policy,
    name: &str,
    kept: Option<&GreenRecord>,
) -> Result<Attempt> {
    let (git, hidden, change) = (HostGit::open(&runner.project)?, runner.hidden(), &arrival.change);
    let (first, mut kept) = (Watch::new(runner, base, policy), kept.cloned());
    let report = |verdict| Attempt { verdict, ..Attempt::of(change.clone()) };
    for _ in 0..=policy.drift_retries {
        first.require_fit(change)?;
        let view = Committer::new(&git, Some(name))?.view(change, &hidden)?;
        let on_head = &on_head(runner, policy, arrival, &view)?;
        if !view.to_head.is_empty()
            && let Some(objection) = oracle::screen(runner, change, policy)?
        {
            return Ok(report(Verdict::objecting(objection)));
        }
        let make = |record: &GreenRecord, verdict: &Verdict| {
            let lock = Lock::take(&runner.project, &runner.control)?;
            let mut watch = Watch::new(runner, runner.base()?, on_head);
            let Some(green) = green_today(&mut watch, &view.change, record, None)? else { return Ok(None) };
            let held = watch.isolation.filter(|_| verdict.checks.is_empty());
            let made =
                |landed| Attempt { committed: true, landed: Some(landed), held, ..report(verdict.clone()) };
            lock.make_branch(&green, arrival, name, &hidden).map(|receipt| receipt.map(Into::into).map(made))
        };
        if let Some(attempt) = kept.take().map_or(Ok(None), |record| make(&record, &Verdict::default()))? {
            return Ok(attempt);
        }
        let settled = match settle(runner, runner.base()?, &view.change, on_head, true) {
            // The user may have gone on with their uncommitted work, which the view then has to take out anew.
            Err(error) if error.kind == ErrorKind::Conflict && error.code != "drift" => continue,
            other => other?,
        };
        let Some(record) = settled.record() else { return Ok(report(settled.verdict)) };
        if let Some(attempt) = make(&record, &settled.verdict)? {
            return Ok(attempt);
        }
    }
    first.require_fit(change)?;
    Err(restless(format!("the branch {} was not made", text::visible(name))))
}

/// Taking the uncommitted work out is none of the change's doing, so neither protection nor the guard counts it.
fn on_head(runner: &Runner, policy: &Policy, arrival: &Arrival, view: &BranchView) -> Result<Policy> {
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
