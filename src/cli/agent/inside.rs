//! The command line inside an agent's scratch. It opens no project, and can only ask the supervisor for a verdict.

use std::path::Path;

use clap::Parser;

use super::reply::Reply;
use crate::cli::console::Console;
use crate::cli::{Status, stop_event};
use crate::ops::agent::{Activity, Question, announce};
use crate::ops::hook::{HookAnswer, StopEvent};
use crate::project::presets::Preset;
use crate::support::document;
use crate::support::error::{Error, ErrorCode, Result};

/// You are in an agent's scratch. The user has chosen the checks, and lands the work once you have ended
#[derive(Parser)]
#[command(name = "sandbox", version)]
struct InsideCli {
    /// Print one JSON object on standard output
    #[arg(long, global = true)]
    json: bool,
    #[arg(long, global = true, hide = true)]
    verbose: bool,
    #[command(subcommand)]
    verb: InsideVerb,
}

#[derive(clap::Subcommand)]
enum InsideVerb {
    /// Run the project's checks on this scratch, and print what fails. It exits with 0 on a green, and 1 on a red
    Verify,
    /// Answer the stop hook of an agent program
    Hook { preset: String },
    /// Tell the user whether this agent works or waits for them
    Activity { state: Activity },
}

/// `folder` is the channel's. Gives the exit code, or the refusal of a command line that has no place here.
pub(in crate::cli) fn inside(folder: &Path) -> Result<u8> {
    let cli = match InsideCli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => {
            let message = "inside an agent's scratch, sandbox offers only `verify`, `hook PRESET` and `activity`, and no flag but --json";
            let hint =
                "`sandbox verify` runs the checks; the user chooses them and lands the work from outside";
            return Err(Error::new(ErrorCode::InsideAgent, message, hint));
        }
        Err(help) => {
            let _ = help.print();
            return Ok(Status::Green as u8);
        }
    };
    let console = Console::new(cli.json);
    let ask = |question: Question| document::json::<Reply>("the supervisor's answer", &question.ask(folder)?);
    match cli.verb {
        InsideVerb::Verify => {
            let told = ask(Question::Verify)?;
            console.show(&told.report, || told.assessment.words);
            Ok(told.exit)
        }
        InsideVerb::Hook { preset } => {
            let has_own_format = Preset::named(&preset)?.hook.is_some();
            let event = if has_own_format { stop_event::read() } else { Ok(StopEvent::default()) };
            let answer = event.and_then(|event| event.answer(ask(Question::Stop)?.assessment, folder));
            let answer = answer.unwrap_or_else(|error| HookAnswer::of_error(&error));
            // The answer matters more than this news.
            let _ = announce(
                folder,
                if matches!(answer, HookAnswer::Release { .. }) {
                    Activity::Waiting
                } else {
                    Activity::Working
                },
            );
            match &answer {
                _ if has_own_format || console.json => console.print_json(&answer),
                HookAnswer::Release { message } => console.print(&format!("{message}\n")),
                // Such a program reads it as a command that has failed.
                HookAnswer::Refusal { reason, .. } => {
                    console.print(&format!("{reason}\n"));
                    return Ok(Status::Red as u8);
                }
            }
            Ok(Status::Green as u8)
        }
        InsideVerb::Activity { state } => announce(folder, state).map(|()| Status::Green as u8),
    }
}
