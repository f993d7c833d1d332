//! The guard's part in a verdict: which of its findings stand once the checks have run, and what they mean.

use super::finding::{Finding, FindingKind, GuardReport};
use super::guard::{Review, missing_tests, run_old_tests};
use super::per_test::PerTest;
use super::verdict::{Colour, Verdict};
use crate::project::config::GuardMode;
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::Result;
use crate::support::text;

/// Adds the guard's report to a verdict.
pub(super) fn conclude(
    runner: &Runner,
    base: &Base,
    policy: &Policy,
    review: &Review<'_>,
    per_test: &PerTest<'_>,
    verdict: &mut Verdict,
) -> Result<()> {
    let (findings, notes) = (review.findings.clone(), review.notes.clone());
    let mut report = GuardReport { mode: policy.guard, findings, notes, ran_old_tests: false };
    if policy.guard == GuardMode::Report {
        if !review.touched.is_empty() {
            let touched = text::some(&review.touched);
            runner
                .control
                .warn(format!("the change touches tests or files that define the checks: {touched}"));
        }
    } else {
        if verdict.colour() == Colour::Green {
            compare_runs(review, per_test, verdict, &mut report);
        }
        if verdict.colour() == Colour::Green && report.findings.is_empty() {
            let findings = run_old_tests(runner, base, policy, review, per_test, &verdict.checks)?;
            report.ran_old_tests = findings.is_some();
            report.findings.extend(findings.into_iter().flatten());
        }

        // That check is red already, and the change may be honest work on its way.
        report.findings.extend(verdict.checks.iter().filter(|run| run.hides_failures()).take(1).map(|run| {
            let message = format!("`{}` is red: {}", run.name, run.cause.as_deref().unwrap_or_default());
            Finding { flag: "--guard report".into(), ..Finding::new(FindingKind::FailureHidden, [], message) }
        }));
    }
    report.findings.iter_mut().for_each(|finding| finding.message = runner.masker.text(&finding.message));
    verdict.guard = Some(report);
    Ok(())
}

fn compare_runs(review: &Review<'_>, per_test: &PerTest<'_>, verdict: &Verdict, report: &mut GuardReport) {
    let mut is_counted = false;
    for check in per_test.checks() {
        let Some(now) =
            verdict.checks.iter().find(|run| run.name == check.name).and_then(|run| run.results.as_deref())
        else {
            continue;
        };
        let Some(before) = per_test.on_base(check) else {
            report.notes.push(format!(
                "`{}` could not be run on the base, so its tests were not compared",
                check.name
            ));
            continue;
        };
        let is_known = |finding: &Finding| {
            let same_test = |known: &Finding| {
                known.test.as_ref().zip(finding.test.as_ref()).is_some_and(|(own, full)| full.ends_with(own))
            };
            review
                .findings
                .iter()
                .any(|known| known.kind == finding.kind && known.file == finding.file && same_test(known))
        };
        report.findings.extend(
            missing_tests(review, &check.name, before, now).into_iter().filter(|finding| !is_known(finding)),
        );
        is_counted |= before.ran() > 0;
        let seen = match now.ran() {
            0 if now.is_known() => "ran no test",
            0 => "neither names nor counts its tests, so only its exit code was used",
            _ if !now.names_all() => "does not name all its tests, so their count was used",
            _ => continue,
        };
        report.notes.push(format!("`{}` {seen}", check.name));
    }
    report.findings.extend(review.doubts.iter().filter(|_| !is_counted).cloned());
}
