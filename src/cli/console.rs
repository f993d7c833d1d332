//! Where text goes, and whether it has colour. A closed pipe is never an error here.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;

use serde::Serialize;

use crate::ops::Report;
use crate::support::error::Error;
use crate::support::parallel::locked;
use crate::support::text;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Good = 32,
    Bad = 31,
    Caution = 33,
    Strong = 1,
    Faint = 2,
}

/// Colours text, or leaves it plain.
#[derive(Clone, Copy, Default)]
pub(super) struct Brush(bool);

impl Brush {
    pub fn paint(self, tone: Tone, text: &str) -> String {
        if self.0 { format!("\x1b[{}m{text}\x1b[0m", tone as u8) } else { text.to_owned() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Console {
    pub json: bool,
    pub verbose: bool,
    /// Whether standard error can show a line that changes.
    pub live: bool,
    pub out: Brush,
    pub err: Brush,
}

impl Console {
    pub fn new(json: bool) -> Self {
        let capable = std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let colour = capable && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let live = capable && io::stderr().is_terminal();
        Self {
            json,
            verbose: false,
            live,
            out: Brush(colour && io::stdout().is_terminal()),
            err: Brush(colour && live),
        }
    }

    pub fn print(self, text: &str) {
        let _ = io::stdout().lock().write_all(text.as_bytes());
    }

    pub fn print_json(self, value: &impl Serialize) {
        self.print(&(serde_json::to_string(value).unwrap_or_default() + "\n"));
    }

    /// The value as JSON if that was asked for, and else its text.
    pub fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) {
        if self.json { self.print_json(value) } else { self.print(&text()) }
    }

    /// A labelled line on standard error.
    pub fn tell(self, tone: Tone, label: &str, line: &str) {
        let _ = writeln!(
            io::stderr().lock(),
            "{} {}",
            self.err.paint(tone, &format!("{label}:")),
            text::visible(line)
        );
    }

    pub fn warn(self, warning: &str) {
        // One that was shown at once comes again with the report.
        static SHOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        if locked(&SHOWN).insert(warning.into()) {
            self.tell(Tone::Caution, "warning", warning);
        }
    }

    pub fn hint(self, hint: &str) {
        self.tell(Tone::Faint, "hint", hint);
    }

    pub fn error(self, error: &Error) {
        self.tell(Tone::Bad, "error", &error.message);
        self.hint(&error.hint);
    }

    /// Any verb's failure has the shape of `apply`'s object.
    pub fn fail(self, error: Error) {
        if self.json { self.print_json(&Report::from(error)) } else { self.error(&error) }
    }
}
