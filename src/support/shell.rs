//! Runs a shell line of the user's own on the host, with their environment and within a time limit.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::cancel::Cancel;
use super::host::Host;

/// Gives how it ended, and the end of its output.
pub(crate) fn run(
    host: &Host,
    line: &str,
    env: &[(&str, String)],
    limit: Duration,
    cancel: Option<&Cancel>,
) -> io::Result<(ExitStatus, String)> {
    let output = File::from(rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC)?);
    let mut command = Command::new(host.which("bash").unwrap_or_else(|| "/bin/sh".into()));
    command
        .args(["-c", line])
        .env_clear()
        .envs(&host.vars)
        .envs(env.iter().cloned())
        .current_dir(&host.cwd)
        .process_group(0);
    let mut child =
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).spawn()?;
    let start = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if start.elapsed() > limit || cancel.is_some_and(Cancel::raised) {
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        }
        std::thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(50)),
        );
    };
    let mut end = vec![0; 64 << 10];
    let start = output.metadata()?.len().saturating_sub(end.len() as u64);
    let size = output.read_at(&mut end, start)?;
    Ok((status, String::from_utf8_lossy(&end[..size]).into_owned()))
}
