//! The question at a terminal: what is to become of the agent's work.

use std::io::{self, Write};

use rustix::stdio::stdin;
use rustix::termios::{QueueSelector, tcflush};

use crate::cli::console::Tone;
use crate::cli::invocation::Invocation;
use crate::ops::agent::is_conflict;
use crate::ops::{Outcome, Report};
use crate::support::cancel::{Cancel, readable};
use crate::support::text;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Choice {
    Land,
    Rebase,
    Diff,
    Resume,
    Verify,
    Keep,
    Discard,
}

impl Choice {
    fn word(self) -> &'static str {
        match self {
            Self::Land => "land",
            Self::Rebase => "rebase",
            Self::Diff => "diff",
            Self::Resume => "back in",
            Self::Verify => "verify again",
            Self::Keep => "keep",
            Self::Discard => "discard",
        }
    }

    /// A discard cannot be taken back, so it takes the whole word.
    fn label(self) -> String {
        let (key, rest) = self.word().split_at(if self == Self::Discard { self.word().len() } else { 1 });
        format!("[{key}]{rest}")
    }

    fn is_meant_by(self, typed: &str) -> bool {
        typed == self.word() || self != Self::Discard && !typed.is_empty() && self.word().starts_with(typed)
    }

    fn is_open_after(self, report: &Report, may_land: bool) -> bool {
        match self {
            Self::Land => may_land,
            Self::Rebase => is_conflict(report),
            Self::Diff => report.verdict != Outcome::Unchanged,
            Self::Verify => !report.passed,
            Self::Resume | Self::Keep | Self::Discard => true,
        }
    }
}

/// What was typed before the verdict showed is no answer to it.
pub(super) fn drop_typeahead() {
    let _ = tcflush(stdin(), QueueSelector::IFlush);
}

/// Ctrl-C and Ctrl-D keep the work.
pub(super) fn ask(context: &Invocation, report: &Report, may_land: bool) -> Choice {
    use Choice::{Diff, Discard, Keep, Land, Rebase, Resume, Verify};
    let console = context.console;
    let all = [Land, Rebase, Diff, Resume, Verify, Keep, Discard];
    let open = all.into_iter().filter(|choice| choice.is_open_after(report, may_land));
    let labels: Vec<_> = open.clone().map(Choice::label).collect();
    let verdict =
        console.out.paint(if report.passed { Tone::Good } else { Tone::Bad }, &text::word(&report.verdict));
    loop {
        console.print(&format!("{verdict}: {}? ", labels.join(", ")));
        let _ = io::stdout().flush();
        let Some(typed) = read_line(&context.control.cancel) else {
            console.print("\n");
            return Keep;
        };
        match open.clone().find(|choice| choice.is_meant_by(&typed)) {
            Some(choice) => return choice,
            None if Land.is_meant_by(&typed) => console.hint("only a green lands"),
            None => console.hint("type what stands in one pair of brackets, and then Enter"),
        }
    }
}

/// Unbuffered, so that nothing which is meant for the agent stays behind here.
fn read_line(cancel: &Cancel) -> Option<String> {
    while readable(&[Some(stdin()), Some(cancel.fd())], None).ok()? == [false; 2] {}
    cancel.check().ok()?;
    let mut line = [0; 4096];
    let size = rustix::io::read(stdin(), &mut line).ok().filter(|&size| size > 0)?;
    Some(String::from_utf8_lossy(&line[..size]).trim().to_lowercase())
}
