//! Fan-out: candidates from one base and one feedback, in parallel, each in its own layers. The lowest-numbered
//! green wins, and those behind it are cancelled.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use super::Repair;
use crate::loops::Ending;
use crate::loops::compat::eidolons;
use crate::loops::decision::Decision;
use crate::loops::fixer::{Fixer, Place, no_usage};
use crate::loops::journal::Rejection;
use crate::loops::round_result::RoundResult;
use crate::loops::screening::{self, Standing};
use crate::support::cancel::Cancel;
use crate::support::error::{Context, Result};
use crate::support::parallel::locked;
use crate::tree::patch;

impl Repair<'_> {
    pub(super) fn fan_out(&mut self) -> Result<()> {
        let Some(fixer) = self.driver.fixer else { return Ok(()) };
        self.driver.base()?;
        let (settings, first) = (self.driver.settings, self.driver.state.run.rounds.len() as u32);
        let cancels: Vec<_> = (first..=settings.fanout())
            .map(|_| self.driver.runner.control.cancel.inner())
            .collect::<Result<_>>()?;
        // A fixer mostly waits for its provider.
        let jobs =
            settings.jobs.map_or_else(|| crate::support::parallel::cores().max(4), |jobs| jobs as usize);
        let (next, tokens) = (AtomicUsize::new(0), AtomicUsize::new(self.driver.state.tokens as usize));
        let finished = Mutex::new(Vec::new());
        let work = || {
            let affordable = || {
                self.driver
                    .state
                    .limits
                    .tokens
                    .is_none_or(|most| (tokens.load(Ordering::SeqCst) as u64) < most)
                    && !self.driver.is_out_of_time()
            };
            while affordable() {
                let index = next.fetch_add(1, Ordering::SeqCst);
                let Some(cancel) = cancels.get(index).filter(|cancel| !cancel.raised()) else { break };
                let tried = self.candidate(fixer, cancel, first + index as u32, &tokens);
                if !tried.as_ref().is_ok_and(|result| !result.round.passed && result.round.wall.is_none()) {
                    cancels[index + 1..].iter().for_each(Cancel::raise);
                }
                locked(&finished).push((index, tried));
            }
        };
        std::thread::scope(|scope| {
            (0..jobs.min(cancels.len()))
                .try_for_each(|_| std::thread::Builder::new().spawn_scoped(scope, work).map(drop))
        })
        .context("start a thread")?;

        let mut finished = finished.into_inner().unwrap_or_else(PoisonError::into_inner);
        finished.sort_by_key(|(index, _)| *index);
        for (_, tried) in finished {
            let result = tried?;
            let diff = result.change.as_ref().map(patch).transpose()?.unwrap_or_default();
            self.driver.out.write(&eidolons::candidate_diff(result.round.candidate), &diff)?;
            let won = result.round.passed;
            self.conclude(result, won)?;
            if matches!(self.decision()?, Decision::End(Ending::Done | Ending::Escalated)) {
                break;
            }
        }
        self.driver.runner.control.cancel.check()
    }

    fn candidate(
        &self,
        fixer: &Fixer,
        cancel: &Cancel,
        number: u32,
        tokens: &AtomicUsize,
    ) -> Result<RoundResult> {
        let mut checks = self.driver.for_checks();
        checks.control.cancel = cancel.clone();
        let base = self.driver.work.slot().base_today(&checks)?;
        let made = self.fix(fixer, cancel, Place::Layer(&base, &self.driver.work.change), number)?;
        if self.driver.is_unmetered(&made) {
            return Err(no_usage());
        }
        tokens.fetch_add(made.tokens.unwrap_or(0).min(u32::MAX.into()) as usize, Ordering::SeqCst);
        let policy = self.driver.policy(&self.goal, true);
        let standing = Standing {
            work: &self.driver.work.change,
            trees: &self.driver.state.run.trees,
            landed: 0,
            writes: &[],
        };
        let (mut result, change) = screening::screen(&checks, &policy, made, &standing, false)?;
        if let Some(change) = change {
            result = self.driver.try_out(&checks, &policy, change, result)?;
        }
        let round = &mut result.round;
        (round.candidate, round.goal) = (number, round.passed);
        // Only a protected path ends the others' chances.
        round.wall = (round.rejected == Some(Rejection::Protected)).then(|| round.why.clone());
        Ok(result)
    }
}
