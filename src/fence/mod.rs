//! Runs one command inside the fence and says what was enforced. This side plans and supervises; the helper
//! in `child` only performs the plan. It writes nothing outside the view's own folder.

mod allow;
mod cgroup;
mod child;
mod grants;
mod growth;
mod helper;
mod history;
mod hosts;
mod input;
mod isolation;
mod lasting;
mod layout;
mod lift;
mod logins;
mod plan;
mod proxy;
mod publish;
mod resolver;
mod spec;
mod supervisor;
mod terminal;
mod testimony;
mod toolchains;
mod watch;
mod wire;
mod witness;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use allow::{AllowList, is_public};
pub(crate) use cgroup::delegated as delegated_cgroup;
pub(crate) use child::{can_be_helper, helper_main, landlock_abi};
pub(crate) use grants::{Grants, Limits, Network};
pub(crate) use helper::start_early;
pub(crate) use hosts::{Doorkeeper, Hosts};
pub(crate) use isolation::{Backend, Isolation, Tier};
pub(crate) use lasting::{Entrance, Lasting, Peer, Presence};
pub(crate) use lift::finish_lifts;
pub(crate) use logins::login_tokens;
pub(crate) use proxy::KeyRelay;
pub(crate) use publish::PublishedPort;
pub(crate) use resolver::Resolver;
pub(crate) use spec::End;
pub(crate) use witness::{Denials, Witness};

use crate::support::cancel::Cancel;
use crate::support::digest::Digest;
use crate::support::host::Host;
use crate::tree::RelPath;

pub(crate) struct Fence<'a> {
    pub host: &'a Host,
    pub grants: &'a Grants,
    pub tier: Tier,
    pub via: Option<&'a str>,
    pub project: &'a Path,
    /// Hidden from the command. It holds an empty folder `mnt`.
    pub state: &'a Path,
    pub cancel: &'a Cancel,
}

/// What the command sees in place of the project.
#[derive(Debug)]
pub(crate) struct View {
    /// Holds the caches' upper layers and the overlays' work folders.
    pub folder: PathBuf,
    pub backend: Backend,
    /// The overlay's upper layer, or the copy.
    pub files: PathBuf,
    /// The overlay's lower layers, topmost first. They end with the live project, or hold a snapshot of it.
    pub lower: Vec<PathBuf>,
    /// The ignored folders that a view on a snapshot takes from the host.
    pub mounts: Vec<OutputMount>,
    /// What its commands have to be able to read besides: the store of git's objects.
    pub objects: Option<PathBuf>,
    /// Folders like `folder`, whose caches lie between the host's and this view's, topmost first.
    pub caches: Vec<PathBuf>,
    /// Whether a later command needs what this one writes to the caches.
    pub keep_caches: bool,
    pub idle: helper::Idle,
    /// With this, `folder` holds only what one command needs.
    pub lasting: Option<Lasting>,
}

/// An overlay of its own for an ignored folder, such as `target`. It is left out while its upper layer does not exist.
#[derive(Clone, Debug)]
pub(crate) struct OutputMount {
    pub at: RelPath,
    pub lower: Vec<PathBuf>,
    pub upper: PathBuf,
}

impl View {
    /// The overlay's upper layer, or the copy.
    pub const FILES: &str = "files";
    /// The names of the caches' upper layers start with this.
    pub const CACHE: &str = "cache-";

    /// The name of the upper layer of the cache with this real path.
    pub fn cache_name(path: &Path) -> String {
        format!("{}{}", Self::CACHE, Digest::of(path.as_os_str().as_encoded_bytes()).short())
    }

    /// An empty one, on the live project.
    pub fn new(folder: PathBuf, backend: Backend, project: &Path) -> Self {
        Self {
            files: folder.join(Self::FILES),
            folder,
            backend,
            lower: vec![project.into()],
            mounts: Vec::new(),
            objects: None,
            caches: Vec::new(),
            keep_caches: false,
            idle: Default::default(),
            lasting: None,
        }
    }

    /// The folder that holds all that the command writes to disk.
    fn home(&self) -> &Path {
        self.lasting.as_ref().map_or(&self.folder, |lasting| &lasting.folder)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Program {
    Shell(String),
    Argv(Vec<OsString>),
    /// Builds the fence and starts nothing.
    Probe,
}

impl Program {
    /// As one line for a shell.
    pub fn line(&self) -> String {
        match self {
            Self::Shell(line) => line.clone(),
            Self::Argv(argv) => {
                let words =
                    argv.iter().map(|word| crate::support::text::quote(&word.to_string_lossy()).into_owned());
                words.collect::<Vec<_>>().join(" ")
            }
            Self::Probe => "true".into(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Input {
    #[default]
    Null,
    /// These bytes, as a regular file.
    Bytes(Vec<u8>),
    /// A copy of what arrives on our own standard input.
    Copied,
    /// Our standard input, terminal and signals: the command stands in for this process.
    Attached,
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub program: Program,
    pub cwd: RelPath,
    pub env: Vec<(OsString, OsString)>,
    pub input: Input,
    pub time: Option<Duration>,
    /// Paths shown to this command alone, even inside the state folder.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Host paths, which need not exist, each with a folder or a file of ours that this command can write in its place.
    pub replaced: Vec<(PathBuf, PathBuf)>,
    /// Files of the project that a lasting view hides, and that this command can read as the host has them.
    pub live: Vec<RelPath>,
    /// Hosts allowed to this command alone.
    pub allow_hosts: Vec<String>,
    /// What it writes to a cache is kept even where the host has no such folder yet.
    pub fills_caches: bool,
    /// It can allow more while the command runs.
    pub doorkeeper: Option<Arc<dyn Doorkeeper>>,
    pub publish: Vec<PublishedPort>,
}

impl Job {
    pub fn new(program: Program) -> Self {
        Self {
            program,
            cwd: RelPath::ROOT,
            env: Vec::new(),
            input: Input::Null,
            time: None,
            read: Vec::new(),
            write: Vec::new(),
            replaced: Vec::new(),
            live: Vec::new(),
            allow_hosts: Vec::new(),
            fills_caches: false,
            doorkeeper: None,
            publish: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// Takes a command's output as it comes.
pub(crate) type Sink<'a> = dyn FnMut(Stream, &[u8]) -> std::io::Result<()> + 'a;

/// How a command went. No process of it is left.
#[derive(Clone, Debug)]
pub(crate) struct Finished {
    pub end: End,
    pub duration: Duration,
    pub isolation: Isolation,
    /// What the fence did, or could not do, that may explain a failure.
    pub hints: Vec<String>,
}

impl AsRef<Self> for View {
    fn as_ref(&self) -> &Self {
        self
    }
}
