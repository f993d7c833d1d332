//! `batch`: jobs as JSON lines in, verdicts as JSON lines out, a few at a time and in bounded memory.

mod jobs;

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

pub(super) use jobs::BatchJob;
use jobs::{CommandLine, JobLine, lines};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::proposal_file::read_proposal;
use super::{Status, ci};
use crate::cli::invocation::Invocation;
use crate::fence::{Input, Program};
use crate::ops::commit::Selection;
use crate::ops::{self, Keep, Outcome, Report, Request, SCHEMA, Source};
use crate::project::Options;
use crate::project::policy::{Policy, PolicyFlags, Terms};
use crate::scratch::{Runner, Scratches};
use crate::support::digest::Digest;
use crate::support::error::{Context as _, Error, ErrorCode, ErrorKind, Result};
use crate::support::parallel::locked;
use crate::tree::Manifest;

#[derive(clap::Args)]
pub(super) struct BatchArgs {
    /// The jobs [default: standard input]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// Jobs at a time [default: the number of cores]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=256))]
    jobs: Option<u32>,
    /// Cancel the rest once one job is green
    #[arg(long)]
    first_green: bool,
    /// Land the green that comes first in the input
    #[arg(long)]
    commit: bool,
    /// Write a JUnit report, with a suite for each job
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print the digest that a job's `base` must equal here, and run nothing
    #[arg(long, conflicts_with_all = ["file", "commit"])]
    print_base: bool,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    options: Options,
}

/// One line of `sandbox batch`'s output.
#[derive(Serialize, JsonSchema)]
pub(super) struct Answer {
    id: Value,
    #[serde(flatten)]
    report: Report,
}

/// What `sandbox batch --print-base --json` prints.
#[derive(Serialize, JsonSchema)]
pub(super) struct BaseDigest {
    schema: u32,
    base: String,
}

struct Batch<'a> {
    context: &'a Invocation,
    args: &'a BatchArgs,
    /// Its stop request is for the jobs alone.
    runner: Runner,
    terms: Terms,
    /// The content digest, for as long as the stat digest stays the same.
    base: Mutex<Option<(Option<Digest>, Digest)>>,
    /// The green to land, held back until no earlier one can come.
    winner: Mutex<Option<(u64, Answer)>>,
    suites: Mutex<Vec<quick_junit::TestSuite>>,
}

/// Any verdict gives exit code 0, or a scheduler's retry could turn a flaky red into a green.
pub(super) fn run(context: &Invocation, args: &BatchArgs) -> Result<Status> {
    let (mut runner, terms) =
        context.judging(context.project()?, None, args.policy.clone(), args.options.clone())?;
    let file = args.file.as_ref().filter(|file| *file != "-");
    args.junit.iter().try_for_each(|path| runner.project.name_output(path).map(drop))?;
    if args.print_base {
        let base = BaseDigest { schema: SCHEMA, base: ops::content_digest(&runner.base()?)?.to_string() };
        context.console.show(&base, || format!("{}\n", base.base));
        return Ok(Status::Green);
    }
    Policy::new(&runner.project, &terms)?.require_check()?;
    let unreadable = |error| {
        Error::new(
            ErrorCode::JobsNotFound,
            format_args!("cannot read the jobs: {error}"),
            "name a file of JSON lines",
        )
    };
    let input: Box<dyn Read + Send> = match file {
        Some(file) => Box::new(File::open(file).map_err(unreadable)?),
        None => Box::new(io::stdin()),
    };
    context.stop_on_signals()?;
    let lines = Mutex::new(lines(input).context("start a thread")?);
    let batch = Batch {
        context,
        args,
        runner: runner.branch()?,
        terms: terms.clone(),
        base: Mutex::default(),
        winner: Mutex::default(),
        suites: Mutex::default(),
    };
    let jobs = args.jobs.map_or_else(crate::support::parallel::cores, |jobs| jobs as usize);
    std::thread::scope(|scope| {
        (0..jobs).try_for_each(|_| {
            std::thread::Builder::new().spawn_scoped(scope, || batch.work(&lines)).map(drop)
        })
    })
    .context("start a thread")?;
    context.control.cancel.check()?;

    if let Some((_, Answer { id, report })) = locked(&batch.winner).take() {
        let selection = Selection::exactly(report.change.as_ref().map(|change| change.digest.clone()));
        let landed = ops::commit::commit(
            &runner,
            report.scratch().unwrap_or_default(),
            &terms,
            &Default::default(),
            &selection,
        );
        let report =
            if landed.committed && landed.checks.is_empty() { report.landed(&landed) } else { landed };
        batch.emit(&Answer { id, report });
    }
    args.junit
        .iter()
        .try_for_each(|path| ci::write_junit(path, std::mem::take(&mut locked(&batch.suites))))?;
    Ok(Status::Green)
}

impl Batch<'_> {
    fn work(&self, lines: &Mutex<Receiver<JobLine>>) {
        while !self.context.control.cancel.raised() {
            let next = locked(lines).recv_timeout(Duration::from_millis(100));
            match next {
                Ok((number, line)) => self.answer(number, line),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn answer(&self, number: u64, line: Result<Vec<u8>>) {
        let bad = |problem: &dyn std::fmt::Display| {
            Error::new(
                ErrorCode::BadJob,
                format_args!("line {number}: {problem}"),
                "send one JSON object for each line",
            )
        };
        let value = line.and_then(|line| {
            serde_json::from_slice::<Value>(&crate::support::text::decode_input(&line))
                .map_err(|error| bad(&error))
        });
        let id = value.as_ref().ok().and_then(|value| value.get("id")).cloned().unwrap_or(number.into());
        let job =
            value.and_then(|value| serde_path_to_error::deserialize(value).map_err(|error| bad(&error)));
        let mut report = job.and_then(|job| self.attempt(job, &bad)).unwrap_or_else(Report::from);
        if report.error.as_ref().is_some_and(|error| error.kind == ErrorKind::Stopped) {
            // A job that a signal cut short has no verdict, so that another worker can give it one.
            if self.context.control.cancel.raised() {
                return;
            }
            report = Error::new(
                ErrorCode::Cancelled,
                "another job was green first",
                "drop --first-green to judge them all",
            )
            .into();
        }
        let mut answer = Answer { id, report };
        if answer.report.verdict == Outcome::Green && self.args.first_green {
            self.runner.control.cancel.raise();
        }
        if answer.report.verdict == Outcome::Green && self.args.commit {
            let mut winner = locked(&self.winner);
            match winner.as_mut() {
                None => return *winner = Some((number, answer)),
                Some(best) if number < best.0 => answer = std::mem::replace(best, (number, answer)).1,
                Some(_) => {}
            }
            answer
                .report
                .scratch
                .take()
                .into_iter()
                .for_each(|name| Scratches(&self.runner.project.store).remove(&name));
        }
        self.emit(&answer);
    }

    fn attempt(&self, job: BatchJob, bad: &dyn Fn(&dyn std::fmt::Display) -> Error) -> Result<Report> {
        self.runner.control.cancel.check()?;
        let BatchJob { proposal, proposal_file, command, base, .. } = job;
        if [proposal.is_some(), proposal_file.is_some(), command.is_some()]
            .iter()
            .filter(|given| **given)
            .count()
            != 1
        {
            return Err(bad(&"give exactly one of `proposal`, `proposal_file` and `command`"));
        }
        base.iter().try_for_each(|base| self.check_base(base))?;
        // As a path, `-` cannot take our own input.
        let read = proposal_file.map(|file| read_proposal(&self.context.host.cwd.join(file))).transpose()?;
        let bytes = read.or(proposal.map(String::into_bytes)).unwrap_or_default();
        let source = match command {
            None => Source::Edits(&bytes, None),
            Some(CommandLine::Shell(line)) => Source::Command(Program::Shell(line), Input::Null),
            Some(CommandLine::Argv(argv)) if argv.is_empty() => return Err(bad(&"`command` is empty")),
            Some(CommandLine::Argv(argv)) => {
                Source::Command(Program::Argv(argv.into_iter().map(Into::into).collect()), Input::Null)
            }
        };
        let keep = if self.args.commit { Keep::Green } else { Keep::Nothing };
        Ok(ops::apply(
            &self.runner.branch()?,
            &Request {
                source,
                grants: Default::default(),
                terms: self.terms.clone(),
                keep,
                pin: false,
                landing: None,
            },
        ))
    }

    fn check_base(&self, wanted: &str) -> Result<()> {
        let base = self.runner.base()?;
        let (stat, mut known) = (base.manifest().ok().map(Manifest::digest), locked(&self.base));
        let content = known
            .filter(|(earlier, _)| *earlier == stat)
            .map_or_else(|| ops::content_digest(&base), |(_, content)| Ok(content))?;
        *known = Some((stat, content));
        if content.to_string() == wanted {
            return Ok(());
        }
        let message = format!("the job is for another base than this tree's, {content}");
        Err(Error::new(
            ErrorCode::WrongBase,
            message,
            "bring this checkout to the same files as the one that made the job",
        ))
    }

    fn emit(&self, answer: &Answer) {
        self.context.console.print_json(answer);
        if self.args.junit.is_some() {
            let name = answer.id.as_str().map_or_else(|| answer.id.to_string(), String::from);
            locked(&self.suites).push(ci::suite(&name, &answer.report));
        }
    }
}
