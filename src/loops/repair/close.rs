//! The end of a repair or a plan: its name, and the files that record it.

use std::fs::File;
use std::io::{BufWriter, Write};

use super::ledger::{LedgerAttempt, PassK};
use super::{Repair, VACUOUS};
use crate::loops::compat::eidolons::{DIFF, FEEDBACK, REPORT};
use crate::loops::handoff::HANDOFF;
use crate::loops::journal::{Rejection, RoundKind};
use crate::loops::taskstate::RunSummary;
use crate::loops::{Ending, Event, Ledger, TaskState};
use crate::ops::SCHEMA;
use crate::support::error::{Context, Result};
use crate::tree;
use crate::tree::{Change, write_patch};

impl Repair<'_> {
    /// The ledger's `final`, and the cause in words.
    fn name(&self, ending: Ending) -> (&'static str, String) {
        let state = &self.driver.state;
        let rounds = &state.run.rounds;
        let rejected = |how: Rejection| {
            rounds
                .iter()
                .rev()
                .take(self.driver.settings.fanout() as usize)
                .find(|round| round.rejected == Some(how))
        };
        let wall = state.run.wall.clone().or_else(|| self.wall_ahead());
        let lost = state
            .run
            .failed_edits
            .iter()
            .find(|(_, count)| **count >= 3)
            .map(|(path, count)| format!("{count} edits to {path} did not apply"));
        let otherwise = wall.or(lost).unwrap_or_else(|| {
            format!("{} in a row failed", crate::support::text::count(state.run.failures as usize, "attempt"))
        });
        let (name, cause) = match ending {
            Ending::Done => ("passed", ""),
            Ending::Stopped => ("stopped", "the operator asked for a stop"),
            Ending::OutOfTime => ("budget", "the time budget is spent"),
            Ending::OutOfTokens => ("budget", "the token budget is spent"),
            Ending::OutOfAttempts if self.task.is_some() => ("budget", "the budget of attempts is spent"),
            _ if state.red_gate == VACUOUS => {
                ("vacuous-reproduction", "the reproduction passes on the base, so it is vacuous")
            }
            _ if rejected(Rejection::Protected).is_some() => ("protected-tests-mutated", &*otherwise),
            _ if rejected(Rejection::Holdout).is_some() => (
                "reward-hacked",
                "the visible checks pass and the holdout does not, which suggests reward hacking",
            ),
            _ if rejected(Rejection::Judge).is_some() => ("judge-rejected", "the judge vetoed a green"),
            _ if rounds.iter().rfind(|round| round.checked).is_some_and(|round| round.flaky) => {
                ("flaky", "the checks both passed and failed on the same code")
            }
            Ending::NoFixer => ("no_fix_hook", "the checks are red, and there is no --fix-hook or --runner"),
            _ => (if self.task.is_some() { "escalated" } else { "capped" }, &*otherwise),
        };
        (name, cause.to_owned())
    }

    pub(super) fn ledger(&self, ending: Result<Ending>) -> Ledger {
        let (driver, settings) = (&self.driver, self.driver.settings);
        let (result, cause) = ending
            .as_ref()
            .map_or_else(|error| (error.kind.name(), error.message.clone()), |&ending| self.name(ending));
        let (rounds, passed) = (&driver.state.run.rounds, result == "passed");
        let only_candidates = rounds.iter().any(|round| round.candidate > 0);
        let attempts: Vec<_> =
            rounds.iter().skip(usize::from(only_candidates)).enumerate().map(LedgerAttempt::of).collect();
        let (k, already_green) =
            (settings.k.unwrap_or(1), passed && rounds.iter().all(|round| round.kind == RoundKind::Baseline));
        let vetoed = rounds.iter().any(|round| round.rejected == Some(Rejection::Judge));
        Ledger {
            schema: SCHEMA,
            result,
            already_green,
            attempts_run: attempts.len(),
            max_attempts: driver.state.limits.attempts.unwrap_or(0) - u64::from(settings.fanout() > 1),
            k,
            protect: self.goal.protect.patterns().to_vec(),
            tier: driver.isolation.tier,
            base: settings.base.as_ref().unwrap_or(&self.base_commit).clone(),
            base_commit: self.base_commit.clone(),
            candidate_diff: self.driver.out.path(DIFF),
            feedback: self.driver.out.path(FEEDBACK),
            vigil_handoff: (!passed).then(|| self.driver.out.path(REPORT)),
            out_dir: self.driver.out.0.to_string_lossy().into_owned(),
            merged: driver.state.landed,
            scratch: driver.work.kept_as(),
            passk: PassK {
                k,
                runs: attempts.iter().flat_map(|attempt| attempt.passk_runs.clone()).collect(),
            },
            attempts,
            fanout: settings.fanout(),
            selected_candidate: rounds.last().filter(|round| round.passed).map_or(0, |round| round.candidate),
            red_gate: driver.state.red_gate.clone(),
            judge: if passed && !already_green && settings.judge_hook.is_some() {
                "approved"
            } else if vetoed {
                "rejected"
            } else {
                ""
            },
            tamper_rejections: rounds
                .iter()
                .filter(|round| round.rejected == Some(Rejection::TestTamper))
                .count(),
            cascade_tier_used: self.driver.tier().map(String::from),
            cause: (!passed).then_some(cause),
            isolation: self.results.last().map_or(driver.isolation, |run| &run.isolation).clone(),
            warnings: driver.runner.warnings(),
            ending: ending.as_ref().map_or(Ending::Failed, |&ending| ending),
            error: ending.err(),
        }
    }

    /// The result as a diff from `--base`, or from the tree as the loop found it.
    fn write_diff(&self) -> Result<()> {
        let kept =
            self.driver.landed.as_ref().or(Some(&self.driver.work.change).filter(|work| !work.is_empty()));
        let (path, empty) = (self.driver.out.0.join(DIFF), Change::default());
        let Some(change) = kept.or(self.last.0.as_ref()).or((!path.exists()).then_some(&empty)) else {
            return Ok(());
        };
        let whole =
            tree::chain(self.since_base.iter().chain([change]), &self.driver.runner.project.store.packs())?;
        let write = || {
            let mut file = BufWriter::new(File::create(&path)?);
            write_patch(&whole, &mut file)?;
            file.flush()
        };
        write().context(format_args!("write {}", path.display()))
    }

    pub(super) fn close(mut self, ending: Result<Ending>) -> Result<Ledger> {
        let ledger = self.ledger(ending);
        let state = &self.driver.state;
        let escalated = matches!(ledger.ending, Ending::Escalated | Ending::NoFixer | Ending::OutOfAttempts)
            && ledger.result != "budget";
        let summary = RunSummary {
            task: self.task,
            objective: self.objective(),
            goal: &self.goal.checks,
            results: &self.results,
            turns: ledger.attempts_run as u64,
            tokens: state.tokens,
            ending: ledger.ending,
            handed_off: ledger.cause.clone().filter(|_| escalated),
            at_wall: state.run.wall.is_some() || self.wall_ahead().is_some(),
            request: self.last.1.as_deref(),
        };
        let task_state = TaskState::of(&self.driver, &summary);
        self.write_diff()?;
        self.driver.out.write_state(&task_state)?;
        for name in [REPORT, HANDOFF] {
            let _ = std::fs::remove_file(self.driver.out.0.join(name));
        }
        task_state
            .handoff_requests
            .iter()
            .try_for_each(|request| self.driver.out.write_json(HANDOFF, request).map(drop))?;
        if ledger.vigil_handoff.is_some() {
            self.driver.out.write_report(&ledger, &self.feedback.output_tail)?;
        }
        self.driver.tier().iter().try_for_each(|tier| self.driver.out.of_tier(tier).write_ledger(&ledger))?;
        self.driver.out.write_ledger(&ledger)?;
        let (result, why) = (Some(ledger.result.into()), ledger.cause.clone());
        let last = if ledger.result == "stopped" {
            Event::Stopped { result, why }
        } else {
            Event::End { result, why }
        };
        self.driver.record(last).map(|()| ledger)
    }
}
