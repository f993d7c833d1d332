//! Starts the command: gives it its streams, takes its rights away, and calls `exec`.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::process::{self, Pid};
use rustix::stdio;

use super::calls::Listener;
use super::step::OrFault;
use super::{restrict, sys};
use crate::fence::spec::{Fault, FaultKind, HelperEvent, Spec, Terminal};
use crate::fence::wire;

const NO_LISTENER: &str =
    "this host refuses a seccomp listener, so only --backend copy can rename the project's folders";

pub(super) struct Launch<'a> {
    pub spec: &'a Spec,
    pub namespaces: bool,
    pub input: Option<BorrowedFd<'a>>,
    pub terminal: Option<BorrowedFd<'a>>,
    pub parent: &'a UnixStream,
    /// The system calls that pid 1 is to see first.
    pub held: &'a [libc::c_long],
}

impl Launch<'_> {
    pub fn start(&self) -> Result<(Pid, Listener), Fault> {
        let (from_command, to_init) = UnixStream::pair().step(FaultKind::Other, "make a socket pair")?;
        let mut start = || {
            if let Err(fault) = self.become_command(&to_init) {
                let _ = wire::send(self.parent, &HelperEvent::Fault(fault), None);
            }
        };
        // The C library copies the list of arguments onto the stack to run a script that has no `#!`.
        let stack_size = (512 << 10) + self.spec.argv.len() * size_of::<usize>();
        // A held `exec` waits for pid 1, which therefore must not wait for it.
        let command = if self.held.contains(&libc::SYS_execve) {
            fork(&mut start)
        } else {
            sys::vfork(stack_size, &mut start)
        };
        let command = command.step(FaultKind::Other, "start the command")?;
        drop(to_init);
        let sent = wire::receive::<()>(&from_command).step(FaultKind::Other, "take the listener")?;
        Ok((command, Listener::new(sent.and_then(|((), listener)| listener))))
    }

    fn become_command(&self, init: &UnixStream) -> Result<(), Fault> {
        let &Self { spec, namespaces, input, terminal, parent, held } = self;
        let report = |event| wire::send(parent, &event, None).step(FaultKind::Other, "report");
        attach_streams(spec, input, terminal).step(FaultKind::Other, "set up the standard streams")?;
        sys::reset_signals();
        restrict::set_rlimits(&spec.bounds, namespaces).step(FaultKind::Other, "set limits")?;
        process::chdir(&spec.cwd).step(FaultKind::Other, format_args!("enter {}", spec.cwd.display()))?;
        if let Some(rules) = &spec.rules {
            let (landlock_abi, listener) = restrict::confine(spec, rules, namespaces, held)?;
            if listener.is_none() && !held.is_empty() {
                report(HelperEvent::Note(NO_LISTENER.into()))?;
                report(HelperEvent::Hint(NO_LISTENER.into()))?;
            }
            wire::send(init, &(), listener.as_ref().map(AsFd::as_fd))
                .step(FaultKind::Other, "pass on the listener")?;
            report(HelperEvent::Restricted { landlock_abi })?;
        }
        let Some((program, args)) = spec.argv.split_first() else { return Ok(()) };
        let error = Command::new(program).args(args).env_clear().envs(spec.env.iter().cloned()).exec();
        report(HelperEvent::NotStarted(error.raw_os_error().unwrap_or(libc::EINVAL)))
    }
}

fn fork(work: &mut dyn FnMut()) -> std::io::Result<Pid> {
    if let Some(child) = sys::fork()? {
        return Ok(child);
    }
    work();
    sys::exit(0)
}

fn attach_streams(
    spec: &Spec,
    input: Option<BorrowedFd<'_>>,
    terminal: Option<BorrowedFd<'_>>,
) -> rustix::io::Result<()> {
    process::setpgid(None, None)?;
    let null = || rustix::fs::open("/dev/null", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    input.map_or_else(|| stdio::dup2_stdin(null()?), stdio::dup2_stdin)?;
    if let (Some(terminal), Some(Terminal { streams, .. })) = (terminal, spec.terminal) {
        rustix::termios::tcsetpgrp(terminal, process::getpid())?;
        let attach = [stdio::dup2_stdin, stdio::dup2_stdout, stdio::dup2_stderr];
        attach
            .iter()
            .zip(streams)
            .filter(|(_, wanted)| *wanted)
            .try_for_each(|(attach, _)| attach(terminal))?;
    }
    Ok(())
}
