//! `allow` and `stop`: what the user does to an agent from outside. Both go through the state folder, which no fence sees.

use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};
use schemars::JsonSchema;
use serde::Serialize;

use super::status::supervisors;
use crate::fence::AllowList;
use crate::ops::SCHEMA;
use crate::project::Project;
use crate::scratch::{HostBook, Scratches};
use crate::support::control::Control;
use crate::support::error::{Error, Result};
use crate::support::text;

/// How long an agent has to end by itself.
const GRACE: Duration = Duration::from_secs(5);

/// What `sandbox allow --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Allowed {
    schema: u32,
    pub scratch: String,
    /// All that `allow` has granted its agent.
    pub allowed: Vec<String>,
    pub warnings: Vec<String>,
}

/// What `sandbox stop --json` and `sandbox agent --detach --json` print.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Steered {
    schema: u32,
    pub scratch: String,
    /// Whether an agent was at work there: before `stop`, or after `--detach`.
    pub running: bool,
}

impl Steered {
    pub fn new(scratch: String, running: bool) -> Self {
        Self { schema: SCHEMA, scratch, running }
    }
}

pub(crate) fn allow(project: &Project, name: &str, hosts: &[String], revoke: bool) -> Result<Allowed> {
    let scratches = Scratches(&project.store);
    let (scratch, list) = (scratches.pick(Some(name))?, AllowList::new(hosts)?);
    let book = HostBook::in_folder(&scratches.place(name));
    let granted = book.read().allowed;
    let is_meant = |entry: &String, host: &String| {
        entry.eq_ignore_ascii_case(host) || AllowList::new([host]).is_ok_and(|own| own.covers(entry))
    };
    if let Some(host) = hosts.iter().find(|host| revoke && !granted.iter().any(|entry| is_meant(entry, host)))
    {
        let hint = format!(
            "it has granted {}; a flag's or a profile's grant ends with the agent",
            if granted.is_empty() { "nothing".into() } else { text::some(&granted) }
        );
        return Err(Error::usage(format_args!("`sandbox allow` has not granted {host} to {name}"), hint));
    }
    let allowed = book.update(|record| {
        if revoke {
            record.allowed.retain(|entry| !hosts.iter().any(|host| is_meant(entry, host)));
        } else {
            record.allowed.extend(hosts.iter().cloned());
            record.asked.refused.retain(|address| !list.covers(address));
        }
        record.allowed.iter().cloned().collect()
    })?;
    let is_own = !revoke && list.direct_hosts().is_empty() && !supervisors(&scratches.place(name)).is_empty();
    let warning = "programs that run there now take localhost and 127.0.0.1 for their own, and reach yours after their next start";
    Ok(Allowed {
        schema: SCHEMA,
        scratch,
        allowed,
        warnings: is_own.then(|| warning.into()).into_iter().collect(),
    })
}

/// An agent that does not heed the request is killed. What it has written is in its scratch either way.
pub(crate) fn stop(project: &Project, name: &str, control: &Control) -> Result<Steered> {
    let scratches = Scratches(&project.store);
    let (scratch, folder, start) = (scratches.pick(Some(name))?, scratches.place(name), Instant::now());
    let running =
        supervisors(&folder).into_iter().filter(|pid| kill_process(*pid, Signal::TERM).is_ok()).count() > 0;
    while let left @ [_, ..] = &supervisors(&folder)[..] {
        if start.elapsed() > GRACE * 4 {
            return Err(Error::usage(
                format_args!("the agent of {name} does not end"),
                "end it on the machine or in the container where it was started",
            ));
        }
        left.iter().filter(|_| start.elapsed() > GRACE).for_each(|pid| _ = kill_process(*pid, Signal::KILL));
        control.cancel.sleep(Duration::from_millis(20))?;
    }
    Ok(Steered::new(scratch, running))
}
