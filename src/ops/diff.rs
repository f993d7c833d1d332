//! `diff`: a scratch as a patch.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::{ChangeReport, SCHEMA};
use crate::support::error::{Context, Result};
use crate::support::parallel;
use crate::tree::{Change, FileDiff, write_patch};

/// What `sandbox diff --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Diff {
    schema: u32,
    pub scratch: String,
    pub change: ChangeReport,
    /// Bytes that are not UTF-8 are replaced; the plain output is exact.
    pub diff: String,
    /// Whether `diff` was cut short.
    pub truncated: bool,
    /// Present with `--stat`, and `diff` is then empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stat: Option<Vec<FileStat>>,
}

/// How many lines a change adds to one file and takes from it. Both are absent for a file that is not text.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct FileStat {
    pub path: String,
    /// Where it was, if it has moved.
    pub from: Option<String>,
    pub added: Option<usize>,
    pub removed: Option<usize>,
}

impl FileStat {
    pub fn of(change: &Change, files: &[FileDiff]) -> Result<Vec<Self>> {
        let stat = |file: &FileDiff| {
            let (added, removed) = file.counts(change)?.unzip();
            Ok::<_, io::Error>(Self {
                path: file.path.clone().into(),
                from: file.from.clone().map(String::from),
                added,
                removed,
            })
        };
        // Each reads two files.
        parallel::map_weighing(files.len() * 2, files, stat).context("read the scratch")
    }
}

impl Diff {
    pub fn stat_of(scratch: String, change: &Change) -> Result<Self> {
        let files = FileDiff::all(change).context("read the scratch")?;
        let (stat, change) = (Some(FileStat::of(change, &files)?), ChangeReport::of(change));
        Ok(Self { schema: SCHEMA, scratch, change, diff: String::new(), truncated: false, stat })
    }

    /// Holds at most `most` bytes of the diff.
    pub fn of(scratch: String, change: &Change, most: usize) -> Result<Self> {
        struct Capped(Vec<u8>, usize);
        impl Write for Capped {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0.write(&bytes[..bytes.len().min(self.1 - self.0.len())])
            }
            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let mut out = Capped(Vec::new(), most);
        let truncated = match write_patch(change, &mut out) {
            Err(_) if out.0.len() == most => true,
            other => other.map(|()| false).context("read the scratch")?,
        };
        Ok(Self {
            schema: SCHEMA,
            scratch,
            change: ChangeReport::of(change),
            diff: String::from_utf8_lossy(&out.0).into_owned(),
            truncated,
            stat: None,
        })
    }
}
