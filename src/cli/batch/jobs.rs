//! A batch's input: the shape of a job, and the reading of its lines.

use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, sync_channel};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::support::error::{Context as _, Result};

/// Room for the largest proposal with its escapes.
const LINE_LIMIT: u64 = 128 << 20;

/// One line of `sandbox batch`'s input. It has exactly one of `proposal`, `proposal_file` and `command`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Job")]
pub(in crate::cli) struct BatchJob {
    /// Any value; it comes back with the verdict. The line's number, if absent.
    #[serde(default, rename = "id")]
    _id: Value,
    pub(super) proposal: Option<String>,
    pub(super) proposal_file: Option<PathBuf>,
    pub(super) command: Option<CommandLine>,
    /// What `sandbox batch --print-base` prints where the job was made.
    pub(super) base: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a shell line or a list of arguments")]
pub(super) enum CommandLine {
    Shell(String),
    Argv(Vec<String>),
}

pub(super) type JobLine = (u64, Result<Vec<u8>>);

/// Reads on a thread of its own, one line ahead, so that waiting for input never holds up a stop.
pub(super) fn lines(input: Box<dyn Read + Send>) -> io::Result<Receiver<JobLine>> {
    let (send, receive) = sync_channel(0);
    let mut input = BufReader::new(input);
    std::thread::Builder::new().spawn(move || {
        for number in 1.. {
            let mut line = Vec::new();
            let (line, last) = match (&mut input).take(LINE_LIMIT).read_until(b'\n', &mut line) {
                Ok(0) => return,
                Ok(size) if size as u64 == LINE_LIMIT => {
                    (Err(crate::proposal::too_large()), input.skip_until(b'\n').is_err())
                }
                Ok(_) if line.trim_ascii().is_empty() => continue,
                Ok(_) => (Ok(line), false),
                Err(error) => (Err(error).context("read the jobs"), true),
            };
            if send.send((number, line)).is_err() || last {
                return;
            }
        }
    })?;
    Ok(receive)
}
