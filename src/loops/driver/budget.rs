//! The time and the tokens that a loop may spend, and the runners that keep to them.

use std::time::{Duration, Instant};

use super::Driver;
use crate::loops::fixer::{Fixer, FixerRun};
use crate::oracle;
use crate::scratch::Runner;
use crate::support::error::Result;
use crate::support::units::Span;

const LONGEST_BACK_OFF: Duration = Duration::from_secs(30 * 60);

impl Driver<'_> {
    pub fn spent(&self) -> Duration {
        self.spent_before + self.started.elapsed()
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.state.limits.time_ms.map(|limit| Duration::from_millis(limit).saturating_sub(self.spent()))
    }

    pub fn is_out_of_time(&self) -> bool {
        self.time_left().is_some_and(|left| left.is_zero())
    }

    /// When the time budget ends.
    fn deadline(&self) -> Option<Instant> {
        self.time_left().map(|left| Instant::now() + left)
    }

    /// The checks' runner. They get a little more than the budget, so that the last round's work is judged.
    pub fn for_checks(&self) -> Runner {
        let longest = self.state.run.rounds.first().map_or(0.0, |round| round.duration_s);
        let grace = Duration::from_secs(1)
            + Duration::try_from_secs_f64(longest * 2.0).unwrap_or_default().min(LONGEST_BACK_OFF);
        let mut runner = self.runner.clone();
        runner.deadline = self.deadline().map(|deadline| deadline + grace);
        runner
    }

    /// The fixer's runner, which ends with the budget and does not see the holdout.
    pub fn for_fixer(&self, fixer: &Fixer) -> Runner {
        let mut runner = oracle::blinded_by(&fixer.runner, self.work.slot().terms.holdout.as_ref());
        runner.deadline = self.deadline();
        runner
    }

    /// Whether a token budget is set, and a fixer that ended well did not say what it used.
    pub fn is_unmetered(&self, made: &FixerRun) -> bool {
        made.tokens.is_none()
            && made.failure.is_none()
            && made.exit_code == 0
            && self.state.limits.tokens.is_some()
    }

    /// Sleeps, but not past the budget.
    pub fn sleep(&self, time: Duration) -> Result<()> {
        self.runner.control.cancel.sleep(self.time_left().map_or(time, |left| left.min(time)))
    }

    /// The wait before the next try after so many rate limits in a row.
    pub fn back_off(&self, in_a_row: u32) -> Duration {
        self.settings
            .pause()
            .saturating_mul(1 << in_a_row.min(16))
            .min(LONGEST_BACK_OFF.max(self.settings.pause()))
    }

    /// The line that a terminal shows for a round, with what is left of the budget.
    pub fn announce(&self, label: &str, state: &str, headline: &str) {
        let time = self.time_left().map(|left| Span(Duration::from_secs(left.as_secs())).to_string());
        let tokens =
            self.state.limits.tokens.map(|most| format!("{} tokens", most.saturating_sub(self.state.tokens)));
        let left: Vec<_> = time.into_iter().chain(tokens).collect();
        let left = if left.is_empty() { String::new() } else { format!(" ({} left)", left.join(", ")) };
        self.runner.control.observer.news(&format!("{label}: {state}: {headline}{left}"));
    }
}
