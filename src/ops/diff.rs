//! `diff`: a scratch as a patch.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::{ChangeReport, Note, SCHEMA};
use crate::project::Project;
use crate::scratch::{Kept, Scratches};
use crate::support::error::{Context, Result};
use crate::tree::{Change, write_patch};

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
}

impl Diff {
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
        })
    }
}

/// The scratch of this name, or the newest.
pub(crate) fn load_scratch(project: &Project, name: Option<&str>) -> Result<Kept<Note>> {
    let scratches = Scratches(&project.store);
    scratches.load(&scratches.pick(name)?)?.ok_or_else(|| Scratches::missing(name))
}
