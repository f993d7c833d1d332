//! A verdict in the words that an agent gets, and the form in which they cross the channel.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cli::console::Brush;
use crate::cli::{Status, render};
use crate::ops::agent::Answer;
use crate::ops::hook::{Assessment, Mark};
use crate::ops::{Outcome, Report};
use crate::support::text;

/// The supervisor's answer to either question.
#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub exit: u8,
    pub report: Value,
    pub assessment: Assessment,
}

pub(super) fn encode(answer: &Answer) -> String {
    let reply = match answer {
        Answer::Verdict(report) => {
            let (exit, assessment) = (Status::of_report(report) as u8, assessment(report));
            Reply { exit, assessment, report: serde_json::to_value(report).unwrap_or_default() }
        }
        Answer::Comments(words) => Reply {
            exit: 0,
            report: Value::Null,
            assessment: Assessment { mark: Mark::Commented, words: words.clone() },
        },
    };
    serde_json::to_string(&reply).unwrap_or_default()
}

/// What the checks, the exits and the guard found, without the list of files.
fn findings(report: &Report) -> String {
    let is_recalled = matches!(report.verdict, Outcome::Green | Outcome::Held | Outcome::Unchanged)
        && report.checks.is_empty()
        && report.isolation.is_some();
    let recalled = if is_recalled {
        "the checks have passed on this very work, so they did not run again\n"
    } else {
        ""
    };
    let mut report = report.clone();
    report.change = None;
    format!("{recalled}{}", render::findings(Brush::default(), &report))
}

pub(in crate::cli) fn assessment(report: &Report) -> Assessment {
    let mut out = findings(report);
    out.extend(report.warnings.iter().map(|warning| format!("warning: {warning}\n")));
    out.extend(report.error.iter().map(|error| format!("error: {}\nhint: {}\n", error.message, error.hint)));
    let mark = Mark::of(report);
    let last = match mark {
        Mark::Green => "green: the checks pass".into(),
        Mark::Held(_) => {
            "held: the checks pass, and the work lands once the user says yes to the above".into()
        }
        Mark::Red => "red: the work cannot land as it is".into(),
        Mark::Unjudged | Mark::Commented => {
            format!("{}: the work was not judged", text::word(&report.verdict))
        }
    };
    Assessment { mark, words: text::visible(&format!("{out}{last}\n")) }
}
