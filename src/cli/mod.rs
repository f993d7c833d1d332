//! The command line: a file for each verb, rendering, and one table of exit codes. Only this layer reads the
//! environment and decides what the terminal shows.

mod agent;
mod apply;
mod args;
mod batch;
mod check;
mod ci;
mod commit;
mod console;
mod diff;
mod exit;
mod gc;
mod generate;
mod hook;
mod init;
mod invocation;
mod journal;
mod json_schema;
mod list;
mod loops;
mod mcp;
mod pager;
mod progress;
mod proposal_file;
mod question;
mod receipt;
mod render;
mod review;
mod run;
mod scratches;
mod screen;
mod stop_event;
mod trust;
mod undo;

use std::io::IsTerminal;

use args::{Cli, Verb};
use clap::{CommandFactory, Parser};
use console::Console;
pub(crate) use exit::Status;
use invocation::Invocation;

use crate::ops::agent::AGENT_CHANNEL;
use crate::ops::hook::HookAnswer;
use crate::project::presets::Preset;
use crate::support::error::{Error, Result};

/// Runs the command line, and gives its exit code.
pub(crate) fn main() -> u8 {
    if let Some(folder) = std::env::var_os(AGENT_CHANNEL).filter(|folder| !folder.is_empty()) {
        return agent::inside(folder.as_ref()).unwrap_or_else(refuse);
    }
    if let Some(verb) =
        ["run", "apply", "commit", "land", "verify"].into_iter().find(|verb| seems_to_be(verb))
    {
        crate::fence::start_early(verb == "run");
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return usage(&error),
    };
    let console = Console { verbose: cli.verbose, ..Console::new(cli.json) };
    let is_run = matches!(cli.verb, Verb::Run(_));
    dispatch(cli, console).unwrap_or_else(|error| {
        let exit = Status::of_error(&error);
        console.fail(error);
        if is_run && exit == Status::Fault { exit::RUN_FAULT } else { exit as u8 }
    })
}

/// A guess at the verb, for a command line that is not parsed yet or cannot be.
fn seems_to_be(verb: &str) -> bool {
    let mut args = std::env::args_os().skip(1);
    while let Some(arg) = args.next() {
        if arg == "-C" {
            args.next();
        } else if !arg.as_encoded_bytes().starts_with(b"-") {
            return arg == verb;
        }
    }
    false
}

fn dispatch(cli: Cli, console: Console) -> Result<u8> {
    let context = &Invocation::new(cli.folder, console)?;
    let exit = match cli.verb {
        Verb::Run(args) => return run::run(context, args),
        Verb::Agent(args) => agent::run(context, *args),
        Verb::Attach(args) => agent::steering::attach(context, &args),
        Verb::Stop(args) => agent::steering::stop(context, &args),
        Verb::Allow(args) => agent::steering::allow(context, &args),
        Verb::Tell(args) => agent::steering::tell(context, &args),
        Verb::Review(args) => match review::run(context, &args)? {
            review::Ending::Left(last) => Ok(last.as_deref().map_or(Status::Green, Status::of_report)),
            review::Ending::BackIn(name) => agent::back_in(context, name),
        },
        Verb::Show(args) => receipt::show(context, &args),
        Verb::Hook(args) => hook::run(context, args),
        Verb::Init(args) => init::run(context, &args),
        Verb::Check(args) => check::run(context, args),
        Verb::Apply(args) => apply::run(context, args),
        Verb::Verify(args) => apply::verify(context, args),
        Verb::List(args) => list::list(context, &args),
        Verb::Restore(args) => scratches::restore(context, &args),
        Verb::Diff(args) => diff::run(context, &args),
        Verb::Log(args) => scratches::log(context, &args),
        Verb::Rewind(args) => scratches::rewind(context, &args),
        Verb::Commit(args) => commit::commit(context, args),
        Verb::Rebase(args) => scratches::rebase(context, args),
        Verb::Discard(args) => scratches::discard(context, &args),
        Verb::Undo(args) => undo::run(context, &args),
        Verb::Gc(args) => gc::run(context, &args),
        Verb::Loop(args) => loops::run(context, *args),
        Verb::Replay(args) => loops::replay(context, args),
        Verb::Journal(args) => journal::run(context, args),
        Verb::Batch(args) => batch::run(context, &args),
        Verb::Mcp(args) => mcp::run(context, args),
        Verb::Schema(args) => generate::schema(context, &args),
        Verb::Completions(args) => generate::completions(context, &args, Cli::command()),
        Verb::Man(args) => generate::man(&args, Cli::command()),
        Verb::Trust(args) => trust::run(context, &args),
    };
    exit.map(|exit| exit as u8)
}

fn wants_json() -> bool {
    std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json")
}

/// Whether an agent waits for its stop hook's answer. It would take the exit code 2 for an order to go on.
fn is_stop_hook() -> bool {
    let names_preset = |arg: std::ffi::OsString| Preset::stop_hook(&arg.to_string_lossy()).is_ok();
    seems_to_be("hook") && std::env::args_os().any(names_preset) && !std::io::stdin().is_terminal()
}

/// Refuses a command line that was not parsed.
fn refuse(error: Error) -> u8 {
    let (console, exit) = (Console::new(wants_json()), Status::of_error(&error));
    if is_stop_hook() {
        console.print_json(&HookAnswer::of_error(&error));
        return Status::Green as u8;
    }
    console.fail(error);
    exit as u8
}

/// A refusal is one JSON object too, where that was asked for.
fn usage(error: &clap::Error) -> u8 {
    if error.use_stderr() && (wants_json() || is_stop_hook()) {
        let text = error.render().to_string();
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        return refuse(Error::usage(message.split_whitespace().collect::<Vec<_>>().join(" "), "see --help"));
    }
    let _ = error.print();
    if error.kind() == clap::error::ErrorKind::InvalidSubcommand {
        // These are eidolons' words, which its scripts look for.
        Console::new(false).hint("Unknown subcommand; `sandbox help` lists them");
    }
    if error.use_stderr() { Status::Refused as u8 } else { Status::Green as u8 }
}
