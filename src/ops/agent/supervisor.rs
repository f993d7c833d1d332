//! What an agent has of its supervisor inside the fence: this program on its PATH, a channel on which it can ask for a
//! verdict, and the logs of the checks that failed.

use std::fs;
use std::path::{Path, PathBuf};

use super::status::Activity;
use crate::fence::Job;
use crate::ops::Report;
use crate::project::store::Workroom;
use crate::scratch::Runner;
use crate::support::cancel::Cancel;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::{channel, text};

/// Names the channel's folder inside the fence.
pub(crate) const AGENT_CHANNEL: &str = "SANDBOX_AGENT_CHANNEL";

const NEWS: &str = "activity";

/// All that can be asked. A question carries nothing else, so nothing that an agent sends can bear on the policy.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Question {
    /// Run the checks.
    Verify,
    /// May I stop? A green that still holds is answer enough.
    Stop,
}

pub(crate) enum Answer {
    Verdict(Box<Report>),
    /// To an agent that wants to stop: what the user has said meanwhile.
    Comments(String),
}

impl Question {
    /// The agent's side.
    pub fn ask(self, folder: &Path) -> Result<String> {
        send(folder, &text::word(&self))
    }
}

/// The agent's side of saying what it does. That has a channel of its own, so that it never waits for a verdict.
pub(crate) fn announce(folder: &Path, activity: Activity) -> Result<()> {
    send(&folder.join(NEWS), &text::word(&activity)).map(drop)
}

fn send(folder: &Path, line: &str) -> Result<String> {
    channel::ask(folder, line, None).map_err(|error| {
        let message = format!("cannot reach `sandbox agent` through {}: {error}", folder.display());
        Error::new(ErrorCode::Io, message, format_args!("outside an agent's scratch, unset {AGENT_CHANNEL}"))
    })
}

/// Its folder is one that the agent can only read.
pub(super) struct Supervisor(Workroom);

impl Supervisor {
    /// Puts this program first on the PATH of `agent`.
    pub fn beside(agent: &mut Runner) -> Result<Self> {
        let (room, host) = (agent.project.store.workroom()?, &agent.project.host);
        let programs = room.path().join("bin");
        // A copy, since the program may lie in the project, or be upgraded while the agent works.
        fs::create_dir(&programs)
            .and_then(|()| fs::copy(&host.helper, programs.join("sandbox")))
            .context("copy this program for the agent")?;
        let path = agent.grants.env.entry("PATH".into()).or_insert("/usr/local/bin:/usr/bin:/bin".into());
        *path = [programs.as_os_str(), path].join(":".as_ref());
        // Some agents start each command in a login shell, for which the system sets another PATH.
        let restore = format!("export PATH={}\n", text::quote(&path.to_string_lossy()));
        agent.grants.copies.extend(host.home().map(|home| (home.join(".profile"), restore)));
        Ok(Self(room))
    }

    /// Has `run` start the job, and answers its questions meanwhile.
    pub fn attend<T>(
        &self,
        agent: &Runner,
        mut job: Job,
        answer: &(dyn Fn(Question, &Cancel) -> String + Sync),
        hear: &(dyn Fn(Activity) + Sync),
        run: impl FnOnce(&Job) -> Result<T>,
    ) -> Result<T> {
        let room = agent.project.store.workroom()?;
        job.read.push(self.0.path().into());
        job.write.push(room.path().into());
        job.env.push((AGENT_CHANNEL.into(), room.path().into()));
        let responder = |request: &str, abandoned: &Cancel| {
            let is_stop = request.trim_end() == text::word(&Question::Stop);
            answer(if is_stop { Question::Stop } else { Question::Verify }, abandoned)
        };
        let listener = |news: &str, _: &Cancel| {
            hear(if news.trim_end() == text::word(&Activity::Waiting) {
                Activity::Waiting
            } else {
                Activity::Working
            });
            String::new()
        };
        let news = room.path().join(NEWS);
        fs::create_dir(&news).context("open the command's channel")?;
        channel::serve_during(&news, &listener, || {
            channel::serve_during(room.path(), &responder, || run(&job))
        })
    }

    /// Moves the names of the report's logs to where the agent can read them.
    pub fn share_logs(&self, report: &mut Report) {
        for run in report.steps.iter_mut().chain(&mut report.checks).filter(|run| !run.is_green()) {
            let shared: PathBuf = self.0.path().join(run.log.file_name().unwrap_or_default());
            if fs::hard_link(&run.log, &shared).is_ok() {
                run.full_log = shared.to_string_lossy().into_owned();
            }
        }
    }
}
