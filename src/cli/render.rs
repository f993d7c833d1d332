//! A report as text for people.

use std::collections::BTreeMap;

use super::console::{Brush, Console, Tone};
use crate::fence::{Isolation, Tier};
use crate::ops::{ChangeReport, Outcome, Report};
use crate::oracle::CheckRun;
use crate::project::config::GuardMode;
use crate::proposal::EditStatus;
use crate::support::text::{self, word};

const MOST_ROWS: usize = 20;

pub(super) fn show(console: Console, report: &Report) {
    if console.json {
        return console.print_json(report);
    }
    console.print(&findings(console.out, report));
    let notes = report.isolation.iter().flat_map(degradation);
    report.warnings.iter().cloned().chain(notes).for_each(|warning| console.warn(&warning));
    report.error.iter().for_each(|error| console.error(error));
    if report.verdict != Outcome::Refused || report.scratch.is_some() {
        console.print(&conclusion(console.out, report));
    }
}

/// Nothing degrades in silence.
pub(super) fn degradation(isolation: &Isolation) -> Vec<String> {
    let Isolation { tier, backend, reason, notes, .. } = isolation;
    let lesser = reason.iter().map(|reason| format!("tier {tier}, {} back end: {reason}", word(backend)));
    lesser.chain(notes.iter().filter(|_| *tier == Tier::None).cloned()).collect()
}

pub(super) fn files(change: &ChangeReport) -> String {
    let mut rows: String = change
        .files
        .iter()
        .take(MOST_ROWS)
        .map(|file| format!("{:>9} {}\n", word(&file.kind), one_line(&file.path)))
        .collect();
    if change.files.len() > MOST_ROWS {
        rows += &format!("{:>9} {} more\n", "and", change.files.len() - MOST_ROWS);
    }
    rows
}

fn one_line(name: &str) -> String {
    text::visible(name).replace('\n', "\\n")
}

/// The change, and what each edit, check and exit found.
pub(super) fn findings(brush: Brush, report: &Report) -> String {
    let mut out = report.change.as_ref().map(files).unwrap_or_default();
    let edits = report.edits.iter().flat_map(|edits| edits.results.iter().enumerate());
    for (index, edit) in edits.filter(|(_, edit)| edit.status != EditStatus::Applied) {
        out += &format!(
            "edit {}, {}: {}: {}\n",
            index + 1,
            one_line(&edit.path),
            brush.paint(Tone::Bad, &word(&edit.status)),
            edit.detail
        );
    }
    for run in &report.steps {
        out += &format!("{}: {}\n{}", run.name, brush.paint(Tone::Bad, "fail"), failure(brush, run));
    }
    for run in &report.checks {
        let (tone, result, more) = if run.is_green() {
            (Tone::Good, "pass", tests_of_green(run))
        } else {
            (Tone::Bad, "fail", failure(brush, run))
        };
        out += &format!("VERIFY-{}: {}\n{more}", one_line(&run.name), brush.paint(tone, result));
    }
    for exit in &report.exits {
        let (tone, result) = if exit.pass {
            (Tone::Good, "holds")
        } else {
            (Tone::Bad, if exit.fault { "fault" } else { "fails" })
        };
        out += &format!(
            "exit {} {}: {}\n",
            word(&exit.kind),
            brush.paint(tone, result),
            exit.detail.lines().next().unwrap_or_default()
        );
    }
    for finding in report.guard.iter().flat_map(|guard| guard.findings.iter().take(MOST_ROWS)) {
        let is_enforced = report.guard.as_ref().is_some_and(|guard| guard.mode == GuardMode::Enforce);
        let accept = if is_enforced { format!(" [{}]", finding.flag) } else { String::new() };
        let guard = brush.paint(if is_enforced { Tone::Bad } else { Tone::Caution }, "guard");
        out += &format!("{guard}: {}{}\n", finding.message, brush.paint(Tone::Faint, &accept));
    }
    for note in report.guard.iter().flat_map(|guard| &guard.notes) {
        out += &format!("{}\n", brush.paint(Tone::Faint, &format!("guard: {}", one_line(note))));
    }
    out
}

fn tests_of_green(run: &CheckRun) -> String {
    let Some(tests) = &run.tests else { return String::new() };
    let lists =
        [("fixed", &tests.fixed), ("known failures, which fail on the base too", &tests.still_failing)];
    let lists = lists.iter().filter(|(_, names)| !names.is_empty());
    lists.map(|(what, names)| format!("{what}: {}\n", text::some(*names))).collect()
}

fn failure(brush: Brush, run: &CheckRun) -> String {
    let gap = run.gap.trim_end();
    let cause = run
        .cause
        .as_deref()
        .filter(|cause| !gap.starts_with(cause))
        .map(|cause| format!(": {cause}"))
        .unwrap_or_default();
    let summary = format!("[{}{cause}; full log: {}]", word(&run.result), run.full_log);
    let hints: String = run.hints.iter().map(|hint| format!("hint: {hint}\n")).collect();
    format!("{gap}{}{}\n{hints}", if gap.is_empty() { "" } else { "\n" }, brush.paint(Tone::Faint, &summary))
}

/// The git commit and the branch that a landing made, as the end of a sentence.
fn in_git(report: &Report) -> String {
    let Some(landing) = &report.landing else { return String::new() };
    let commit = landing.commit.iter().map(|id| format!(" as git commit {}", text::head(id, 12)));
    commit.chain(landing.branch.iter().map(|name| format!(" on the new branch {name}"))).collect()
}

pub(super) fn conclusion(brush: Brush, report: &Report) -> String {
    let count = text::count(report.change.as_ref().map_or(0, |change| change.files.len()), "file");
    let (tone, said) = match report.verdict {
        Outcome::Green if report.committed => {
            (Tone::Good, format!("committed {count}{}; `sandbox undo` takes it back", in_git(report)))
        }
        Outcome::Green if report.change.is_none() => (Tone::Good, "the tree passes as it stands".into()),
        Outcome::Green => (Tone::Good, "nothing was committed".into()),
        Outcome::Unchanged => {
            (if report.passed { Tone::Good } else { Tone::Bad }, "there is nothing to commit".into())
        }
        Outcome::Unverified => (Tone::Caution, format!("{count} changed, and no check ran")),
        _ => (Tone::Bad, "nothing was committed".into()),
    };
    let next = report.scratch.as_ref().map(|name| {
        let (verb, does) = match report.verdict {
            Outcome::Green => ("commit", "lands it"),
            Outcome::Conflict => ("rebase", "merges it"),
            _ => ("commit", "checks it and lands a green"),
        };
        format!("kept as {name}: `sandbox diff {name}` shows it, and `sandbox {verb} {name}` {does}\n")
    });
    let by_check: BTreeMap<_, _> = report.checks.iter().map(|run| (&run.name, run.known_failures)).collect();
    let known: u64 = by_check.values().sum();
    let known = (report.passed && known > 0)
        .then(|| format!(", with {}", text::count(known as usize, "known failure")));
    let known = known.unwrap_or_default();
    format!("{}{known}: {said}\n{}", brush.paint(tone, &word(&report.verdict)), next.unwrap_or_default())
}
