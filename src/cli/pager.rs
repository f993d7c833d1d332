//! Shows long text through the pager that the user has chosen for git.

use std::io::{self, IsTerminal, Write};
use std::process::{Command, Stdio};

use super::invocation::Invocation;
use crate::support::cancel::Cancel;

/// Text that fits the terminal, or that goes elsewhere, is only printed.
pub(super) fn page(context: &Invocation, text: &str) {
    let rows = rustix::termios::tcgetwinsize(io::stdout()).map(|size| usize::from(size.ws_row));
    let is_long =
        io::stdin().is_terminal() && rows.is_ok_and(|rows| rows > 0 && text.lines().nth(rows - 1).is_some());
    if !is_long || run(context, text).is_none() {
        context.console.print(text);
    }
}

fn run(context: &Invocation, text: &str) -> Option<()> {
    let folder = context.host.cwd.join(context.folder.clone().unwrap_or_default());
    let asked = Command::new("git").args(["var", "GIT_PAGER"]).current_dir(folder).output().ok();
    let line = asked.and_then(|asked| String::from_utf8(asked.stdout).ok()).unwrap_or("less".into());
    let mut pager = Command::new("sh");
    pager.args(["-c", line.trim()]).stdin(Stdio::piped());
    pager.envs(
        [("LESS", "FRX"), ("LV", "-c")].into_iter().filter(|(name, _)| context.host.var(name).is_none()),
    );
    // Ctrl-C is the pager's, which would otherwise be left behind on the terminal.
    Cancel::new().and_then(|ignored| ignored.on_signals(&[libc::SIGINT])).ok()?;
    let mut pager = pager.spawn().ok().filter(|_| !line.trim().is_empty())?;
    let _ = pager.stdin.take()?.write_all(text.as_bytes());
    pager.wait().ok().filter(|status| status.code() != Some(127)).map(drop)
}
