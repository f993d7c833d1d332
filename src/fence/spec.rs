//! What the parent tells the helper, and what the helper reports back. Plain data.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The first argument that makes a program the helper. The second is one of the three below.
pub(super) const HELPER: &str = "__sandbox-fence";
pub(super) const PRIVATE_NETWORK: &str = "private";
pub(super) const HOST_NETWORK: &str = "host";
pub(super) const NO_NAMESPACES: &str = "plain";
/// In place of those three: an `Invitation` follows.
pub(super) const LASTING: &str = "lasting";

/// The first message to the helper of a lasting view. It comes with the lock on the command's mark.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Invitation {
    pub namespaces: bool,
    pub private_network: bool,
    /// How many namespaces of a running command follow, each in a message of its own.
    pub joins: usize,
}

/// A third argument: the user and group that root is to appear as.
pub(super) const AS_NOBODY: &str = "nobody";

/// One step in building the command's file system. `at` is a path as the command will see it. Any other path is
/// the host's, or if it is relative, one in the new root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Op {
    pub at: OsString,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Action {
    /// Makes a folder with this mode, unless there is one. Only ever planned on one of our own mounts.
    Folder(u32),
    /// Makes an empty file that nobody can open.
    File,
    /// Makes a file with this text.
    Text(String),
    Symlink(OsString),
    Tmpfs,
    Proc,
    Devpts,
    /// A device node, with its mode and times out of reach.
    Device,
    Bind {
        from: OsString,
        write: bool,
    },
    /// The project's view. It has to work.
    Overlay(Layers),
    /// The project's view as a running command has it, with all that is mounted in it.
    Adopt,
    /// Falls back to a read-only bind.
    Cache(Layers),
    /// Covers a file or folder with this one, which cannot be opened.
    Hide(OsString),
    /// Makes what is mounted there read-only.
    Freeze,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Layers {
    /// Topmost first.
    pub lower: Vec<OsString>,
    pub upper: OsString,
    pub work: OsString,
    /// Whether a sync inside reaches the disk.
    pub durable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Access {
    List,
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Bounds {
    pub time: Option<Duration>,
    pub memory: Option<u64>,
    pub processes: Option<u64>,
    pub file_size: Option<u64>,
    pub tmpfs_size: Option<u64>,
}

impl Bounds {
    /// The kernel's own cap on tasks, behind the watchdog. It counts threads too, so it leaves room for them.
    pub fn tasks(&self) -> Option<u64> {
        self.processes.map(|processes| processes.saturating_mul(4).saturating_add(1024))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Terminal {
    /// Which of standard input, output and error are the terminal.
    pub streams: [bool; 3],
    pub rows: u16,
    pub columns: u16,
}

/// A way between the fence's network and the host's, which the parent keeps.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Door {
    Proxy,
    /// The port of the key relay with this number.
    Relay(usize),
    /// A port on the fence's loopback that leads to the same on the host's.
    Port(u16),
    /// A line on which the parent gets sockets, to connect to the fence's loopback.
    Inward,
}

impl Door {
    /// Stands for a relay's address in a variable, until pid 1 knows its port.
    pub fn mark_of_relay(index: usize) -> String {
        format!("<relay {index}>")
    }
}

/// Something that a witnessed command asked for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Lookup {
    File { path: OsString, write: bool, found: bool },
    Address(IpAddr, u16),
}

/// The part of the new root that is the same for each command. It is sent ahead of the spec, so that the helper can
/// build it while the rest is planned.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Groundwork {
    /// An empty folder on which the new root is built.
    pub staging: OsString,
    pub tmpfs_size: Option<u64>,
    pub ops: Vec<Op>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Spec {
    pub ops: Vec<Op>,
    /// `None` where no restriction applies at all.
    pub rules: Option<Vec<(OsString, Access)>>,
    pub abi_cap: u32,
    pub host_network: bool,
    pub doors: Vec<Door>,
    pub witnessed: bool,
    pub terminal: Option<Terminal>,
    pub bounds: Bounds,
    pub cwd: OsString,
    pub env: Vec<(OsString, OsString)>,
    /// Empty for a probe.
    pub argv: Vec<OsString>,
}

/// From the parent, after the spec.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    Signal(i32),
    End(End),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum FaultKind {
    Namespaces,
    Overlay,
    Landlock,
    Other,
}

/// A failure to build the fence. It travels as a message, so it never looks like the command's exit code.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Fault {
    pub stage: FaultKind,
    pub message: String,
}

/// From the helper.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum HelperEvent {
    Fault(Fault),
    Note(String),
    /// Worth showing only if the command fails.
    Hint(String),
    Lookup(Lookup),
    /// Comes with its socket.
    Door(Door),
    /// Comes with the terminal's master side.
    Terminal,
    Restricted {
        landlock_abi: u32,
    },
    /// Comes with one of its namespaces.
    Namespace,
    /// It has sent them all.
    Joinable,
    /// The command has stopped, as on Ctrl-Z.
    Stopped,
    NotStarted(i32),
    Ended(End),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Limit {
    Memory,
    Processes,
    FileSize,
    Output,
    Scratch,
}

impl Limit {
    /// Its key under `[limits]`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Processes => "processes",
            Self::FileSize => "file_size",
            Self::Output => "output",
            Self::Scratch => "scratch",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum End {
    Exited(i32),
    Signaled(i32),
    TimedOut,
    Limit(Limit),
    /// With the `errno` of `exec`.
    NotStarted(i32),
    Cancelled,
}

impl End {
    /// The status that a shell would give.
    pub fn code(self) -> i32 {
        match self {
            Self::Exited(code) => code,
            Self::Signaled(signal) => 128 + signal,
            Self::TimedOut => 124,
            Self::Limit(Limit::FileSize) => 128 + libc::SIGXFSZ,
            Self::Limit(_) | Self::Cancelled => 128 + libc::SIGKILL,
            Self::NotStarted(libc::ENOENT) => 127,
            Self::NotStarted(_) => 126,
        }
    }

    pub fn limit(self) -> Option<&'static str> {
        match self {
            Self::Limit(limit) => Some(limit.key()),
            Self::TimedOut => Some("time"),
            _ => None,
        }
    }
}

impl Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Signaled(signal) => write!(f, "was ended by signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Limit(limit) => write!(f, "hit the `{}` limit", limit.key()),
            Self::NotStarted(errno) => {
                write!(f, "could not start: {}", std::io::Error::from_raw_os_error(*errno))
            }
            Self::Cancelled => f.write_str("was interrupted"),
        }
    }
}
