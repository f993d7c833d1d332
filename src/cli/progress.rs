//! A line on the terminal for each thing that is running, with its time so far.

use std::cell::OnceCell;
use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use super::console::Console;
use crate::support::control::Observer;
use crate::support::escapes::EscapeFilter;
use crate::support::parallel::locked;
use crate::support::text;

const TICK: Duration = Duration::from_millis(250);

/// More would not fit beside what the user is reading.
const MOST_LINES: usize = 8;

#[derive(Default)]
struct StatusLines {
    /// Each has a spinner only while it shows, so a command that reports nothing pays for no thread.
    running: Vec<(String, Instant, Option<ProgressBar>)>,
    screen: OnceCell<MultiProgress>,
    /// A command's output stands on the current row, and must not be erased.
    row_taken: bool,
    filter: EscapeFilter,
}

impl StatusLines {
    fn update(&mut self) {
        for (name, since, spinner) in self.running.iter_mut().take(MOST_LINES) {
            if self.row_taken {
                *spinner = None;
            } else if spinner.is_none() {
                let style = ProgressStyle::with_template("{spinner} running {wide_msg} {elapsed}")
                    .unwrap_or_else(|_| ProgressStyle::default_spinner());
                let line = ProgressBar::new_spinner()
                    .with_style(style.tick_chars("|/-\\ "))
                    .with_finish(ProgressFinish::AndClear);
                let line = line.with_message(name.clone()).with_elapsed(since.elapsed());
                spinner
                    .insert(self.screen.get_or_init(MultiProgress::new).add(line))
                    .enable_steady_tick(TICK);
            }
        }
    }

    /// Takes the lines off the terminal while `print` runs.
    fn make_room(&self, print: impl FnOnce()) {
        match self.screen.get() {
            Some(screen) => screen.suspend(print),
            None => print(),
        }
    }
}

pub(super) struct Progress {
    console: Console,
    line: Mutex<StatusLines>,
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
            line.running.push((text::visible(what), Instant::now(), None));
            line.update();
        }
    }

    fn finished(&self, what: &str) {
        let mut line = locked(&self.line);
        if let Some(at) = line.running.iter().position(|(name, ..)| *name == text::visible(what)) {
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
            let bytes = &line.filter.pass(bytes);
            line.row_taken = !bytes.ends_with(b"\n");
            if line.row_taken {
                line.update();
            }
            line.make_room(|| drop(io::stderr().write_all(bytes)));
            line.update();
        }
    }

    fn follows_checks(&self) -> bool {
        self.console.verbose
    }

    fn check_output(&self, lines: &str) {
        locked(&self.line).make_room(|| drop(io::stderr().write_all(lines.as_bytes())));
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
