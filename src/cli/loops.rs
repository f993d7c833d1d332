//! `loop` and `replay`.

use std::path::PathBuf;

use clap::Args as _;

use super::console::Tone;
use super::invocation::Invocation;
use super::{Status, render};
use crate::loops::{self, CampaignReport, Ending, Ledger, Notice, Replay, Settings};
use crate::ops;
use crate::project::Options;
use crate::project::policy::Terms;
use crate::support::error::{Error, Result};
use crate::support::text;

/// The groups of flags that `--help` explains. Of the others, which are borrowed from other tools or shared by all
/// verbs, it gives only the names.
const EXPLAINED: [Option<&str>; 4] = [None, Some("Common"), Some(loops::FIXER), Some(loops::BUDGET)];

#[derive(clap::Args)]
#[command(disable_help_flag = true, after_help = flags_by_name(), after_long_help = "")]
#[command(mut_args = |flag| { let is_apart = !EXPLAINED.contains(&flag.get_help_heading()); flag.hide_short_help(is_apart) })]
pub(super) struct LoopArgs {
    /// Print this; `sandbox help loop` explains every flag
    #[arg(short, long, action = clap::ArgAction::HelpShort)]
    help: (),
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    options: Options,
}

fn flags_by_name() -> String {
    let verb = Options::augment_args(Settings::augment_args(clap::Command::new("loop")));
    let mut flags: Vec<_> = verb.get_arguments().filter(|flag| !flag.is_hide_set()).collect();
    flags.retain(|flag| !EXPLAINED.contains(&flag.get_help_heading()));
    let groups = flags.chunk_by(|a, b| a.get_help_heading() == b.get_help_heading()).map(|group| {
        let names: String =
            group.iter().filter_map(|flag| Some(format!(" --{}", flag.get_long()?))).collect();
        format!("{}:{names}\n", group[0].get_help_heading().unwrap_or_default())
    });
    groups.collect()
}

#[derive(clap::Args)]
pub(super) struct ReplayArgs {
    /// The --out folder of a repair or a plan
    #[arg(value_name = "DIR", required_unless_present = "out")]
    ledger: Option<PathBuf>,
    #[arg(long, value_name = "DIR", conflicts_with = "ledger", hide = true)]
    out: Option<PathBuf>,
}

fn exit_of(result: &str, ending: Ending, error: Option<&Error>) -> Status {
    match (error, ending) {
        (Some(error), _) => Status::of_error(error),
        (_, Ending::Done) => Status::Green,
        (_, Ending::Stopped) => Status::Stopped,
        _ if result == "budget" => Status::BudgetSpent,
        _ => Status::Held,
    }
}

pub(super) fn run(context: &Invocation, LoopArgs { mut settings, options, .. }: LoopArgs) -> Result<Status> {
    let ended = drive(context, &mut settings, options);
    let (state, exit) =
        ended.as_ref().map_or_else(|error| (error.kind.name(), Status::of_error(error)), |ended| *ended);
    loops::notify(&context.host, &settings, &Notice::Ended { state, exit: exit as u8 });
    ended.map(|(_, exit)| exit)
}

fn drive(
    context: &Invocation,
    settings: &mut Settings,
    mut options: Options,
) -> Result<(&'static str, Status)> {
    context.stop_on_signals()?;
    let mut project = context.project()?;
    (*settings, options) = loops::recall(&mut project, settings.clone(), options)?;
    settings.validate()?;
    let terms = Terms { once: settings.once, ..Terms::default() };
    let options = ops::recalled_options(&project, settings.scratch.as_deref(), options, &terms)?;
    let runner = context.runner(project, options)?;
    let console = context.console;
    if let Some((journal, prompt_file)) = settings.journal.as_ref().zip(settings.prompt_file.as_ref()) {
        let report = loops::campaign(runner, settings, journal, prompt_file)?;
        let CampaignReport { result, iterations, committed, scratch, warnings, error, ending, .. } = &report;
        let said = format!("after {}", text::count(*iterations as usize, "iteration"));
        console.show(&report, || {
            summary(context, (result, *ending), &said, *committed, scratch, warnings, error)
        });
        return Ok((result, exit_of(result, *ending, error.as_ref())));
    }
    let ledger = loops::repair(runner, settings)?;
    let Ledger { result, attempts_run, merged, scratch, error, ending, .. } = &ledger;
    console.show(&ledger, || {
        let attempts = format!("after {}", text::count(*attempts_run, "attempt"));
        let said = match ledger.cause.as_ref().filter(|_| error.is_none()) {
            Some(cause) => format!("{attempts}: {}", text::visible(cause)),
            None if ledger.already_green => "already_green, so nothing was repaired".into(),
            None => attempts,
        };
        let warnings = [&ledger.warnings[..], &render::degradation(&ledger.isolation)].concat();
        summary(context, (result, *ending), &said, *merged, scratch, &warnings, error)
            + &format!("ledger: {}\n", ledger.out_dir)
    });
    Ok((result, exit_of(result, *ending, error.as_ref())))
}

fn summary(
    context: &Invocation,
    (result, ending): (&str, Ending),
    said: &str,
    committed: bool,
    scratch: &Option<String>,
    warnings: &[String],
    error: &Option<Error>,
) -> String {
    warnings.iter().for_each(|warning| context.console.warn(warning));
    error.iter().for_each(|error| context.console.error(error));
    let result =
        context.console.out.paint(if ending == Ending::Done { Tone::Good } else { Tone::Bad }, result);
    let kept = scratch.as_ref().map(|name| format!("kept as {name}: `sandbox diff {name}` shows it, and `sandbox commit {name}` checks it and lands a green\n"));
    format!(
        "{result}: {said}; {}\n{}",
        if committed { "the work has landed" } else { "nothing has landed" },
        kept.unwrap_or_default()
    )
}

pub(super) fn replay(context: &Invocation, args: ReplayArgs) -> Result<Status> {
    let replay = Replay::of(&args.ledger.or(args.out).unwrap_or_default())?;
    context.console.show(&replay, || {
        let Replay { result, attempts_run, k, passk_determinism, integrity, attempts, .. } = &replay;
        let row = |attempt: &serde_json::Value| {
            let verdict = if attempt["passed"] == true { "pass" } else { "fail" };
            let words = ["phase", "rejected"].map(|key| attempt[key].as_str().unwrap_or_default()).join(" ");
            format!("  attempt {}: {verdict}, exit {}, {}\n", attempt["attempt"], attempt["exit_code"], words.trim())
        };
        let rows: String = attempts.iter().map(row).collect();
        text::visible(&format!("final: {result}\nattempts_run: {attempts_run}\n{rows}k: {k}\npassk_determinism: {passk_determinism}\nintegrity: {integrity}\n"))
    });
    Ok(if replay.integrity == Replay::MISMATCH { Status::BudgetSpent } else { Status::Green })
}
