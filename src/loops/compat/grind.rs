//! What the runners, notifiers and command lines of grind expect: the blocks of its prompt, its variables and its flags.
//! The records of its journal are in `journal`, since they are our own format too.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;

use crate::loops::journal::Memory;
use crate::support::error::{Error, Result};
use crate::support::text;

/// The script through which a runner reaches the journal.
pub(in crate::loops) const SCRIPT: &str = "grind.sh";
pub(crate) const JOURNAL_VARIABLE: &str = "GRIND_JOURNAL";

const SUBJECTS: usize = 30;
const FLOOR_BYTES: usize = 48 << 10;
const EXCERPT: usize = 200;

/// A fresh runner has no other way to learn this.
const PROTOCOL: &str = r#"
GRIND_PROTOCOL: the next iteration remembers only what you append to the journal, one JSON object at a time:
"$GRIND_SH" append --journal "$GRIND_JOURNAL" '{"kind":"progress","subject":"...","note":"what you did"}'
"$GRIND_SH" append --journal "$GRIND_JOURNAL" '{"kind":"attempt","subject":"...","note":"what you tried in vain"}'
"$GRIND_SH" append --journal "$GRIND_JOURNAL" '{"kind":"floor","key":"...","why":"why it is a dead end"}'
"$GRIND_SH" append --journal "$GRIND_JOURNAL" '{"kind":"note","key":"...","note":"what is worth knowing"}'
"$GRIND_SH" append --journal "$GRIND_JOURNAL" '{"kind":"reopen","key":"...","rerunReason":"what has changed"}'
Your edits stay only if they pass the keep check, and progress counts only with edits that stay. The loop ends after a
few iterations without progress. Leave a floor's key and an EXHAUSTED subject alone, unless you first reopen it by its
"key" or "subject". Spell a subject as GRIND_SUBJECTS does. Nobody is there to answer a question.
"#;

pub(in crate::loops) struct Blocks<'a> {
    pub journal: &'a Path,
    pub script: &'a Path,
    pub iteration: u64,
    pub exhaust_after: u64,
    /// Why the last iteration's work was dropped, if it was.
    pub dropped: Option<&'a str>,
}

impl Blocks<'_> {
    /// The runner's variables.
    pub fn variables(&self) -> [(&'static str, OsString); 3] {
        [
            ("GRIND_ITERATION", self.iteration.to_string().into()),
            ("GRIND_SH", self.script.into()),
            (JOURNAL_VARIABLE, self.journal.into()),
        ]
    }
}

/// What the notifier is told.
pub(crate) enum Notice<'a> {
    Waiting { waits: u32, why: &'a str },
    Ended { state: &'a str, exit: u8 },
}

impl Notice<'_> {
    pub(in crate::loops) fn variables(&self, journal: String) -> Vec<(&'static str, String)> {
        let (state, exit, more) = match *self {
            Self::Waiting { waits, why } => (
                "waiting",
                String::new(),
                vec![("GRIND_WAITS", waits.to_string()), ("GRIND_WHY", why.into())],
            ),
            Self::Ended { state, exit } => (state, exit.to_string(), Vec::new()),
        };
        [vec![("GRIND_STATE", state.into()), ("GRIND_EXIT", exit), (JOURNAL_VARIABLE, journal)], more]
            .concat()
    }
}

/// The prompt file, then what the journal remembers. It is bounded however long the journal is.
pub(in crate::loops) fn prompt(start: &str, memory: &Memory, blocks: &Blocks<'_>) -> String {
    let Blocks { journal, script, iteration, exhaust_after, dropped } = blocks;
    let mut out = format!("{}\n\n", start.trim_end());
    // A script that was written for grind finds these after a colon.
    for mark in ["=", ": "] {
        let (journal, script) = (journal.display(), script.display());
        let _ = write!(
            out,
            "GRIND_JOURNAL{mark}{journal}\nGRIND_SH{mark}{script}\nGRIND_ITER{mark}{iteration}\n"
        );
    }
    let _ =
        write!(out, "GRIND_FLOORS:\n{}GRIND_SUBJECTS:\n{}", floors(memory), subjects(memory, *exhaust_after));
    out += "GRIND_NOTES: newest last; the operator's notes outrank the prompt above\n";
    for note in &memory.notes {
        let key = text::head(note.key.as_deref().unwrap_or_default(), 100);
        let source = if note.is_the_runners() { "runner" } else { "operator" };
        let _ = writeln!(out, "{key}\t{}\t(from the {source})", text::head(note.said(), 1000));
    }
    out += PROTOCOL;
    if let Some(why) = dropped {
        out += "\nThe last iteration's work was dropped:\n";
        out.extend(why.lines().map(|line| format!("  {line}\n")));
    }
    out
}

/// The keys come first, since a floor whose key is missing will be tried again. The reasons get what room is left. Of
/// both, the newest are shown.
fn floors(memory: &Memory) -> String {
    let mut newest: Vec<_> = memory.floors.iter().collect();
    newest.sort_unstable_by_key(|(_, floor)| Reverse(floor.filed_at));
    let mut room = FLOOR_BYTES;
    let mut fits = |size: usize| room.checked_sub(size).map(|left| room = left).is_some();
    newest.retain(|(key, _)| fits(key.len() + 2));
    let (mut rows, mut is_cut) = (Vec::new(), newest.len() < memory.floors.len());
    for (key, floor) in newest {
        let why = Some(text::head(&floor.why, EXCERPT)).filter(|why| fits(why.len()));
        is_cut |= why.is_none();
        rows.push(format!("{key}\t{}\n", why.unwrap_or_default()));
    }
    rows.sort();
    if is_cut {
        let (shown, all) = (rows.len(), memory.floors.len());
        rows.push(format!(
            "({shown} of {all} floors, some without their reason: `\"$GRIND_SH\" floors` lists all)\n"
        ));
    }
    rows.concat()
}

/// The newest subjects, and the newest of them last.
fn subjects(memory: &Memory, exhaust_after: u64) -> String {
    let mut subjects: Vec<_> = memory.subjects.iter().collect();
    subjects.sort_unstable_by_key(|(_, subject)| subject.seen_at);
    let mut rows = String::new();
    for (name, subject) in &subjects[subjects.len().saturating_sub(SUBJECTS)..] {
        let (name, attempts, progress) = (text::head(name, EXCERPT), subject.attempts, subject.progress);
        let standing = if (1..=attempts).contains(&exhaust_after) { "EXHAUSTED" } else { "open" };
        let _ = writeln!(
            rows,
            "{name}\tattempts={attempts}\tprogress={progress}\t{standing}\tlast={}",
            subject.last
        );
    }
    rows
}

// The flags of `grind.sh run` that a campaign has no use for. They are known, so that a refusal can say what to use.
// A doc comment here would become the summary of the verb.
#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct GrindFlags {
    #[arg(long, hide = true)]
    notify_to: Option<String>,
    #[arg(long, hide = true)]
    push: bool,
    #[arg(long, hide = true)]
    budget_total: Option<u64>,
    /// A campaign never writes grind's event stream, so this holds already.
    #[arg(long = "no-events", hide = true)]
    _no_events: bool,
}

impl GrindFlags {
    pub fn refuse(&self) -> Result<()> {
        let (flag, instead) = if self.notify_to.is_some() {
            ("--notify-to", "use --notify CMD, with a command that sends $GRIND_STATE to that session")
        } else if self.push {
            ("--push", "use --notify CMD, with a command that sends $GRIND_STATE to your phone")
        } else if self.budget_total.is_some_and(|tokens| tokens > 0) {
            (
                "--budget-total",
                "use --max-tokens, which counts plain input and output tokens, for one invocation",
            )
        } else {
            return Ok(());
        };
        Err(Error::usage(format_args!("grind's {flag} is not supported"), instead))
    }
}
