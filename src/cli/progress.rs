//! A line on the terminal that shows what is running, and for how long.

use std::io::{self, Write};
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::console::Console;
use crate::support::control::Observer;
use crate::support::parallel::locked;
use crate::support::text;

const TICK: Duration = Duration::from_millis(250);

#[derive(Default)]
struct StatusLine {
    running: Vec<String>,
    /// It exists only while it shows, so a command that reports nothing pays for no thread and no look at the terminal.
    spinner: Option<ProgressBar>,
    /// A command's output stands on the current row, and must not be erased.
    row_taken: bool,
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} running {msg}, {elapsed}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let spinner = ProgressBar::new_spinner().with_style(style.tick_chars("|/-\\ "));
    spinner.with_finish(ProgressFinish::AndClear)
}

impl StatusLine {
    fn update(&mut self) {
        let Some(first) = self.running.first().filter(|_| !self.row_taken) else {
            self.spinner = None;
            return;
        };
        let others = match self.running.len() {
            1 => String::new(),
            count => format!(" and {} more", count - 1),
        };
        let message = format!("{}{others}", text::head(first, 30));
        match &self.spinner {
            Some(spinner) => spinner.set_message(message),
            None => self.spinner.insert(spinner().with_message(message)).enable_steady_tick(TICK),
        }
    }

    /// Takes the line off the terminal while `print` runs.
    fn make_room(&self, print: impl FnOnce()) {
        match &self.spinner {
            Some(spinner) => spinner.suspend(print),
            None => print(),
        }
    }
}

pub(super) struct Progress {
    console: Console,
    line: Mutex<StatusLine>,
}

impl Progress {
    pub fn new(console: Console) -> Self {
        Self { console, line: Mutex::default() }
    }
}

impl Observer for Progress {
    fn started(&self, what: &str) {
        if self.console.live {
            let mut line = locked(&self.line);
            line.running.push(text::visible(what));
            line.update();
        }
    }

    fn finished(&self, what: &str) {
        let mut line = locked(&self.line);
        if let Some(at) = line.running.iter().position(|name| *name == text::visible(what)) {
            line.running.remove(at);
        }
        if std::mem::take(&mut line.row_taken) {
            let _ = io::stderr().write_all(b"\n");
        }
        line.update();
    }

    fn output(&self, bytes: &[u8]) {
        if !self.console.json && !bytes.is_empty() {
            let mut line = locked(&self.line);
            line.row_taken = !bytes.ends_with(b"\n");
            if line.row_taken {
                line.update();
            }
            line.make_room(|| drop(io::stderr().write_all(bytes)));
            line.update();
        }
    }

    fn follows_checks(&self) -> bool {
        self.console.verbose || self.console.live && !self.console.json
    }

    fn check_output(&self, lines: &str) {
        let line = locked(&self.line);
        // The lines of checks that run side by side could not be told apart.
        if self.console.verbose || line.running.len() == 1 {
            line.make_room(|| drop(io::stderr().write_all(lines.as_bytes())));
        }
    }

    fn warning(&self, warning: &str) {
        locked(&self.line).make_room(|| self.console.warn(warning));
    }

    fn news(&self, text: &str) {
        if self.console.live || !self.console.json {
            locked(&self.line).make_room(|| drop(writeln!(io::stderr(), "{}", text::visible(text))));
        }
    }
}
