//! `list`.

use std::time::{Duration, Instant};

use console::Key;
use indicatif::HumanBytes;

use super::console::{Brush, Tone};
use super::exit::Status;
use super::invocation::Invocation;
use super::render;
use super::screen::{Event, Screen};
use crate::ops::agent::Activity;
use crate::ops::{self, InBin, Listed, Listing, ScratchState};
use crate::support::error::Result;
use crate::support::text;

type Cell = (Option<Tone>, String);

#[derive(clap::Args)]
pub(super) struct ListArgs {
    /// Those of every project
    #[arg(long)]
    all: bool,
    /// Those that `sandbox restore` can bring back
    #[arg(long)]
    bin: bool,
    /// Keep the list on the screen; without a terminal, print it again whenever it changes
    #[arg(long)]
    watch: bool,
}

pub(super) fn list(context: &Invocation, args: &ListArgs) -> Result<Status> {
    let console = context.console;
    let read = || -> Result<Listing> {
        let projects = if args.all {
            ops::all_projects(&context.host, &context.control)?
        } else {
            vec![context.project()?]
        };
        Ok(if args.bin { Listing::of_bins(&projects) } else { Listing::of(&projects) })
    };
    let print = |listing: &Listing| {
        console.show(listing, || {
            listing.warnings.iter().for_each(|warning| console.warn(warning));
            table(console.out, listing, args.all)
        })
    };
    if !args.watch {
        print(&read()?);
        return Ok(Status::Green);
    }
    let screen = (Screen::is_possible() && !console.json)
        .then(|| Screen::enter(&context.control.cancel))
        .transpose()?;
    let mut last = None;
    loop {
        let (start, listing) = (Instant::now(), read()?);
        // A large project is not to keep a core busy.
        let pause = (start.elapsed() * 10).max(Duration::from_secs(1));
        let Some(screen) = &screen else {
            let state = serde_json::to_string(&listing).ok();
            (state != std::mem::replace(&mut last, state.clone())).then(|| print(&listing));
            if is_unheard() || context.control.cancel.sleep(pause).is_err() {
                return Ok(Status::Green);
            }
            continue;
        };
        let title = console.out.paint(
            Tone::Faint,
            &format!(
                "{}; q quits",
                if listing.scratches.is_empty() { "no scratch yet" } else { "first those that need you" }
            ),
        );
        let rows = table(console.out, &listing, args.all) + &text::visible(&listing.warnings.join("\n"));
        screen.draw([title].into_iter().chain(rows.lines().map(String::from)));
        if matches!(screen.next(Some(pause)), Event::End | Event::Key(Key::Char('q') | Key::Escape)) {
            return Ok(Status::Green);
        }
    }
}

/// Whether the reader of our output has gone.
fn is_unheard() -> bool {
    let mut out =
        [rustix::event::PollFd::from_borrowed_fd(rustix::stdio::stdout(), rustix::event::PollFlags::empty())];
    rustix::event::poll(&mut out, Some(&Default::default())) == Ok(1)
}

fn table(brush: Brush, listing: &Listing, with_projects: bool) -> String {
    let whose = |project: &String| with_projects.then(|| (None, project.clone()));
    let kept = listing
        .scratches
        .iter()
        .map(|listed| whose(&listed.project).into_iter().chain(cells(listed)).collect());
    let binned = listing.bin.iter().flatten().map(|InBin { name, project, reason, since, disk_bytes }| {
        let cells = [name.clone(), (*reason).into(), since.clone(), HumanBytes(*disk_bytes).to_string()];
        whose(project).into_iter().chain(cells.map(|cell| (None, cell))).collect()
    });
    render::table(brush, &Vec::from_iter(kept.chain(binned)))
}

fn cells(listed: &Listed) -> [Cell; 7] {
    let Listed { name, state, verdict, activity, since, saved, files, added, removed, .. } = listed;
    // For an agent, the next cell says that it runs.
    let state = if *state == ScratchState::Running && activity.is_some() {
        text::word(verdict)
    } else {
        text::word(state)
    };
    let tone = match &*state {
        "green" => Tone::Good,
        "red" | "conflict" => Tone::Bad,
        _ => Tone::Caution,
    };
    let age = |time: &String| {
        short(humantime::parse_rfc3339(time).ok().and_then(|time| time.elapsed().ok()).unwrap_or_default())
    };
    let doing = activity.zip(since.as_ref()).map_or(format!("saved {}", age(saved)), |(activity, since)| {
        format!("{} {}", text::word(&activity), age(since))
    });
    let list = |label: &str, names: &Vec<String>| {
        (!names.is_empty()).then(|| format!("{label} {}", text::some(names)))
    };
    let notes = [
        list("refused:", &listed.refused_hosts),
        list("overlaps", &listed.overlaps),
        listed.pinned.map(|why| format!("pinned: {why}")),
        listed.failure.clone(),
    ];
    [
        (None, name.clone()),
        (Some(tone), state),
        ((*activity == Some(Activity::Waiting)).then_some(Tone::Strong), doing),
        (None, listed.branch.clone().unwrap_or_default()),
        (None, format!("{} +{added} -{removed}", text::count(*files, "file"))),
        (Some(Tone::Faint), HumanBytes(listed.disk_bytes).to_string()),
        (None, Vec::from_iter(notes.into_iter().flatten()).join("; ")),
    ]
}

/// In its largest unit alone.
fn short(time: Duration) -> String {
    let units = [(86_400, 'd'), (3_600, 'h'), (60, 'm')];
    let (size, letter) = units.into_iter().find(|(size, _)| time.as_secs() >= *size).unwrap_or((1, 's'));
    format!("{}{letter}", time.as_secs() / size)
}
