//! The operator's own commands, the gate and the notifier. They run on the host, with the operator's environment.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::Settings;
use super::compat::grind::Notice;
use crate::support::cancel::Cancel;
use crate::support::host::Host;
use crate::support::text;

const GATE_TIME: Duration = Duration::from_secs(600);
const NOTIFY_TIME: Duration = Duration::from_secs(30);

/// Gives whether it succeeded, and its last line that is not blank.
fn run(
    host: &Host,
    line: &str,
    env: &[(&str, String)],
    limit: Duration,
    cancel: Option<&Cancel>,
) -> io::Result<(bool, String)> {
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
    let end = String::from_utf8_lossy(&end[..size]);
    let last = end.split(['\n', '\r']).map(str::trim).rfind(|line| !line.is_empty());
    Ok((status.success(), last.map_or_else(|| format!("the gate is closed ({status})"), text::visible)))
}

/// Why the gate is closed, in at most 200 bytes; `None` if it is open.
pub(super) fn ask_gate(
    host: &Host,
    line: &str,
    time_left: Option<Duration>,
    cancel: &Cancel,
) -> Option<String> {
    let limit = time_left.map_or(GATE_TIME, |left| left.min(GATE_TIME));
    let (open, mut why) = run(host, line, &[], limit, Some(cancel))
        .unwrap_or_else(|error| (false, format!("the gate could not start: {error}")));
    while why.len() > 200 {
        why.pop();
    }
    (!open).then_some(why)
}

/// The notifier's failure changes nothing.
pub(crate) fn notify(host: &Host, settings: &Settings, notice: &Notice<'_>) {
    if let Some(line) = settings.notify.as_ref().filter(|line| *line != "none") {
        let journal = settings
            .journal
            .as_ref()
            .map(|path| host.cwd.join(path).to_string_lossy().into_owned())
            .unwrap_or_default();
        let _ = run(host, line, &notice.variables(journal), NOTIFY_TIME, None);
    }
}
