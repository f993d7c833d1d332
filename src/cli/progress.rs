//! A line on the terminal that shows what is running, and for how long.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};

use super::console::Console;
use crate::support::control::Observer;
use crate::support::parallel::locked;
use crate::support::text;

const CLEAR: &str = "\r\x1b[K";
const TICK: Duration = Duration::from_millis(250);

#[derive(Default)]
struct Line {
    running: Vec<(String, Instant)>,
    shown: bool,
    /// A command's output stands on the current row, and must not be erased.
    row_taken: bool,
}

impl Line {
    fn clear(&mut self) {
        if std::mem::take(&mut self.shown) {
            let _ = io::stderr().write_all(CLEAR.as_bytes());
        }
    }

    fn draw(&mut self) {
        if let Some((name, since)) =
            self.running.first().filter(|(_, since)| !self.row_taken && since.elapsed() > TICK)
        {
            let spinner =
                ['|', '/', '-', '\\'][(since.elapsed().as_millis() / TICK.as_millis()) as usize % 4];
            let more = if self.running.len() > 1 {
                format!(" and {} more", self.running.len() - 1)
            } else {
                String::new()
            };
            let line = format!(
                "{CLEAR}{spinner} running {}{more}, {}s",
                text::head(name, 30),
                since.elapsed().as_secs()
            );
            self.shown = io::stderr().write_all(line.as_bytes()).is_ok();
        }
    }
}

pub(super) struct Progress {
    console: Console,
    line: Arc<Mutex<Line>>,
    ticker: Once,
}

fn tick(line: &Weak<Mutex<Line>>) {
    while line.upgrade().map(|line| locked(&line).draw()).is_some() {
        std::thread::sleep(TICK);
    }
}

impl Progress {
    pub fn new(console: Console) -> Self {
        Self { console, line: Arc::default(), ticker: Once::new() }
    }
}

impl Observer for Progress {
    fn started(&self, what: &str) {
        if self.console.live {
            locked(&self.line).running.push((text::visible(what), Instant::now()));
            let line = Arc::downgrade(&self.line);
            self.ticker.call_once(|| drop(std::thread::Builder::new().spawn(move || tick(&line))));
        }
    }

    fn finished(&self, what: &str) {
        let mut line = locked(&self.line);
        line.running
            .iter()
            .position(|(name, _)| *name == text::visible(what))
            .map(|at| line.running.remove(at));
        line.clear();
        if std::mem::take(&mut line.row_taken) {
            let _ = io::stderr().write_all(b"\n");
        }
    }

    fn output(&self, bytes: &[u8]) {
        if !self.console.json && !bytes.is_empty() {
            let mut line = locked(&self.line);
            line.clear();
            line.row_taken = !bytes.ends_with(b"\n");
            let _ = io::stderr().write_all(bytes);
        }
    }

    fn warning(&self, warning: &str) {
        locked(&self.line).clear();
        self.console.warn(warning);
    }

    fn news(&self, text: &str) {
        if self.console.live || !self.console.json {
            let mut line = locked(&self.line);
            line.clear();
            let _ = writeln!(io::stderr(), "{}", text::visible(text));
        }
    }
}
