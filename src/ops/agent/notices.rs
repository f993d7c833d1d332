//! Tells the user that an agent needs them, by the command in their own config. That runs on the host, and gets what it
//! is told in variables, never in its line.

use std::time::Duration;

use crate::fence::{Doorkeeper, Hosts};
use crate::project::Project;
use crate::project::presets::Preset;
use crate::project::user_config::UserConfig;
use crate::scratch::HostBook;
use crate::support::error::Result;
use crate::support::host::Host;
use crate::support::shell;

const NOTIFY_TIME: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(super) struct Notifier {
    line: Option<String>,
    /// Its folder is not the project, whose files must not bear on the command.
    host: Host,
    about: [(&'static str, String); 2],
}

impl Notifier {
    pub fn new(project: &Project, scratch: &str) -> Result<Self> {
        let about = [
            ("SANDBOX_SCRATCH", scratch.into()),
            ("SANDBOX_PROJECT", project.root.path().to_string_lossy().into_owned()),
        ];
        Ok(Self {
            line: UserConfig::read(&project.host)?.notify,
            host: Host { cwd: "/".into(), ..project.host.clone() },
            about,
        })
    }

    pub fn tell(&self, event: &str, detail: &str) {
        let env =
            [&self.about[..], &[("SANDBOX_EVENT", event.into()), ("SANDBOX_DETAIL", detail.into())]].concat();
        self.line.iter().for_each(|line| drop(shell::run(&self.host, line, &env, NOTIFY_TIME, None)));
    }

    /// The agent does not wait for the command.
    pub fn tell_aside(&self, event: &'static str, detail: &str) {
        if self.line.is_some() {
            let (notifier, detail) = (self.clone(), detail.to_owned());
            let _ = std::thread::Builder::new().spawn(move || notifier.tell(event, &detail));
        }
    }
}

/// Lets through what `sandbox allow` has granted, and reports what the agent was refused.
#[derive(Debug)]
pub(super) struct AgentDoor {
    pub book: HostBook,
    pub preset: Option<Preset>,
    pub notifier: Notifier,
}

impl Doorkeeper for AgentDoor {
    fn allowed(&self) -> Vec<String> {
        self.book.read().allowed.into_iter().collect()
    }

    fn note(&self, hosts: &Hosts) {
        let mut hosts = hosts.clone();
        hosts.refused.retain(|host| !self.preset.as_ref().is_some_and(|preset| preset.does_without(host)));
        self.book.note(&hosts);
        hosts.refused.iter().for_each(|host| self.notifier.tell_aside("refused", host));
    }
}
