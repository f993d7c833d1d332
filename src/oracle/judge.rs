//! All judging is this one function of a change and a policy. Every verb and every loop calls it.

use std::ops::ControlFlow::{Break, Continue};

use super::blockers::{leaks, require_resolved};
use super::comparison::{Comparison, Reading};
use super::exits::{Subject, evaluate};
use super::layer::{CheckLayer, with_layer};
use super::needs::with_needed_files;
use super::remembered::{Setting, VerdictMemory};
use super::trials::with_trials;
use super::verdict::{Colour, Green, Verdict};
use super::{drafts, holdout, runs_on_host, veto};
use crate::project::config::GuardMode;
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::{parallel, text};
use crate::tree::Change;

/// Judges the whole change against its base: the rules that need no command, the checks and exits in a fresh layer,
/// the guard, and then the holdout and the veto, each in a layer of its own.
pub(crate) fn judge(runner: &Runner, base: &Base, change: &Change, policy: &Policy) -> Result<Verdict> {
    if let Some(objection) = forbidden(runner, change, policy)? {
        return Ok(Verdict::objecting(objection));
    }
    let memory = VerdictMemory { runner, base, change, policy };
    let run_as_needed = || {
        let setting = Setting { runner: &holdout::blinded(runner, policy), base, policy };
        with_needed_files(setting, change, |policy| run(&VerdictMemory { policy, ..memory }))
    };
    let recall_or_run = || {
        (policy.recalls && policy.use_cache)
            .then(|| memory.passed())
            .transpose()?
            .flatten()
            .map_or_else(run_as_needed, Ok)
    };
    let drafts = policy.drafts.as_ref().filter(|_| base.commit.is_none() && !change.is_empty());
    let (verdict, taken_back) = parallel::beside(
        recall_or_run,
        drafts.map(|drafts| || drafts::taken_back(&runner.project, base, change, drafts)),
    );
    let mut verdict = verdict?;
    let mut findings =
        verdict.guard.as_mut().map(|guard| std::mem::take(&mut guard.findings)).unwrap_or_default();
    findings.retain(|finding| finding.kind.is_about_tests());
    findings.extend(taken_back.transpose()?.flatten());
    if policy.can_land {
        findings.extend(runs_on_host::written(&runner.project, change));
    }
    verdict.add_findings(findings, change, policy);
    verdict.green =
        (verdict.colour() == Colour::Green).then(|| Green { base: base.clone(), change: change.clone() });
    Ok(verdict)
}

fn run(memory: &VerdictMemory<'_>) -> Result<Verdict> {
    let &VerdictMemory { runner, base, change, policy } = memory;
    if !policy.replaced.is_empty() {
        let names = text::some(&policy.replaced);
        runner.control.warn(format!("other checks replace the configured ones, which do not run: {names}"));
    }
    let blind = holdout::blinded(runner, policy);
    let reading = Reading::of(&blind, base, policy);
    let setting = Setting { runner: &blind, base, policy };
    let mut verdict = with_trials(setting, |trials| {
        let mut comparison = Comparison::begin(setting, change, &reading, trials)?;
        let (mut verdict, mut shown) = (Verdict::default(), blind.clone());
        shown.control.echoes = true;
        if !policy.checks.is_empty() {
            verdict = match with_layer(&shown, base, change, policy, |layer| {
                run_checks(layer, memory, &reading, &comparison)
            })? {
                Continue(verdict) => verdict,
                Break(failed_setup) => return Ok(failed_setup),
            };
        }
        comparison.with_base(&mut verdict.checks)?;
        let subject = Subject { base, change, since: &policy.since, checks: &verdict.checks };
        verdict.exits = policy.exits.iter().map(|exit| evaluate(exit, &subject)).collect();
        memory.look_for_flakiness(&mut verdict);
        verdict.guard = (policy.guard != GuardMode::Off).then(|| comparison.guard(&verdict)).transpose()?;
        if verdict.has_passed() && !change.is_empty() {
            comparison.prove(&mut verdict)?;
            policy.can_land.then(|| comparison.remember(&verdict.checks));
        }
        Ok(verdict)
    })?;
    if policy.overrules && verdict.colour() == Colour::Green {
        verdict.add(holdout::judge(runner, base, change, policy)?);
    }
    if policy.overrules && verdict.colour() == Colour::Green {
        verdict.add(veto::judge(&blind, base, change, policy)?);
    }
    Ok(verdict)
}

/// The part of `judge` that makes a change red without running anything. A loop asks it early, so that it neither
/// prepares nor runs such a candidate.
pub(crate) fn forbidden(runner: &Runner, change: &Change, policy: &Policy) -> Result<Option<Error>> {
    require_resolved(change, &policy.terms.blockers)?;
    let leaks = leaks(runner, change, &policy.terms.blockers)?;
    if !leaks.is_empty() {
        let message = format!("the change puts a granted secret in {}", text::some(leaks));
        let hint = "take it out, and read the value from the environment instead";
        return Ok(Some(Error::new(ErrorCode::SecretInChange, message, hint)));
    }
    let protected: Vec<_> = change.paths().filter(|path| policy.protect.matches(path)).collect();
    if !protected.is_empty() {
        let message = format!("the change touches protected paths: {}", text::some(protected));
        let hint = "leave them as they are, or take them out of `protect`; --reset-policy forgets an earlier --protect";
        return Ok(Some(Error::new(ErrorCode::Protected, message, hint)));
    }
    Ok(None)
}

/// The lint check, then the checks in order, and as often as a green has to repeat.
fn run_checks(
    layer: &CheckLayer<'_>,
    &VerdictMemory { change, policy, .. }: &VerdictMemory<'_>,
    reading: &Reading,
    comparison: &Comparison<'_, '_, '_>,
) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    if let Some(lint) = policy.lint.as_ref().filter(|_| !change.is_empty()) {
        verdict.checks.push(layer.run(lint, |_| ())?);
    }
    while verdict.repeats.len() < policy.repeats as usize && verdict.first_failure().is_none() {
        for check in &reading.checks {
            let mut run = layer.run(check, |_| ())?;
            comparison.settle(layer, check, &mut run)?;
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
