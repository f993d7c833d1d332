//! How a runner appends from inside the fence: it asks the parent, which validates, stamps and syncs each record before
//! it answers.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::loops::{Claim, Journal};
use crate::support::channel;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::mask::Masker;

/// Names the channel's folder inside the fence.
pub(crate) const CHANNEL_VARIABLE: &str = "SANDBOX_JOURNAL_CHANNEL";
/// What one iteration may append.
const MOST_RECORDS: usize = 2000;
const PATIENCE: Duration = Duration::from_secs(120);

pub(in crate::loops) struct Channel<'a> {
    pub journal: &'a Journal,
    pub masker: &'a Masker,
    pub iteration: u64,
}

impl Channel<'_> {
    /// Answers requests in `folder` for as long as `work` runs.
    pub fn serve_during<T>(&self, folder: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let count = AtomicUsize::new(0);
        let append = |text: &str| match count.fetch_add(1, Ordering::Relaxed) {
            ..MOST_RECORDS => Claim::parse(&self.masker.text(text))
                .and_then(|claim| self.journal.append_record(claim.record(Some(self.iteration))?)),
            _ => Err(Error::usage("this iteration has appended its limit of 2,000 records", "")),
        };
        let refusal = |error: Error| format!("{:?} {}", error.kind, error.message.replace('\n', " "));
        channel::serve_during(folder, &|text, _| append(text).map_or_else(refusal, |()| "ok".into()), work)
    }
}

/// The runner's side: sends one record, and waits until it is on disk.
pub(crate) fn ask(folder: &Path, claim: Claim) -> Result<()> {
    let record = claim.record(None)?.to_string();
    match channel::ask(folder, &record, Some(PATIENCE)).context("reach the driver")?.split_once(' ') {
        None => Ok(()),
        Some(("Refused", why)) => Err(Error::new(ErrorCode::BadRecord, why, "correct the record")),
        Some((_, why)) => Err(Error::new(ErrorCode::Io, why, "the record is not in the journal")),
    }
}
