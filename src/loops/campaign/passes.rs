//! The passes of a campaign. Each looks at the goal and asks the gate, and then waits or starts the runner.

use std::time::Duration;

use super::Campaign;
use crate::loops::compat::grind::Notice;
use crate::loops::decision::{Decision, LoopFacts, decide};
use crate::loops::driver::Driver;
use crate::loops::operator::{ask_gate, notify};
use crate::loops::{Ending, Event};
use crate::scratch::Runner;
use crate::support::error::Result;

impl Campaign<'_> {
    pub fn run(&mut self) -> Result<Ending> {
        self.catch_up()?;
        loop {
            let mut facts = self.facts()?;
            if !facts.stop_requested {
                facts = LoopFacts { goal_green: self.reach_goal()?, ..self.facts()? };
            }
            let mut decision = decide(&facts, &self.driver.state.limits);
            let mut why = None;
            if decision == Decision::AskGate {
                let (Runner { project, control, .. }, left) = (self.driver.runner, self.driver.time_left());
                why = self
                    .driver
                    .settings
                    .gate
                    .as_ref()
                    .and_then(|line| ask_gate(&project.host, line, left, &control.cancel));
                decision =
                    decide(&LoopFacts { gate_open: Some(why.is_none()), ..facts }, &self.driver.state.limits);
            }
            if let Decision::End(ending) = decision {
                return Ok(ending);
            }
            self.driver.runner.control.cancel.check()?;
            self.passes += 1;
            match why {
                Some(why) => self.wait(&why, self.driver.settings.pause())?,
                None => self.iterate()?,
            }
        }
    }

    /// The budget is for one invocation.
    fn facts(&mut self) -> Result<LoopFacts> {
        let facts = self.driver.facts()?;
        Ok(LoopFacts {
            goal_green: false,
            gate_open: None,
            attempts: self.passes,
            tokens: facts.tokens - self.tokens_before,
            ..facts
        })
    }

    pub fn wait(&mut self, why: &str, time: Duration) -> Result<()> {
        let Driver { runner, settings, .. } = self.driver;
        self.waits += 1;
        self.driver.record(Event::Wait { pass: self.passes, why: Some(why.into()) })?;
        runner.control.observer.news(&format!("pass {}: waiting: {}", self.passes, runner.masker.text(why)));
        if u64::from(self.waits).checked_rem(settings.wait_alert.unwrap_or(6)) == Some(0) {
            notify(&runner.project.host, settings, &Notice::Waiting { waits: self.waits, why });
        }
        self.driver.sleep(time)
    }
}
