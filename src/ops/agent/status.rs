//! How the agent of a scratch stands, for those who look from outside. Its supervisor writes this beside the scratch's
//! record, and holds a lock for as long as it lives, so that after a crash or a reboot no agent seems to be at work.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rustix::process::Pid;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::project::stored::{self, Stored};
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::{files, units};

const RECORD: &str = "agent.json";
/// Holds a locked file for each supervisor, named by its process id.
const SUPERVISORS: &str = "supervisors";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Activity {
    Working,
    /// It waits for a prompt or an answer.
    Waiting,
    #[default]
    #[value(skip)]
    Ended,
}

/// How an agent was started, without the values of secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub preset: Option<String>,
    /// Empty with a preset, whose arguments may hold a prompt.
    pub command: Vec<String>,
    pub profile: Option<String>,
    pub env: Vec<String>,
    pub allow_hosts: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct AgentStatus {
    pub activity: Activity,
    /// When that began, in seconds since the Unix epoch.
    pub since: u64,
    pub launch: Launch,
    /// What kept it from running or its work from landing: the code, the cause and the next step.
    pub failure: Option<(ErrorCode, String, String)>,
}

impl Stored for AgentStatus {}

/// Shows that this process supervises an agent in a scratch.
#[derive(Debug)]
pub(super) struct Attendance {
    folder: PathBuf,
    _lock: File,
}

impl AgentStatus {
    /// `None` if no agent has worked in the scratch that has this folder.
    pub fn read(folder: &Path) -> Option<Self> {
        let status: Self = stored::load(&folder.join(RECORD)).ok()??;
        let is_gone = status.activity != Activity::Ended && supervisors(folder).is_empty();
        Some(if is_gone { Self { activity: Activity::Ended, ..status } } else { status })
    }

    pub fn error(&self) -> Option<Error> {
        self.failure.as_ref().map(|(code, message, hint)| Error::new(*code, message, hint))
    }
}

/// The processes that supervise an agent in the scratch that has this folder.
pub(super) fn supervisors(folder: &Path) -> Vec<Pid> {
    let folder = folder.join(SUPERVISORS);
    let lives = |name: &String| {
        File::open(folder.join(name))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    };
    files::names(&folder)
        .into_iter()
        .filter(lives)
        .filter_map(|name| Pid::from_raw(name.parse().ok()?))
        .collect()
}

impl Attendance {
    pub fn begin(folder: &Path) -> Result<Self> {
        let own = folder.join(SUPERVISORS).join(std::process::id().to_string());
        let lock = fs::create_dir_all(folder.join(SUPERVISORS))
            .and_then(|()| File::create(own))
            .and_then(|file| file.lock().map(|()| file));
        Ok(Self { folder: folder.into(), _lock: lock.context("mark the scratch as attended")? })
    }

    /// Says whether the activity is a new one. The status only informs, so a failure to write it stops nothing.
    pub fn set(&self, activity: Activity, more: impl FnOnce(&mut AgentStatus)) -> bool {
        let path = self.folder.join(RECORD);
        if stored::load::<AgentStatus>(&path).is_err() {
            let _ = fs::remove_file(&path);
        }
        // The last of several agents speaks for the scratch.
        let is_outlived = activity == Activity::Ended && supervisors(&self.folder).len() > 1;
        let change = |status: &mut AgentStatus| {
            let is_new = status.activity != activity && !is_outlived;
            if is_new {
                (status.activity, status.since) = (activity, units::now().as_secs());
            }
            more(status);
            is_new
        };
        stored::update(&path, change).unwrap_or(false)
    }
}

impl Drop for Attendance {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.join(SUPERVISORS).join(std::process::id().to_string()));
    }
}
