//! `show`, and a receipt as text or as Markdown.

use super::console::{Brush, Tone};
use super::exit::Status;
use super::invocation::Invocation;
use super::{diff, pager, render};
use crate::ops::{Outcome, Receipt, ReceiptFile};
use crate::oracle::{self, CheckSummary};
use crate::support::error::Result;
use crate::support::text;

/// How many files are listed under a verdict, where the rest must stay in sight.
pub(super) const FEW_FILES: usize = 20;
/// GitHub takes 65,536 characters for the body of a pull request.
const MOST_MARKDOWN_ROWS: usize = 100;

#[derive(clap::Args)]
pub(super) struct ShowArgs {
    /// A scratch, the id of a landing, or a scratch that has landed [default: the newest]
    #[arg(value_name = "SCRATCH|LANDING")]
    name: Option<String>,
    /// Print Markdown, for the body of a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub(super) fn show(context: &Invocation, args: &ShowArgs) -> Result<Status> {
    let (project, console) = (context.project()?, context.console);
    let receipt = Receipt::find(&project, args.name.as_deref())?;
    if console.json {
        console.print_json(&receipt);
    } else {
        pager::page(
            context,
            &if args.markdown { markdown(&receipt) } else { with_files(console.out, &receipt, usize::MAX) },
        );
    }
    receipt.mark_shown(&project, &context.control).map(|()| Status::Green)
}

pub(super) fn tone_of(verdict: Outcome) -> Tone {
    match verdict {
        Outcome::Green => Tone::Good,
        Outcome::Held | Outcome::Unverified | Outcome::Unchanged => Tone::Caution,
        _ => Tone::Bad,
    }
}

/// The lines on a check after its name. `code` sets off what a user or a command wrote.
fn check_words(check: &CheckSummary, code: fn(&str) -> String) -> String {
    let counts = check.tests.map(|(ran, failed)| {
        text::count(ran as usize, "test")
            + &if failed > 0 { format!(", {failed} failed") } else { String::new() }
    });
    let failing =
        (!check.failing.is_empty()).then(|| text::some(check.failing.iter().map(|name| code(name))));
    let parts = Vec::from_iter([counts, check.cause.as_deref().map(code), failing].into_iter().flatten());
    if parts.is_empty() { String::new() } else { format!(" ({})", parts.join("; ")) }
}

/// The facts that stand under the checks, each with its label.
fn facts(receipt: &Receipt, code: fn(&str) -> String) -> Vec<(&'static str, String)> {
    let (summary, landing) = (&receipt.summary, receipt.landing.as_ref());
    let hosts = |hosts: &std::collections::BTreeSet<String>| {
        (!hosts.is_empty()).then(|| text::some(hosts.iter().map(|host| code(host))))
    };
    let commit = landing.and_then(|landing| {
        let branch = landing.branch.as_ref().map(|name| format!(", on {}", code(name))).unwrap_or_default();
        Some(code(text::head(landing.commit.as_ref()?, 12)) + &branch)
    });
    let facts = [
        ("objection", summary.objection.as_deref().map(code)),
        ("evidence", summary.evidence.as_ref().map(|proof| render::proof_words(proof, code))),
        ("isolation", summary.isolation.clone()),
        ("hosts reached", hosts(&summary.hosts.reached)),
        ("hosts refused", hosts(&summary.hosts.refused)),
        ("git commit", commit),
    ];
    facts.into_iter().filter_map(|(label, words)| Some((label, words?))).collect()
}

/// All of it but the files.
pub(super) fn head(brush: Brush, receipt: &Receipt) -> String {
    let whose = [
        receipt.landing.as_ref().map(|landing| format!("landing {}", landing.id)),
        receipt.scratch.as_ref().map(|name| format!("scratch {name}")),
        receipt.branch.as_ref().map(|name| format!("from {}", render::one_line(name))),
    ];
    let verdict = brush.paint(tone_of(receipt.verdict), &text::word(&receipt.verdict));
    let mut out = format!("{}: {verdict}\n", Vec::from_iter(whose.into_iter().flatten()).join(", "));
    out.extend(receipt.summary.guard.iter().map(|guard| render::guard_findings(brush, guard)));
    for check in &receipt.summary.checks {
        let result = if check.cause.is_none() {
            brush.paint(Tone::Good, "pass")
        } else {
            brush.paint(Tone::Bad, "fail")
        };
        let log = check
            .log
            .iter()
            .map(|log| brush.paint(Tone::Faint, &format!(" [full log: {log}]")))
            .collect::<String>();
        out += &format!(
            "VERIFY-{}: {result}{}{log}\n",
            render::one_line(&check.name),
            check_words(check, render::one_line)
        );
    }
    out + &facts(receipt, render::one_line)
        .iter()
        .map(|(label, words)| format!("{label}: {words}\n"))
        .collect::<String>()
}

/// With at most `most` rows of files.
pub(super) fn with_files(brush: Brush, receipt: &Receipt, most: usize) -> String {
    let files = Vec::from_iter(receipt.files.iter().map(|file| (text::word(&file.attention), &file.stat)));
    head(brush, receipt) + &if files.is_empty() { String::new() } else { diff::stat(brush, &files, most) }
}

/// A code span, in which nothing is markup.
fn span(words: &str) -> String {
    let words = render::one_line(text::head(words, 500));
    let ticks = "`".repeat(words.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let pad = if words.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{words}{pad}{ticks}")
}

/// It names no path outside the project.
pub(super) fn markdown(receipt: &Receipt) -> String {
    let mut out = format!("### sandbox: {}\n\n", text::word(&receipt.verdict));
    for finding in receipt.summary.guard.iter().flat_map(|guard| &guard.findings).take(MOST_MARKDOWN_ROWS) {
        let label = if finding.status == oracle::Status::Reported {
            "guard".into()
        } else {
            text::word(&finding.status)
        };
        out += &format!("- **{label}**: {}\n", span(&finding.message));
    }
    for check in &receipt.summary.checks {
        out += &format!(
            "- check {}: {}{}\n",
            span(&check.name),
            if check.cause.is_none() { "pass" } else { "**fail**" },
            check_words(check, span)
        );
    }
    out.extend(facts(receipt, span).iter().map(|(label, words)| format!("- {label}: {words}\n")));
    if !receipt.files.is_empty() {
        out += &format!("\n#### {}, in the order to read them\n\n", text::count(receipt.files.len(), "file"));
    }
    for ReceiptFile { stat, attention, .. } in receipt.files.iter().take(MOST_MARKDOWN_ROWS) {
        let from: String = stat.from.iter().map(|from| format!(", from {}", span(from))).collect();
        let lines = stat
            .added
            .zip(stat.removed)
            .map_or("binary".into(), |(added, removed)| format!("+{added} -{removed}"));
        out += &format!("- {}{from}: {}, {lines}\n", span(&stat.path), text::word(attention));
    }
    let rest = receipt.files.len().saturating_sub(MOST_MARKDOWN_ROWS);
    out + &if rest > 0 { format!("- and {rest} more\n") } else { String::new() }
}
