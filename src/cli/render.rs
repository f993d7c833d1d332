//! A report as text for people.

use std::collections::BTreeMap;

use super::console::{Brush, Console, Tone};
use crate::ErrorCode;
use crate::commit::Landed;
use crate::fence::{Isolation, Tier};
use crate::ops::{ChangeReport, Outcome, Report};
use crate::oracle::{self, CheckRun, ExitRun, Finding, GuardReport, Proof};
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

/// Rows of cells, each perhaps with a colour, in columns. A column that is empty in every row takes no room.
pub(super) fn table(brush: Brush, rows: &[Vec<(Option<Tone>, String)>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(one_line(&row.get(column)?.1).chars().count())).max()
    };
    let widths = Vec::from_iter((0..).map_while(width));
    let line = |row: &Vec<(Option<Tone>, String)>| {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0).map(|((tone, cell), &width)| {
            let cell = format!("{:width$}", one_line(cell));
            tone.map_or(cell.clone(), |tone| brush.paint(tone, &cell))
        });
        Vec::from_iter(cells).join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub(super) fn one_line(name: &str) -> String {
    text::visible(name).replace('\n', "\\n")
}

pub(super) fn failed_edits(brush: Brush, report: &Report) -> String {
    let mut out = String::new();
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
    out
}

/// The change, and what each edit, check and exit found.
pub(super) fn findings(brush: Brush, report: &Report) -> String {
    let mut out = report.change.as_ref().map(files).unwrap_or_default() + &failed_edits(brush, report);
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
    out.extend(report.exits.iter().map(|exit| exit_line(brush, exit)));
    out.extend(report.evidence.iter().map(|proof| format!("evidence: {}\n", proof_words(proof, one_line))));
    out.extend(report.guard.iter().map(|guard| guard_findings(brush, guard)));
    for note in report.guard.iter().flat_map(|guard| &guard.notes) {
        out += &format!("{}\n", brush.paint(Tone::Faint, &format!("guard: {}", one_line(note))));
    }
    out
}

/// Every hold is shown, since a yes is one to all of them.
pub(super) fn guard_findings(brush: Brush, guard: &GuardReport) -> String {
    let others =
        guard.findings.iter().filter(|finding| finding.status != oracle::Status::Held).take(MOST_ROWS);
    let row = |finding: &Finding| {
        let log = finding.log.iter().map(|log| format!("; full log: {log}")).collect::<String>();
        let (tone, label, more) = match finding.status {
            oracle::Status::Held => (Tone::Caution, "held", format!(" [{}{log}]", finding.flag)),
            oracle::Status::Accepted => (Tone::Faint, "accepted", String::new()),
            oracle::Status::Reported => (Tone::Caution, "guard", String::new()),
        };
        format!("{}: {}{}\n", brush.paint(tone, label), finding.message, brush.paint(Tone::Faint, &more))
    };
    guard.holds().chain(others).map(row).collect()
}

/// `code` sets off the names of tests.
pub(super) fn proof_words(
    Proof { proving, passing_anyway, mended }: &Proof,
    code: fn(&str) -> String,
) -> String {
    let some = |names: &Vec<String>| text::some(names.iter().map(|name| code(name)));
    let fail = |names: &Vec<String>, noun| {
        format!(
            "{} fail{} without the change: {}",
            text::count(names.len(), noun),
            if names.len() == 1 { "s" } else { "" },
            some(names)
        )
    };
    let said = match (&proving[..], &mended[..]) {
        ([], []) => "no test proves the change".into(),
        ([], _) => fail(mended, "test"),
        _ => fail(proving, "new test"),
    };
    if passing_anyway.is_empty() {
        said
    } else {
        format!("{said}; passing without it too: {}", some(passing_anyway))
    }
}

/// What each command that failed has printed, and each exit that does not hold.
pub(super) fn failures(brush: Brush, report: &Report) -> String {
    let runs = report.steps.iter().chain(&report.checks).filter(|run| !run.is_green());
    let exits = report.exits.iter().filter(|exit| !exit.pass).map(|exit| exit_line(brush, exit));
    runs.map(|run| failure(brush, run)).chain(exits).collect()
}

fn exit_line(brush: Brush, exit: &ExitRun) -> String {
    let (tone, result) = if exit.pass {
        (Tone::Good, "holds")
    } else {
        (Tone::Bad, if exit.fault { "fault" } else { "fails" })
    };
    format!(
        "exit {} {}: {}\n",
        word(&exit.kind),
        brush.paint(tone, result),
        exit.detail.lines().next().unwrap_or_default()
    )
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

/// What a landing did. Only git commits anything.
fn landed(Landed { commit, branch, .. }: &Landed, count: &str) -> String {
    let id = text::head(commit.as_deref().unwrap_or_default(), 12);
    match (commit, branch) {
        (None, _) => format!("landed {count}"),
        (_, None) => format!("landed {count}, and committed as {id}"),
        (_, Some(name)) => {
            format!("committed {count} as {id} on the branch {name}, and left your files alone")
        }
    }
}

pub(super) fn conclusion(brush: Brush, report: &Report) -> String {
    let count = text::count(report.change.as_ref().map_or(0, |change| change.files.len()), "file");
    let (tone, said) = match report.verdict {
        Outcome::Green if report.committed => {
            let what = report.landing.as_ref().map(|landing| landed(landing, &count)).unwrap_or_default();
            (Tone::Good, format!("{what}; `sandbox undo` takes it back"))
        }
        Outcome::Green if report.change.is_none() => (Tone::Good, "the tree passes as it stands".into()),
        Outcome::Green => (Tone::Good, "nothing has landed".into()),
        Outcome::Unchanged => {
            (if report.passed { Tone::Good } else { Tone::Bad }, "there is nothing to land".into())
        }
        Outcome::Held if report.passed => (
            Tone::Caution,
            "the checks pass; `guard = \"enforce\"` in the config would make this fail".into(),
        ),
        Outcome::Held => (Tone::Caution, "the checks pass, and nothing lands without your yes".into()),
        Outcome::Unverified => (Tone::Caution, format!("{count} changed, and no check ran")),
        _ => (Tone::Bad, "nothing has landed".into()),
    };
    let next = report.scratch.as_ref().map(|name| {
        let (verb, does) = match report.verdict {
            _ if report.committed => return format!("scratch {name} goes on from there\n"),
            Outcome::Green => ("commit", "lands it"),
            Outcome::Held => ("commit --accept", "lands it"),
            Outcome::Conflict
                if report.error.as_ref().is_some_and(|error| error.code == ErrorCode::MergeConflict) =>
            {
                ("rebase --markers", "marks the overlaps")
            }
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
