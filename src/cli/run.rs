//! `run`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use super::console::{Console, Tone};
use super::invocation::Invocation;
use super::render;
use crate::fence::{End, Input, Job, Program, PublishedPort, Stream};
use crate::ops::{self, RunReport, Venue};
use crate::project::Options;
use crate::support::error::{Context as _, Result};
use crate::support::escapes::EscapeFilter;
use crate::support::text;

#[derive(clap::Args)]
pub(super) struct RunArgs {
    /// Work in the lasting scratch of this name, which is made if need be
    #[arg(long, value_name = "NAME")]
    scratch: Option<String>,
    /// Start a new scratch from this branch or commit, without your uncommitted work
    #[arg(long, value_name = "REF", requires = "scratch")]
    from: Option<String>,
    /// From now on, keep the scratch on its base when the project changes
    #[arg(long, requires = "scratch")]
    pin: bool,
    /// Write full-log.txt and result.json here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Make a port of the fence reachable on the host's loopback
    #[arg(long, value_name = "[HOST_PORT:]PORT")]
    publish: Vec<PublishedPort>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

/// Unbuffered, and patient with a descriptor that someone has made non-blocking.
fn write_all(fd: std::os::fd::BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {
                _ = poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None)
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Passes a command's output on. Under `--json`, standard output is kept for the report.
pub(super) fn pass_on(console: Console) -> impl FnMut(Stream, &[u8]) -> io::Result<()> {
    let mut ends = [rustix::stdio::stdout(), rustix::stdio::stderr()]
        .map(|fd| (fd, fd.is_terminal().then(EscapeFilter::default)));
    move |stream, bytes| match &mut ends[usize::from(stream == Stream::Stderr || console.json)] {
        (fd, Some(filter)) => write_all(*fd, &filter.pass(bytes)),
        (fd, None) => write_all(*fd, bytes),
    }
}

pub(super) fn run(context: &Invocation, args: RunArgs) -> Result<u8> {
    let console = context.console;
    let mut runner = ops::open_runner(context.project()?, args.options, &context.control)?;
    let out = args.out.map(|out| runner.project.name_output(&out)).transpose()?;
    let log = match &out {
        Some(out) => Some(
            std::fs::create_dir_all(out)
                .map(|()| out.join("full-log.txt"))
                .context(format_args!("make {}", out.display()))?,
        ),
        None if console.json => {
            ops::prune(&runner.project);
            Some(runner.project.store.log("run")?)
        }
        None => None,
    };
    let mut job = Job {
        cwd: runner.project.cwd.clone(),
        input: Input::Attached,
        publish: args.publish,
        ..runner.job(Program::Argv(args.command), None)
    };
    // Someone at a terminal ends a command themselves.
    job.time = job.time.filter(|_| {
        runner.options.timeout.is_some() || !io::stdin().is_terminal() || !io::stdout().is_terminal()
    });
    context.control.cancel.on_signals(&[
        libc::SIGINT,
        libc::SIGTERM,
        libc::SIGHUP,
        libc::SIGQUIT,
        libc::SIGUSR1,
        libc::SIGUSR2,
    ])?;
    let venue = args.scratch.as_deref().map_or(Venue::Throwaway, |name| Venue::Scratch {
        name,
        pin: args.pin,
        from: args.from.as_deref(),
    });
    let report = ops::run(&runner, &job, venue, log, &mut pass_on(console))?;
    if let Some(path) = out.map(|out| out.join("result.json")) {
        serde_json::to_vec_pretty(&report)
            .map_err(io::Error::from)
            .and_then(|json| std::fs::write(&path, json))
            .context(format_args!("write {}", path.display()))?;
    }
    if console.json {
        console.print_json(&report)
    } else {
        remark(context, &job, &report)
    }
    Ok(report.exit_code as u8)
}

fn remark(context: &Invocation, job: &Job, report: &RunReport) {
    let console = context.console;
    let notes = report.isolation.iter().flat_map(render::degradation);
    report.warnings.iter().cloned().chain(notes).for_each(|warning| console.warn(&warning));
    if let Some(end @ (End::TimedOut | End::Limit(_) | End::NotStarted(_))) = report.end {
        console.tell(Tone::Bad, "sandbox", &format!("{} {end}", text::head(&job.program.line(), 80)));
    }
    report.hints.iter().for_each(|hint| console.hint(hint));
    if !report.dropped.is_empty() {
        console.tell(
            Tone::Faint,
            "sandbox",
            &format!("dropped writes: {}", text::some(&report.dropped).replace('\n', "\\n")),
        );
    }
    if let Some(name) = &report.scratch {
        console.tell(Tone::Faint, "sandbox", &format!("kept as {name}; `sandbox diff {name}` shows it"));
    }
}
