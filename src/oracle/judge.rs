//! All judging is this one function of a change and a policy. Every verb and every loop calls it.

use std::ops::ControlFlow::{Break, Continue};

use super::check::CheckRun;
use super::count::tests_counted;
use super::exits::{Subject, evaluate};
use super::guard::Guard;
use super::layer::{CheckLayer, with_layer};
use super::log::Log;
use super::secrets::leaks;
use super::verdict::{Colour, Verdict};
use super::{flaky, holdout, veto};
use crate::project::config::GuardMode;
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Context, Error, Result};
use crate::support::text;
use crate::tree::{Change, Globs};

/// The codes of the objections that make a change red without a check.
pub(crate) const SECRET_IN_CHANGE: &str = "secret_in_change";
pub(crate) const PROTECTED: &str = "protected";
pub(crate) const TEST_TAMPER: &str = "test_tamper";

/// Judges the whole change against its base: the rules that need no command, then the checks and exits in a fresh
/// layer, then the holdout and the veto, each in a layer of its own.
pub(crate) fn judge(runner: &Runner, base: &Base, change: &Change, policy: &Policy) -> Result<Verdict> {
    if let Some(objection) = screen(runner, change, policy)? {
        return Ok(Verdict::objecting(objection));
    }
    let blind = holdout::blinded(runner, policy);
    let mut verdict = Verdict::default();
    if !policy.checks.is_empty() {
        verdict = match with_layer(&blind, base, change, policy, |layer| run_checks(layer, change, policy))? {
            Continue(verdict) => verdict,
            Break(failed_setup) => return Ok(failed_setup),
        };
    }
    let subject = Subject { base: base.root(), change, since: &policy.since, checks: &verdict.checks };
    verdict.exits = policy.exits.iter().map(|exit| evaluate(exit, &subject)).collect();
    flaky::recall(&runner.project.store, base, change, policy, &mut verdict);
    if policy.overrules && verdict.colour() == Colour::Green {
        verdict.add(holdout::judge(runner, base, change, policy)?);
    }
    if policy.overrules && verdict.colour() == Colour::Green {
        verdict.add(veto::judge(&blind, base, change, policy)?);
    }
    Ok(verdict)
}

/// The first step of `judge`: the rules that make a change red without running anything. A loop asks it early, so
/// that it neither stores nor prepares such a candidate.
pub(crate) fn screen(runner: &Runner, change: &Change, policy: &Policy) -> Result<Option<Error>> {
    let leaks = leaks(runner, change)?;
    if !leaks.is_empty() {
        let message = format!("the change puts a granted secret in {}", text::some(leaks));
        let hint = "take it out, and read the value from the environment instead";
        return Ok(Some(Error::refused(SECRET_IN_CHANGE, message, hint)));
    }
    let protected: Vec<_> = change.paths().filter(|path| policy.protect.matches(path)).collect();
    if !protected.is_empty() {
        let message = format!("the change touches protected paths: {}", text::some(protected));
        let hint = "leave them as they are, or take them out of `protect`; --reset-policy forgets an earlier --protect";
        return Ok(Some(Error::refused(PROTECTED, message, hint)));
    }
    guard(runner, change, policy)
}

fn guard(runner: &Runner, change: &Change, policy: &Policy) -> Result<Option<Error>> {
    if policy.guard == GuardMode::Off {
        return Ok(None);
    }
    let checks = policy.checks.iter().chain(&policy.lint).chain(&policy.judge);
    let mut found = Guard::new(checks, &runner.project.root).findings(change).context("read the change")?;
    let prepared = Globs::new(runner.project.config.prepare.iter().flat_map(|step| &step.writes))?;
    let base = runner.glance();
    for (path, delta) in change.files() {
        let counts = if policy.guard == GuardMode::Report {
            delta.old.is_none() && Guard::is_test(path)
        } else {
            // A proposal can name an ignored file, which would plant a build output for the checks to trust.
            !prepared.names(path) && !base.rules.is_source(path).context("read the project")?
        };
        found.extend(counts.then(|| path.clone()));
    }
    found.retain(|path| !policy.allow_edit.matches(path));
    found.sort();
    found.dedup();
    if found.is_empty() {
        return Ok(None);
    }
    let found = text::some(found);
    if policy.guard == GuardMode::Report {
        runner.control.warn(format!("the change touches tests or files that define the checks: {found}"));
        return Ok(None);
    }
    let message = format!("the change edits tests, ignored files or files that define the checks: {found}");
    Ok(Some(Error::refused(
        TEST_TAMPER,
        message,
        "leave them as they are, or accept it with --allow-edit GLOB",
    )))
}

/// The lint check, then the checks in order, and as often as a green has to repeat.
fn run_checks(layer: &CheckLayer<'_>, change: &Change, policy: &Policy) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    if let Some(lint) = policy.lint.as_ref().filter(|_| !change.is_empty()) {
        verdict.checks.push(layer.run(lint, |_| ())?);
    }
    while verdict.repeats.len() < policy.repeats as usize && verdict.first_failure().is_none() {
        for check in &policy.checks {
            let run = counted(layer.run(check, |_| ())?, policy, &mut verdict)?;
            verdict.checks.push(run);
            // Exits are all evaluated, so the checks that they name all run.
            if policy.stop_at_red && policy.exits.is_empty() && verdict.first_failure().is_some() {
                break;
            }
        }
        let failure = verdict.first_failure();
        verdict.repeats.push((failure.map_or(0, |run| run.exit_code), failure.is_none()));
    }
    Ok(verdict)
}

/// Tests inside source files are held by count.
fn counted(mut run: CheckRun, policy: &Policy, verdict: &mut Verdict) -> Result<CheckRun> {
    if policy.guard != GuardMode::Enforce || !policy.allow_edit.is_empty() {
        return Ok(run);
    }
    let count =
        Log::open(&run.log).and_then(|log| log.sample().map(tests_counted)).context("read the log")?;
    verdict.counts.extend(count.map(|count| (run.name.clone(), count)));
    let count = count.unwrap_or(0);
    if let Some(least) = policy.least_tests.get(&run.name).filter(|&&least| run.is_green() && count < least) {
        run.judged_too_little(format!(
            "it judged too little: {count} tests ran, and {least} did on the baseline"
        ));
    }
    Ok(run)
}
