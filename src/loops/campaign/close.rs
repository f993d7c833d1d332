//! The end of a campaign: its last record, and its report.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Campaign, read_prompt};
use crate::fence::Isolation;
use crate::loops::taskstate::RunSummary;
use crate::loops::{Ending, Event, TaskState};
use crate::ops::SCHEMA;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::text;

/// What `sandbox loop --journal … --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CampaignReport {
    schema: u32,
    /// `done`, `stalled`, `budget`, `stopped`, `refused`, `fault` or `conflict`.
    #[serde(rename = "final")]
    pub result: &'static str,
    /// In the whole journal.
    pub iterations: u64,
    /// In this run, waits included.
    passes: u64,
    journal: String,
    /// Whether any work landed in this run.
    pub committed: bool,
    pub scratch: Option<String>,
    out_dir: String,
    isolation: Isolation,
    pub warnings: Vec<String>,
    pub error: Option<Error>,
    #[serde(skip)]
    pub ending: Ending,
}

impl Campaign<'_> {
    pub fn close(mut self, ending: Result<Ending>) -> CampaignReport {
        let state = &self.driver.state;
        let (result, last) = match &ending {
            Ok(Ending::Done) => ("done", Event::Done { i: Some(state.iterations) }),
            Ok(Ending::Stalled) => ("stalled", Event::Stalled { after: Some(state.since_progress) }),
            Ok(Ending::Stopped) => ("stopped", Event::Stopped { result: None, why: state.stop.clone() }),
            Ok(limit) => ("budget", Event::Budget { passes: Some(self.passes), limit: Some(*limit) }),
            Err(error) => {
                let (name, why) = (error.kind.name(), Some(error.message.clone()));
                match error.kind {
                    ErrorKind::Stopped => ("stopped", Event::Stopped { result: None, why }),
                    _ => (name, Event::End { result: Some(name.into()), why }),
                }
            }
        };
        let (ending, error) =
            ending.map_or_else(|error| (Ending::Failed, Some(error)), |ending| (ending, None));
        let objective = read_prompt(&self.prompt_file)
            .map(|prompt| text::head(prompt.trim(), 500).to_owned())
            .unwrap_or_default();
        let tokens = state.tokens - self.tokens_before;
        let summary = RunSummary {
            task: None,
            objective,
            goal: &self.goal.checks,
            results: &self.results,
            turns: self.passes,
            tokens,
            ending,
            handed_off: None,
            at_wall: false,
            request: None,
        };
        let written = self.driver.out.write_state(&TaskState::of(&self.driver, &summary));
        [written, self.driver.record(last)]
            .into_iter()
            .filter_map(Result::err)
            .for_each(|error| self.driver.runner.control.warn(error.message));
        let driver = self.driver;
        CampaignReport {
            schema: SCHEMA,
            result,
            iterations: driver.state.iterations,
            passes: self.passes,
            journal: driver.journal.path().to_string_lossy().into_owned(),
            committed: driver.landed.is_some(),
            scratch: driver.work.kept_as(),
            out_dir: driver.out.0.to_string_lossy().into_owned(),
            isolation: driver.isolation.clone(),
            warnings: driver.runner.warnings(),
            error,
            ending,
        }
    }
}
