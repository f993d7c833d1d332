//! `diff`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use super::console::{Brush, Tone};
use super::invocation::Invocation;
use super::scratches::Name;
use super::{Status, pager};
use crate::cli::render;
use crate::ops::{self, Diff, FileStat};
use crate::scratch::Kept;
use crate::support::error::{Context as _, Result};
use crate::support::text;
use crate::tree::{Change, Globs, write_patch};

/// The most of a diff that is held in memory, for JSON or a terminal.
const MOST: usize = 256 << 20;
const WIDEST_BAR: usize = 30;

#[derive(clap::Args)]
pub(super) struct DiffArgs {
    #[command(flatten)]
    name: Name,
    /// Only these files, folders or globs
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    #[arg(last = true, hide = true)]
    after_dashes: Vec<String>,
    /// Only count the lines that each file gains and loses
    #[arg(long)]
    stat: bool,
    /// Open it in your `git difftool`, as two folders; edits to the new side go into the scratch
    #[arg(long, conflicts_with_all = ["stat", "json"])]
    tool: bool,
}

pub(super) fn run(context: &Invocation, args: &DiffArgs) -> Result<Status> {
    let (project, console) = (context.project()?, context.console);
    // As with git, the first word is a path if it names no scratch and can only be one.
    let is_path = |word: &str| {
        word.contains(['/', '*']) || project.host.resolve(Path::new(word)).symlink_metadata().is_ok()
    };
    let first = args.name.given();
    let (Kept { name, change, .. }, first_path) = match ops::load_scratch(&project, first) {
        Err(_) if first.is_some_and(is_path) => (ops::load_scratch(&project, None)?, first),
        kept => (kept?, None),
    };

    let paths = first_path.into_iter().chain(args.paths.iter().chain(&args.after_dashes).map(String::as_str));
    let only = Globs::new(paths.map(|path| project.rooted(path)))?;
    let change = change.only(|path| only.is_empty() || only.matches(path));
    if args.tool {
        let edited = ops::difftool::open(&project, &name, &change, &context.control)?;
        if !edited.is_empty() {
            console.print(&format!(
                "scratch {name} has your edits to {}\n",
                render::one_line(&text::some(edited))
            ));
        }
    } else if args.stat {
        let diff = Diff::stat_of(name, &change)?;
        let files = Vec::from_iter(diff.stat.iter().flatten().map(|file| (String::new(), file)));
        if console.json {
            console.print_json(&diff)
        } else {
            pager::page(context, &stat(console.out, &files, usize::MAX))
        }
    } else if console.json {
        console.print_json(&Diff::of(name, &change, MOST)?);
    } else {
        print(context, name, &change)?;
    }
    Ok(Status::Green)
}

/// Exactly, unless it goes to a terminal, which must not obey what a file holds.
pub(super) fn print(context: &Invocation, name: String, change: &Change) -> Result<()> {
    if io::stdout().is_terminal() {
        let diff = text::visible(&Diff::of(name, change, MOST)?.diff);
        pager::page(
            context,
            &diff.lines().map(|line| coloured(context.console.out, line) + "\n").collect::<String>(),
        );
        return Ok(());
    }
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write_patch(change, &mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("print the diff"),
        _ => Ok(()),
    }
}

fn coloured(brush: Brush, line: &str) -> String {
    match line.as_bytes().first() {
        Some(b'+') => brush.paint(Tone::Good, line),
        Some(b'-') => brush.paint(Tone::Bad, line),
        Some(b'@') => brush.paint(Tone::Caution, line),
        Some(b' ') | None => line.into(),
        _ => brush.paint(Tone::Faint, line),
    }
}

/// Each file comes with a label, which may be empty. At most `most_rows` are listed.
pub(super) fn stat(brush: Brush, labelled: &[(String, &FileStat)], most_rows: usize) -> String {
    let files = || labelled.iter().map(|(_, file)| *file);
    let name = |file: &FileStat| {
        render::one_line(
            &file.from.as_ref().map_or(file.path.clone(), |from| format!("{from} => {}", file.path)),
        )
    };
    let lines = |file: &FileStat| file.added.zip(file.removed);
    let width = files().take(most_rows).map(|file| name(file).chars().count()).max().unwrap_or(0).min(80);
    let most = files().filter_map(lines).map(|(added, removed)| added + removed).fold(WIDEST_BAR, usize::max);
    let bar =
        |tone, sign: &str, count: usize| brush.paint(tone, &sign.repeat((count * WIDEST_BAR).div_ceil(most)));
    let row = |file: &FileStat| match lines(file) {
        Some((added, removed)) => {
            let bars = bar(Tone::Good, "+", added) + &bar(Tone::Bad, "-", removed);
            format!(" {:width$} | {:>4} {bars}\n", name(file), added + removed)
        }
        None => format!(" {:width$} |  Bin\n", name(file)),
    };
    let (added, removed) =
        files().filter_map(lines).fold((0, 0), |sum, file| (sum.0 + file.0, sum.1 + file.1));
    let label = |label: &String| {
        if label.is_empty() { String::new() } else { brush.paint(Tone::Faint, &format!("{label:>9}")) }
    };
    let mut rows: String =
        labelled.iter().take(most_rows).map(|(own, file)| label(own) + &row(file)).collect();
    if labelled.len() > most_rows {
        rows += &format!(" and {} more\n", labelled.len() - most_rows);
    }
    let (count, added, removed) = (
        text::count(labelled.len(), "file"),
        text::count(added, "insertion"),
        text::count(removed, "deletion"),
    );
    format!("{rows} {count} changed, {added}(+), {removed}(-)\n")
}
