//! What a round found, as the journal's record of it and as words for the fixer.

use std::collections::BTreeSet;
use std::time::Instant;

use super::journal::{Rejection, Round};
use crate::ops::steady::Judged;
use crate::oracle::{CheckResult, CheckRun, Colour, Verdict};
use crate::project::config::Role;
use crate::support::error::{Error, ErrorCode};
use crate::support::{text, units};
use crate::tree::{Change, RelPath};

/// The journal's word for the oracle's objection.
pub(super) fn rejection(objection: &Error) -> Rejection {
    match objection.code {
        ErrorCode::SecretInChange => Rejection::Secret,
        ErrorCode::Protected => Rejection::Protected,
        ErrorCode::Flaky => Rejection::Flaky,
        _ => Rejection::Objection,
    }
}

/// What a round found.
#[derive(Default)]
pub(super) struct RoundResult {
    pub round: Round,
    pub trial: Option<Judged>,
    /// The paths that the fixer wrote or tried to.
    pub edited: BTreeSet<RelPath>,
    /// What it proposed, unless that holds a secret.
    pub change: Option<Change>,
    /// A proposal that never applied.
    pub unapplied: String,
    pub handoff: Option<String>,
}

impl RoundResult {
    pub fn with(self, trial: Judged, start: Instant) -> Self {
        let (verdict, failure) = (&trial.verdict, trial.verdict.first_failure());
        let passed = verdict.green().is_some() || verdict.colour() == Colour::Unjudged;
        let last = failure.or_else(|| verdict.checks.iter().rfind(|run| !run.role.overrules()));
        let is_held = verdict.holds().next().is_some();
        let passed = passed && !is_held;
        let phase = last.map_or("tests", |run| match (run.role, &*run.name) {
            _ if is_held => "test-tamper",
            (Role::Lint, _) => "lint",
            (Role::Holdout, _) => "holdout",
            (_, phase @ ("regression" | "reproduction")) => phase,
            _ => "tests",
        });
        let rejected = verdict.objection.as_ref().map(rejection).or(match failure.map(|run| run.role) {
            Some(Role::Holdout) => Some(Rejection::Holdout),
            Some(Role::Judge) => Some(Rejection::Judge),
            _ => is_held.then_some(Rejection::TestTamper),
        });
        let round = Round {
            passed,
            checked: !verdict.checks.is_empty(),
            exit_code: failure.map_or(i32::from(!passed), |run| run.exit_code),
            duration_s: units::seconds(start.elapsed()),
            phase: phase.into(),
            flaky: verdict.flaky,
            runs: verdict.repeats.clone(),
            rejected,
            why: if passed { String::new() } else { explain(verdict, verdict.flaky) },
            ..Round::default()
        };
        Self { round, trial: Some(trial), ..self }
    }

    pub fn failure(&self) -> Option<&CheckRun> {
        self.trial.as_ref()?.verdict.first_failure()
    }

    /// Whether the checks said nothing of the code. On a baseline that is a fault.
    pub fn judged_nothing(&self) -> bool {
        self.is_fault()
            || self
                .failure()
                .is_some_and(|run| matches!(run.result, CheckResult::TimedOut | CheckResult::Crashed))
    }

    pub fn is_fault(&self) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.verdict.colour() == Colour::Fault)
    }

    pub fn headline(&self) -> String {
        let tests = self.failure().map(|run| &run.evidence.test_name).filter(|names| !names.is_empty());
        let tests = tests.map(|names| format!(": {}", text::some(names.iter().take(3)))).unwrap_or_default();
        let first =
            if self.round.passed { "passed" } else { self.round.why.lines().next().unwrap_or_default() };
        text::head(&format!("{first}{tests}"), 160).to_owned()
    }
}

/// The gap that is fed back.
fn explain(verdict: &Verdict, flaky: bool) -> String {
    let check = verdict.first_failure().map(|run| {
        let cause = if flaky {
            "it passed before on the same code, so it is flaky"
        } else {
            run.cause.as_deref().unwrap_or_default()
        };
        let hints: String = run.hints.iter().map(|hint| format!("\nhint: {hint}")).collect();
        format!("VERIFY-{}: fail [{cause}]\n{}{hints}", run.name, run.gap.trim_end())
    });
    let exits = verdict.exits.iter().filter(|exit| !exit.pass).map(|exit| {
        format!("exit {} fails: {}", text::word(&exit.kind), exit.detail.lines().next().unwrap_or_default())
    });
    let holds = verdict
        .holds()
        .map(|finding| format!("held, since only a person can say yes to this: {}", finding.message));
    let lines: Vec<_> = verdict
        .objection
        .iter()
        .map(|error| error.message.clone())
        .chain(holds)
        .chain(check)
        .chain(exits)
        .collect();
    if lines.is_empty() { "the project changed during the checks".into() } else { lines.join("\n") }
}
