//! Writes and clears the files that a repair or a plan leaves in its `--out` folder.

use std::fs;
use std::path::Path;

use super::feedback::Feedback;
use super::ledger::Ledger;
use crate::loops::compat::eidolons::{
    self, ENVELOPE, FEEDBACK, FULL_LOG, JUDGE_LOG, LAST_OUTPUT, LEDGER, LINT_LOG, REPORT,
};
use crate::loops::compat::gilgamesh;
use crate::loops::handoff::HANDOFF;
use crate::loops::out_folder::OutFolder;
use crate::loops::taskstate::TASK_STATE;
use crate::oracle::Verdict;
use crate::project::config::Role;
use crate::support::error::{Context, Result};
use crate::support::{files, units};

impl OutFolder {
    /// The folder of one tier of a cascade.
    pub fn of_tier(&self, tier: &str) -> Self {
        Self(self.0.join(eidolons::tier_folder(tier)))
    }

    /// Removes what an earlier run wrote here, and nothing else.
    pub fn clear(&self) {
        let ours = [&eidolons::FILES[..], &[HANDOFF, TASK_STATE, gilgamesh::FILE]].concat();
        for name in files::names(&self.0) {
            if ours.contains(&&*name) || eidolons::is_candidate_diff(&name) {
                let _ = fs::remove_file(self.0.join(name));
            }
        }
        for Self(folder) in eidolons::TIERS.map(|tier| self.of_tier(tier)) {
            let _ = [LEDGER, ENVELOPE].map(|name| fs::remove_file(folder.join(name)));
            let _ = fs::remove_dir(folder);
        }
    }

    pub fn write_feedback(&self, feedback: &mut Feedback) -> Result<()> {
        feedback.full_log = self.path(FULL_LOG);
        match &feedback.log {
            Some(log) => fs::copy(log, &feedback.full_log).map(drop).context("copy the log")?,
            None if !Path::new(&feedback.full_log).exists() => self.write(FULL_LOG, b"")?,
            None => {}
        }
        self.write(LAST_OUTPUT, format!("{}\n", feedback.output_tail).as_bytes())?;
        self.write_json(FEEDBACK, feedback).map(drop)
    }

    pub fn write_hook_logs(&self, verdict: &Verdict) -> Result<()> {
        for (hook, file) in [(Role::Lint, LINT_LOG), (Role::Judge, JUDGE_LOG)] {
            if let Some(run) = verdict.checks.iter().find(|run| run.role == hook && run.log.exists()) {
                fs::copy(&run.log, self.0.join(file)).context("copy the log")?;
            }
        }
        Ok(())
    }

    pub fn read_feedback(&self) -> Feedback {
        fs::read(self.0.join(FEEDBACK))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    pub fn write_ledger(&self, ledger: &Ledger) -> Result<()> {
        let bytes = self.write_json(LEDGER, ledger)?;
        self.write_json(ENVELOPE, &eidolons::envelope(&bytes, &self.0, units::now())).map(drop)
    }

    pub fn write_report(&self, ledger: &Ledger, last_output: &str) -> Result<()> {
        let cause = ledger.cause.as_deref().unwrap_or_default();
        let report =
            eidolons::failure_report(ledger.result, cause, ledger.attempts_run, last_output, TASK_STATE);
        self.write(REPORT, report.as_bytes())
    }
}
