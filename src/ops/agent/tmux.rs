//! Keeps a detached agent on a terminal of its own, in a tmux server that serves it alone. The socket lies in the scratch's
//! folder, which no fence sees, and none of the user's tmux settings apply.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::project::Project;
use crate::scratch::Scratches;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::host::Host;

/// In the process that tmux starts, it names the scratch.
pub(crate) const DETACHED: &str = "SANDBOX_DETACHED";
/// The command crosses in a variable, since tmux limits and interprets its own arguments.
const LINE: &str = "SANDBOX_DETACHED_LINE";

/// There is no prefix key, so that every key but one reaches the agent, also from inside another tmux.
const SETTINGS: [&[&str]; 8] = [
    &["set", "-g", "prefix", "None"],
    &["bind", "-n", "C-\\", "detach-client"],
    &["set", "-g", "mouse", "on"],
    &["set", "-g", "history-limit", "20000"],
    &["set", "-s", "escape-time", "10"],
    &["set", "-s", "set-clipboard", "off"],
    &["set", "-sq", "extended-keys", "on"],
    &["set", "-gq", "status-format[0]", " sandbox #{window_name}: Ctrl-\\ leaves, and the agent works on"],
];

pub(crate) struct Tmux<'a> {
    host: &'a Host,
    program: PathBuf,
    name: &'a str,
    folder: PathBuf,
}

impl<'a> Tmux<'a> {
    pub fn find(host: &Host) -> Result<PathBuf> {
        let hint =
            "install it, as with `apt install tmux` or `dnf install tmux`, or run the agent in this terminal";
        host.search_path().map(|folder| folder.join("tmux")).find(|program| program.is_file()).ok_or_else(
            || Error::new(ErrorCode::NoTmux, "a detached agent needs tmux, which is not on PATH", hint),
        )
    }

    pub fn of(project: &'a Project, name: &'a str) -> Result<Self> {
        Ok(Self {
            host: &project.host,
            program: Self::find(&project.host)?,
            name,
            folder: Scratches(&project.store).place(name),
        })
    }

    /// The socket's name is relative, since its whole path may be too long for one.
    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["-u", "-S", "tmux", "-f", "/dev/null"]).current_dir(&self.folder).env_remove("TMUX");
        command
    }

    pub fn is_running(&self) -> bool {
        self.command().arg("has-session").output().is_ok_and(|asked| asked.status.success())
    }

    /// Starts this program with these arguments, in the folder and with the variables of this process.
    pub fn start(&self, args: impl IntoIterator<Item = OsString>) -> Result<()> {
        let quote =
            |word: OsString| shlex::bytes::try_quote(word.as_bytes()).map(Vec::from).unwrap_or_default();
        let program = self.host.helper.canonicalize().context("find this program")?;
        let words = Vec::from_iter([program.into()].into_iter().chain(args).map(quote));
        let line =
            [b"cd ", &quote(self.host.cwd.clone().into())[..], b" && exec ", &words.join(&b' ')].concat();
        let (rows, columns) = rustix::termios::tcgetwinsize(std::io::stdout())
            .map_or((0, 0), |size| (size.ws_row, size.ws_col));
        let mut command = self.command();
        command.env(DETACHED, self.name).env(LINE, OsString::from_vec(line)).stdin(Stdio::null());
        for setting in SETTINGS {
            command.args(setting).arg(";");
        }
        command.args([
            "new-session",
            "-d",
            "-n",
            self.name,
            "-x",
            &columns.max(80).to_string(),
            "-y",
            &rows.max(24).to_string(),
        ]);
        let ran =
            command.args(["/bin/sh", "-c", &format!("eval \"${LINE}\"")]).output().context("start tmux")?;
        let why = String::from_utf8_lossy(&ran.stderr);
        ran.status.success().then_some(()).ok_or_else(|| {
            Error::new(
                ErrorCode::NoTmux,
                format_args!("tmux failed: {}", why.trim()),
                "it takes tmux 3.0 or later",
            )
        })
    }

    /// Returns once the user has left, or the agent has ended.
    pub fn attach(&self) -> Result<()> {
        self.command().arg("attach-session").status().map(drop).context("start tmux")
    }
}
