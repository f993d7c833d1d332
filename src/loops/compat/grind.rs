//! What the runners, notifiers and command lines of grind expect: the blocks of its prompt, its variables and its flags.
//! The records of its journal are in `journal`, since they are our own format too.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;

use crate::loops::journal::Memory;
use crate::support::text;

/// The script through which a runner reaches the journal.
pub(in crate::loops) const SCRIPT: &str = "grind.sh";
pub(crate) const JOURNAL_VARIABLE: &str = "GRIND_JOURNAL";

const SUBJECTS: usize = 30;
const FLOOR_BYTES: usize = 32 << 10;

/// One field of a row. It holds no tab or line end, so a record cannot pose as another row or block.
fn field(text: &str, most: usize) -> String {
    text::head(text, most).replace(char::is_control, " ")
}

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
    let mut out = format!(
        "{}\n\nGRIND_JOURNAL={}\nGRIND_SH={}\nGRIND_ITER={iteration}\n",
        start.trim_end(),
        journal.display(),
        script.display()
    );

    let mut floors: Vec<_> = memory.floors.iter().collect();
    floors.sort_unstable_by_key(|(_, floor)| Reverse(floor.filed_at));
    let mut room = FLOOR_BYTES;
    let fitting = |row: &String| room.checked_sub(row.len()).map(|left| room = left).is_some();
    let mut rows: Vec<_> = floors
        .iter()
        .map(|(key, floor)| format!("{}\t{}\n", field(key, 200), field(&floor.why, 200)))
        .take_while(fitting)
        .collect();
    rows.sort();
    let _ = write!(out, "GRIND_FLOORS:\n{}", rows.concat());
    if rows.len() < floors.len() {
        let _ = writeln!(
            out,
            "({} older floors: `$GRIND_SH floors --journal $GRIND_JOURNAL` lists all)",
            floors.len() - rows.len()
        );
    }

    out += "GRIND_SUBJECTS:\n";
    let mut subjects: Vec<_> = memory.subjects.iter().collect();
    subjects.sort_unstable_by_key(|(_, subject)| Reverse(subject.seen_at));
    for (name, subject) in subjects.into_iter().take(SUBJECTS) {
        let standing =
            if *exhaust_after > 0 && subject.attempts >= *exhaust_after { "EXHAUSTED" } else { "open" };
        let _ = writeln!(
            out,
            "{}\tattempts={}\tprogress={}\t{standing}\tlast={}",
            field(name, 200),
            subject.attempts,
            subject.progress,
            field(&subject.last, 200)
        );
    }

    out += "GRIND_NOTES: newest last; the operator's notes outrank the prompt above\n";
    for note in &memory.notes {
        let _ = writeln!(
            out,
            "{}\t{}\t(from the {})",
            field(note.key.as_deref().unwrap_or_default(), 100),
            field(note.said(), 1000),
            if note.is_the_runners() { "runner" } else { "operator" }
        );
    }

    out += "\nWork stays only if it passes the keep check, and progress counts only with work that stays. Record it with:\n";
    out += "\"$GRIND_SH\" append --journal \"$GRIND_JOURNAL\" '{\"kind\":\"progress\",\"note\":\"what you did\"}'\n";
    if let Some(why) = dropped {
        out += "\nThe last iteration's work was dropped:\n";
        out.extend(why.lines().map(|line| format!("  {line}\n")));
    }
    out
}
