//! Runs the base's tests and settings on the change's source and dependencies. A green that needs the edits to the
//! tests is red there.

use std::io;
use std::ops::ControlFlow::{Break, Continue};

use super::gone::missing_tests;
use super::review::Review;
use super::split::PutBack;
use crate::oracle::check::{CheckResult, CheckRun};
use crate::oracle::finding::{Finding, FindingKind};
use crate::oracle::layer::with_layer;
use crate::oracle::per_test::PerTest;
use crate::oracle::tests::{TestOutcome, TestResults};
use crate::project::config::{Check, CheckClass};
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::text;
use crate::tree::{Change, ChangeBuilder, Content, Delta, Mode};

/// `None` if the change touches no test material, so that there is nothing to run. `greens` are the change's own runs.
pub(crate) fn run_old_tests(
    runner: &Runner,
    base: &Base,
    policy: &Policy,
    review: &Review<'_>,
    per_test: &PerTest<'_>,
    greens: &[CheckRun],
) -> Result<Option<Vec<Finding>>> {
    if review.put_back.is_empty() {
        return Ok(None);
    }
    let change = with_old_tests(runner, review).context("put the base's tests back")?;
    let steered = review.put_back.keys().any(|path| Review::steers(review.reach, path));
    // A linter may rightly object to the old tests, so it runs only if what starts it has changed.
    let bears = |check: &&Check| steered || matches!(check.class, CheckClass::Test | CheckClass::Compile);
    let checks = policy.lint.iter().filter(|_| steered).chain(per_test.checks()).filter(bears);
    // The least count may be met only with the new tests.
    let checks: Vec<_> = checks.map(|check| Check { judged: None, ..check.clone() }).collect();
    let mut findings = Vec::new();
    let failure = with_layer(runner, base, &change, policy, |layer| {
        for check in &checks {
            let mut run = layer.run(check, |_| ())?;
            per_test.settle(check, &mut run);
            if !run.is_green() && (steered || !lacks_only_new_tests(&run, per_test.on_base(check))) {
                return Ok(Some(run));
            }
            // A red base may have stopped before some of its tests, so that only this run knows of them.
            let green = greens.iter().find(|green| green.name == check.name);
            if let (Some(old), Some(now)) = (&run.results, green.and_then(|green| green.results.as_ref())) {
                findings.extend(missing_tests(review, &check.name, old, now));
            }
        }
        Ok(None)
    })?;
    let failure = match failure {
        Continue(failure) => failure,
        Break(setup) => setup.first_failure().cloned(),
    };
    if let Some(run) = failure.as_ref().filter(|run| run.result == CheckResult::Killed) {
        let message = format!("`{}` was killed while it ran the base's tests on the change", run.name);
        runner.control.cancel.check()?;
        return Err(Error::new(ErrorCode::NotJudged, message, "try again"));
    }
    findings.extend(failure.map(|run| finding(review, &run)));
    Ok(Some(findings))
}

/// A check may ask for more tests than the base has, as a floor on coverage does. No old test fails then.
fn lacks_only_new_tests(run: &CheckRun, base: Option<&TestResults>) -> bool {
    let is_clean =
        |results: &TestResults| results.is_known() && results.failed() == 0 && results.cut_short.is_none();
    run.results.as_deref().is_some_and(is_clean) && base.is_some_and(is_clean)
}

fn with_old_tests(runner: &Runner, review: &Review<'_>) -> io::Result<Change> {
    let change = review.sides.change;
    let mut builder = ChangeBuilder::new(&runner.project.store.packs());
    builder.carry(change, |path| !review.put_back.contains_key(path))?;
    for (path, put_back) in &review.put_back {
        let Some(delta) = change.files().get(path) else { continue };
        let new = match put_back {
            PutBack::Old => continue,
            PutBack::Text(text) => {
                let mode = delta.new.map_or(Mode::File(0o644), |blob| blob.mode);
                builder.content(Some(&Content { mode, bytes: text.clone().into() }))?
            }
        };
        let old = builder.blob(change, delta.old)?;
        builder.set(path.clone(), Delta { old, new });
    }
    Ok(builder.seal())
}

fn finding(review: &Review<'_>, run: &CheckRun) -> Finding {
    let failed: Vec<_> = run.results.iter().flat_map(|results| results.with(TestOutcome::Failed)).collect();
    let what = match &failed[..] {
        [] => format!("`{}` fails", run.name),
        names => format!(
            "{} {}",
            text::some(names.iter().map(|name| format!("`{name}`"))),
            if names.len() == 1 { "fails" } else { "fail" }
        ),
    };
    let files = text::some(review.put_back.keys());
    let message = format!("{what} without the edits to the tests or their settings in {files}");
    Finding {
        log: Some(run.full_log.clone()),
        ..Finding::new(FindingKind::OldTestsFail, review.put_back.keys(), message)
    }
    .of_test(failed.first().map_or("", |name| name))
}
