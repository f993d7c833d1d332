//! A campaign: iteration after iteration of a fresh runner, whose memory is the journal. Only work that passes the
//! keep check stays.

mod close;
mod passes;
mod start;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub(crate) use close::CampaignReport;
pub(crate) use start::campaign;

use super::driver::Driver;
use crate::oracle::CheckRun;
use crate::project::policy::Policy;
use crate::support::document;
use crate::support::error::{Error, ErrorCode, Result};

struct Campaign<'a> {
    driver: Driver<'a>,
    keep: Policy,
    goal: Policy,
    prompt_file: PathBuf,
    passes: u64,
    /// The waits since the last iteration, and how many of them a provider asked for.
    waits: u32,
    rate_limits: u32,
    tokens_before: u64,
    /// The trees of this run.
    trees: HashSet<u64>,
    /// Whether the keep check has been tried on the work as this run found it.
    has_baseline: bool,
    dropped: Option<String>,
    results: Vec<CheckRun>,
}

fn read_prompt(path: &Path) -> Result<String> {
    let missing = || {
        Error::new(
            ErrorCode::PromptNotFound,
            format_args!("prompt file not found: {}", path.display()),
            "name a text file",
        )
    };
    document::read(path)?.ok_or_else(missing)
}
