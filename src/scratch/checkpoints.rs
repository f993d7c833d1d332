//! A scratch's earlier states. Each is a hard link to the record as it was, so it costs no write, and all share the
//! scratch's one pack.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::record::{RECORD, ScratchRecord, checkpoint_path as path};
use crate::project::stored;
use crate::support::error::Result;
use crate::support::files;
use crate::tree::Change;

/// Older ones go.
const MOST: u64 = 1000;

pub(crate) struct Checkpoint<N> {
    pub number: u64,
    pub saved: Duration,
    pub what: String,
    pub change: Change,
    pub note: N,
}

/// The checkpoint that will keep this record's change. Each hundredth keeps its own, so that none needs one that has gone.
pub(super) fn holder<N>(folder: &Path, record: &ScratchRecord<N>) -> Option<u64> {
    let number = Some(record.repeats.unwrap_or(record.checkpoint))
        .filter(|_| !(record.checkpoint + 1).is_multiple_of(100))?;
    let kept = stored::load::<ScratchRecord<IgnoredAny>>(&path(folder, number)).ok()?;
    kept.is_none_or(|kept| kept.change == record.change).then_some(number)
}

/// Call this before the record is replaced. Only the first record with a number is that checkpoint.
pub(super) fn retain(folder: &Path, record: ScratchRecord<Value>) -> io::Result<()> {
    let number = record.checkpoint;
    if record.repeats.is_some() && !path(folder, number).exists() {
        let short = ScratchRecord { change: Default::default(), view: None, ..record };
        files::replace(&path(folder, number), &stored::encode(&short)?, true)?;
    }
    if let Some(oldest) = number.checked_sub(MOST + 100) {
        let _ = fs::remove_file(path(folder, oldest));
    }
    match fs::hard_link(folder.join(RECORD), path(folder, number)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(_) => fs::read(folder.join(RECORD))
            .and_then(|bytes| files::replace(&path(folder, number), &bytes, false)),
        Ok(()) => Ok(()),
    }
}

/// Newest first. Each is read only when it is asked for.
pub(super) fn all<N: DeserializeOwned>(
    folder: PathBuf,
    newest: u64,
) -> impl Iterator<Item = Result<Checkpoint<N>>> {
    let read = move |number| {
        let own = path(&folder, number);
        let file = if number == newest && !own.exists() { folder.join(RECORD) } else { own };
        let Some(ScratchRecord { saved, change, note, what, .. }) = ScratchRecord::load(&file)? else {
            return Ok(None);
        };
        Ok(Some(Checkpoint {
            number,
            saved: Duration::from_micros(saved),
            what,
            change: change.open(&folder)?,
            note,
        }))
    };
    (newest.saturating_sub(MOST)..=newest).rev().filter_map(move |number| read(number).transpose())
}
