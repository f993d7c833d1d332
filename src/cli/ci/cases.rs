//! A report as the list of cases that each format renders. Pure.

use quick_junit::NonSuccessKind;

use crate::ops::{Outcome, Report};
use crate::proposal::EditStatus;
use crate::support::text::word;

/// One thing that was judged.
pub(super) struct Case {
    pub name: String,
    pub seconds: f64,
    /// A fault or a failure, with its cause and its detail.
    pub problem: Option<(NonSuccessKind, String, String)>,
    pub loci: Vec<String>,
    /// Its problem is only shown, and fails nothing.
    pub is_advice: bool,
}

pub(super) fn cases(report: &Report) -> Vec<Case> {
    let kind = |fault| if fault { NonSuccessKind::Error } else { NonSuccessKind::Failure };
    let case =
        |name: String, problem| Case { name, seconds: 0.0, problem, loci: Vec::new(), is_advice: false };
    let edits = report
        .edits
        .iter()
        .flat_map(|edits| &edits.results)
        .filter(|edit| edit.status != EditStatus::Applied);
    let mut cases: Vec<_> = edits
        .map(|edit| {
            case(format!("edit {}", edit.path), Some((kind(false), word(&edit.status), edit.detail.clone())))
        })
        .collect();
    cases.extend(report.steps.iter().chain(&report.checks).map(|run| Case {
        name: run.name.clone(),
        seconds: run.duration_s,
        problem: run.cause.clone().map(|cause| (kind(run.result.is_fault()), cause, run.gap.clone())),
        loci: run.evidence.loci.clone(),
        is_advice: false,
    }));
    // A reader of the report looks at its first failure first.
    let broke = |case: &Case| report.checks.iter().any(|run| run.name == case.name && run.broke_tests());
    cases.sort_by_key(|case| !broke(case));
    cases.extend(report.exits.iter().map(|exit| {
        case(
            format!("exit {}", word(&exit.kind)),
            (!exit.pass).then(|| (kind(exit.fault), "it does not hold".into(), exit.detail.clone())),
        )
    }));
    cases.extend(report.holds().map(|finding| {
        let subject = finding.test.iter().chain(&finding.file).next().cloned().unwrap_or(word(&finding.kind));
        let accept = format!("if this is intended, accept it with {}", finding.flag);
        Case {
            is_advice: report.passed,
            loci: finding.file.iter().map(|file| format!("{file}:{}", finding.line.unwrap_or(1))).collect(),
            ..case(format!("held {subject}"), Some((kind(false), finding.message.clone(), accept)))
        }
    }));
    if let Some(error) = report.error.as_ref().filter(|_| cases.iter().all(|case| case.problem.is_none())) {
        cases.push(case(
            error.code.to_string(),
            Some((kind(report.verdict != Outcome::Red), error.message.clone(), error.hint.clone())),
        ));
    }
    cases
}
