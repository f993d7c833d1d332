//! `diff`: a scratch as a patch.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::{ChangeReport, SCHEMA};
use crate::support::error::{Context, Result};
use crate::support::steps;
use crate::tree::{Blob, Change, write_patch};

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
#[derive(Serialize, JsonSchema)]
pub(crate) struct FileStat {
    pub path: String,
    pub added: Option<usize>,
    pub removed: Option<usize>,
}

/// A larger file is not compared line by line.
const LARGEST_TEXT: u64 = 16 << 20;

pub(crate) fn stat(change: &Change) -> Result<Vec<FileStat>> {
    let text = |side: Option<Blob>| -> io::Result<Option<Vec<u8>>> {
        if side.is_some_and(|blob| blob.size > LARGEST_TEXT) {
            return Ok(None);
        }
        Ok(Some(change.read_side(side)?.map(|content| content.bytes).unwrap_or_default())
            .filter(|bytes| !bytes.contains(&0)))
    };
    let mut files = Vec::new();
    for (path, delta) in change.files() {
        let sides =
            text(delta.old).context("read the scratch")?.zip(text(delta.new).context("read the scratch")?);
        let counts = sides.map(|(old, new)| {
            let [old, new] = [&old[..], &new[..]].map(steps::lines);
            let kept =
                steps::between(&old, &new).into_iter().filter(|step| step.tag() == similar::DiffTag::Equal);
            let kept: usize = kept.map(|step| step.old_range().len()).sum();
            (new.len() - kept, old.len() - kept)
        });
        let (added, removed) = counts.unzip();
        files.push(FileStat { path: path.clone().into(), added, removed });
    }
    Ok(files)
}

impl Diff {
    pub fn stat_of(scratch: String, change: &Change) -> Result<Self> {
        let (stat, change) = (Some(stat(change)?), ChangeReport::of(change));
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
