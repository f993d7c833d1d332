//! `journal`: reads a campaign's journal, and adds the operator's or the runner's records.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::Exit;
use super::invocation::Invocation;
use crate::loops::{self, CHANNEL_VARIABLE, Claim, Event, JOURNAL_VARIABLE, Journal, LoopState};
use crate::ops::SCHEMA;
use crate::support::error::{Error, Result};
use crate::support::mask::Masker;
use crate::support::text;

#[derive(clap::Args)]
pub(super) struct JournalArgs {
    /// The journal [default: $GRIND_JOURNAL]
    #[arg(long, value_name = "FILE", global = true)]
    journal: Option<PathBuf>,
    #[command(subcommand)]
    verb: JournalVerb,
}

#[derive(clap::Subcommand)]
enum JournalVerb {
    /// Say whether a driver is running, and how far it has come
    Status,
    /// Print the last records
    Tail {
        /// How many
        #[arg(short, default_value_t = 20)]
        n: usize,
        /// Go on printing new ones
        #[arg(short)]
        follow: bool,
    },
    /// List the dead ends
    Floors,
    /// Add a progress, floor, attempt, note or reopen record
    Append {
        /// One JSON object
        record: String,
    },
    /// Ask the driver to stop at its next pass
    Stop {
        /// The reason, for the journal
        #[arg(long, value_name = "TEXT", default_value = "")]
        why: String,
    },
}

/// What `sandbox journal status --json` prints.
#[derive(Serialize, JsonSchema)]
pub(super) struct JournalStatus {
    schema: u32,
    /// `idle`, `running`, `orphaned` or `terminal`.
    state: &'static str,
    pid: Option<u64>,
    iterations: u64,
    floors: usize,
    since_progress: u64,
    /// The kind of the record that ended the last run.
    ended: Option<&'static str>,
    stop_requested: bool,
}

/// What the other verbs of `sandbox journal --json` print.
#[derive(Serialize, JsonSchema)]
pub(super) struct Records {
    schema: u32,
    /// Those that were read or appended.
    records: Vec<Value>,
}

pub(super) fn run(context: &Invocation, JournalArgs { journal, verb }: JournalArgs) -> Result<Exit> {
    let (host, console) = (&context.host, context.console);
    let path = journal
        .or_else(|| host.var(JOURNAL_VARIABLE).map(PathBuf::from))
        .ok_or_else(|| Error::usage("--journal is missing", "name the journal's file"))?;
    let (path, channel) = (host.cwd.join(path), host.path_var(CHANNEL_VARIABLE));
    let show = |records: Vec<Value>, text: String| {
        console.show(&Records { schema: SCHEMA, records }, || text::visible(&text))
    };
    let read = || {
        let (mut state, journal) =
            (LoopState::default(), path.exists().then(|| Journal::open_to_read(&path)).transpose()?);
        // The lock is looked at first, so that a driver which ends meanwhile does not look orphaned.
        let driven = journal.as_ref().is_some_and(Journal::is_driven);
        journal.iter().try_for_each(|journal| journal.catch_up(&mut state)).map(|()| (state, driven))
    };
    match verb {
        JournalVerb::Status => read().map(|(state, driven)| status(context, state, driven))?,
        JournalVerb::Tail { n, follow } => tail(context, &Journal::open_to_read(&path)?, n, follow)?,
        JournalVerb::Floors => {
            let floors = read()?.0.memory.floors;
            let rows = floors
                .iter()
                .map(|(key, floor)| {
                    format!("{}\t{}\n", key.replace(['\n', '\t'], " "), floor.why.replace('\n', " "))
                })
                .collect();
            show(
                floors
                    .into_iter()
                    .map(|(key, floor)| json!({"kind": "floor", "key": key, "why": floor.why}))
                    .collect(),
                rows,
            );
        }
        JournalVerb::Append { record } => {
            let claim = || Claim::parse(&Masker::default().text(&record));
            let record = claim()?.record(None)?;
            match channel {
                Some(channel) => loops::ask(channel, claim()?)?,
                None => Journal::open(&path)?.append_record(record.clone())?,
            }
            show(vec![record], String::new());
        }
        JournalVerb::Stop { .. } if channel.is_some() => {
            return Err(Error::usage("a runner may not stop the run", "append a note for the operator"));
        }
        JournalVerb::Stop { why } => {
            let stop = Event::Stop { why: Some(why) };
            Journal::open(&path)?.append(&stop)?;
            show(vec![stop.record()?], "the driver stops at its next pass\n".into());
        }
    }
    Ok(Exit::Green)
}

fn status(context: &Invocation, state: LoopState, driven: bool) {
    let name = if driven {
        "running"
    } else if state.ended.is_some() {
        "terminal"
    } else if state.started {
        "orphaned"
    } else {
        "idle"
    };
    let LoopState { pid, iterations, since_progress, memory, ended, stop, .. } = state;
    let status = JournalStatus {
        schema: SCHEMA,
        state: name,
        pid,
        iterations,
        floors: memory.floors.len(),
        since_progress,
        ended,
        stop_requested: stop.is_some(),
    };
    context.console.show(&status, || {
        let pid = pid.map_or("-".into(), |pid| pid.to_string());
        let ended = status.ended.as_ref().map(|kind| format!("ended: {kind}\n")).unwrap_or_default();
        format!("state: {name}\npid: {pid}\niterations: {iterations}\nfloors: {}\nsince progress: {since_progress}\n{ended}", status.floors)
    });
}

fn tail(context: &Invocation, journal: &Journal, count: usize, follow: bool) -> Result<()> {
    let mut most = count;
    journal.skip_to_last(count)?;
    loop {
        let mut last = VecDeque::new();
        journal.read_on(|line| {
            last.extend(
                serde_json::from_slice::<Value>(line).ok().filter(|record| record["kind"].is_string()),
            );
            last.drain(..last.len().saturating_sub(most));
        })?;
        let lines: String = last.iter().map(|record| format!("{record}\n")).collect();
        if !follow {
            context.console.show(&Records { schema: SCHEMA, records: last.into() }, || lines);
            return Ok(());
        }
        if std::io::Write::write_all(&mut std::io::stdout(), lines.as_bytes()).is_err() {
            return Ok(());
        }
        most = usize::MAX;
        std::thread::sleep(Duration::from_millis(100));
    }
}
