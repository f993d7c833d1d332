//! How a caller steers work that is under way: it can stop it, and it hears of progress and warnings.

use std::sync::{Arc, Mutex};

use super::cancel::Cancel;
use super::error::Result;
use super::parallel::locked;

/// Hears what is going on, to show progress.
pub(crate) trait Observer: Send + Sync {
    fn started(&self, _what: &str) {}
    fn finished(&self, _what: &str) {}
    /// Output of a command that is the proposal.
    fn output(&self, _bytes: &[u8]) {}
    /// Whether it wants `check_output`.
    fn follows_checks(&self) -> bool {
        false
    }
    /// Whole lines of a check or a set-up step, masked and safe for a terminal.
    fn check_output(&self, _lines: &str) {}
    /// A line about a loop's round.
    fn news(&self, _line: &str) {}
    /// Says for whom we are waiting.
    fn waiting(&self, line: &str) {
        self.news(line);
    }
    /// A warning that cannot wait for the report, which will carry it too.
    fn warning(&self, _warning: &str) {}
}

struct Quiet;

impl Observer for Quiet {}

/// Clones share the stop request and the warnings.
#[derive(Clone)]
pub(crate) struct Control {
    pub cancel: Cancel,
    pub observer: Arc<dyn Observer>,
    /// Whether the output of the commands that it steers may go to `Observer::check_output`.
    pub echoes: bool,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Control {
    /// It shows no progress until it is given an observer.
    pub fn new() -> Result<Self> {
        Ok(Self {
            cancel: Cancel::new()?,
            observer: Arc::new(Quiet),
            echoes: false,
            warnings: Arc::default(),
        })
    }

    /// For one of several jobs, which can be stopped alone and has its own warnings.
    pub fn branch(&self) -> Result<Self> {
        let warnings = Arc::new(Mutex::new(self.warnings()));
        Ok(Self { cancel: self.cancel.inner()?, warnings, ..self.clone() })
    }

    /// Keeps a warning for the report.
    pub fn warn(&self, warning: String) {
        let mut warnings = locked(&self.warnings);
        if !warnings.contains(&warning) && warnings.len() < 100 {
            warnings.push(warning);
        }
    }

    /// Also shows it at once, so that the user need not sit through the checks to learn of it.
    pub fn warn_now(&self, warning: String) {
        self.observer.warning(&warning);
        self.warn(warning);
    }

    pub fn warnings(&self) -> Vec<String> {
        locked(&self.warnings).clone()
    }
}
