//! `journal`: reads a campaign's journal, and adds the operator's or the runner's records.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::Status;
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
        #[arg(short, long)]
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
    /// The kind of the last record.
    last_record: Option<String>,
    /// The kind of the last one that is no runner's to append.
    loop_record: Option<String>,
}

/// What the other verbs of `sandbox journal --json` print.
#[derive(Serialize, JsonSchema)]
pub(super) struct Records {
    schema: u32,
    /// Those that were read or appended.
    records: Vec<Value>,
}

pub(super) fn run(context: &Invocation, JournalArgs { journal, verb }: JournalArgs) -> Result<Status> {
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
        journal.iter().try_for_each(|journal| journal.catch_up(&mut state))?;
        state.warning().iter().for_each(|warning| console.warn(warning));
        Ok::<_, Error>((state, driven, journal))
    };
    match verb {
        JournalVerb::Status => {
            let (state, driven, journal) = read()?;
            status(context, state, driven, journal.as_ref())?
        }
        JournalVerb::Tail { n, follow } => tail(context, &Journal::open_to_read(&path)?, n, follow)?,
        JournalVerb::Floors => {
            let floors = read()?.0.memory.floors;
            let rows = floors.iter().map(|(key, floor)| format!("{key}\t{}\n", floor.why)).collect();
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
    Ok(Status::Green)
}

fn status(context: &Invocation, state: LoopState, driven: bool, journal: Option<&Journal>) -> Result<()> {
    let last_kind = |wanted: fn(&str) -> bool| -> Result<_> {
        let last = journal.map(|journal| journal.last(1, wanted)).transpose()?.unwrap_or_default();
        Ok(last.front().and_then(|record| record["kind"].as_str()).map(String::from))
    };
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
        last_record: last_kind(|_| true)?,
        loop_record: last_kind(|kind| !Claim::is_kind(kind))?,
    };
    context.console.show(&status, || {
        let pid = pid.map_or("-".into(), |pid| pid.to_string());
        let word = |kind: &Option<String>| kind.as_deref().unwrap_or("none").escape_debug().to_string();
        let last = format!("loop record: {}\nlast record: {}\n", word(&status.loop_record), word(&status.last_record));
        let ended = status.ended.as_ref().map(|kind| format!("ended: {kind}\n")).unwrap_or_default();
        format!("state: {name}\npid: {pid}\niterations: {iterations}\nfloors: {}\nsince progress: {since_progress}\n{ended}{last}", status.floors)
    });
    Ok(())
}

fn tail(context: &Invocation, journal: &Journal, count: usize, follow: bool) -> Result<()> {
    let lines =
        |records: &VecDeque<Value>| records.iter().map(|record| format!("{record}\n")).collect::<String>();
    let mut records = journal.last(count, |_| true)?;
    if !follow {
        let text = lines(&records);
        context.console.show(&Records { schema: SCHEMA, records: records.into() }, || text);
        return Ok(());
    }
    while std::io::Write::write_all(&mut std::io::stdout(), lines(&records).as_bytes()).is_ok() {
        std::thread::sleep(Duration::from_millis(100));
        records = journal.records_on(usize::MAX, |_| true)?;
    }
    Ok(())
}
