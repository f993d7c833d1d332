//! Turns a job into the helper's spec: a flat list of mount operations, Landlock rules and the environment.
//! It makes the work folders that the spec names, inside the view's folder.

mod groundwork;
mod mounts;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(super) use groundwork::groundwork;

use super::spec::{self, Access, Action, Bounds, Door, Op, Spec};
use super::{AllowList, Fence, Job, Program, Tier, View, layout};
use crate::fence::Network;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::text::quote;
use crate::support::units::Size;

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

struct Planner<'a> {
    fence: &'a Fence<'a>,
    view: &'a View,
    ops: Vec<Op>,
    /// The folders that `ops` make.
    made: BTreeSet<OsString>,
    rules: Vec<(OsString, Access)>,
    env: BTreeMap<OsString, OsString>,
}

pub(super) fn set(size: Option<Size>) -> Option<u64> {
    size.map(|size| size.0).filter(|&size| size > 0)
}

pub(super) fn plan(fence: &Fence<'_>, view: &View, job: &Job, allowed: &AllowList) -> Result<Spec> {
    let Fence { host, grants, tier, .. } = fence;
    let env = if fence.via.is_some() { host.vars.clone() } else { BTreeMap::new() };
    let mut planner = Planner { fence, view, ops: Vec::new(), made: BTreeSet::new(), rules: Vec::new(), env };
    planner.env.extend(grants.env.clone());
    match tier {
        Tier::Namespaces => planner.mounts(&layout::places(fence, view, job)?).map(|()| {
            for at in job.live.iter().map(|path| fence.project.join(path.as_path()).into_os_string()) {
                let bind = Action::Bind { from: at.clone(), write: false };
                planner.ops.extend([Action::File, bind].map(|action| Op { at: at.clone(), action }));
            }
        }),
        Tier::Landlock => planner.landlock_only(&layout::places(fence, view, job)?),
        _ => Ok(()),
    }
    .context("prepare the scratch")?;

    let host_network = grants.network == Network::Host;
    let mut doors = Vec::new();
    if tier.is_ours() && !host_network {
        doors.extend(grants.forward_ports.iter().map(|&port| Door::Port(port)));
        // A witness and a doorkeeper learn the names of hosts from a proxy, even one that allows none.
        let is_followed = grants.witness.is_some() || job.doorkeeper.is_some();
        let proxy = !allowed.is_empty() || is_followed && *tier == Tier::Namespaces;
        for (index, relay) in grants.relays.iter().enumerate().filter(|_| *tier == Tier::Namespaces) {
            relay.disguise(index, &mut planner.env);
            doors.push(Door::Relay(index));
        }
        doors.extend((proxy || !job.publish.is_empty()).then_some(Door::Inward));
        // In a scratch, uv takes the project for changed and builds it again. Its cache has what that needs.
        if !proxy && fence.project.join("uv.lock").exists() {
            planner.env.entry("UV_OFFLINE".into()).or_insert("1".into());
        }
        if proxy {
            doors.push(Door::Proxy);
            let direct = allowed.with(job.doorkeeper.as_deref()).direct_hosts();
            planner.env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), direct.into())));
        }
    }
    if *tier == Tier::Landlock && !doors.is_empty() {
        let message = "allowed hosts, and forwarded and published ports, need the `namespaces` tier";
        return Err(Error::new(
            ErrorCode::TierTooLow,
            message,
            "run `sandbox check` for the fix, or use --network host",
        ));
    }

    let top = if *tier == Tier::Namespaces { fence.project.to_owned() } else { view.files.clone() };
    let cwd: PathBuf = top.join(job.cwd.as_path()).components().collect();
    let Planner { ops, rules, mut env, .. } = planner;
    env.insert("PWD".into(), cwd.clone().into());
    if fence.drops_root() {
        env.extend(["USER", "LOGNAME"].map(|name| (name.into(), spec::AS_NOBODY.into())));
    }
    env.extend(job.env.iter().cloned());
    let limits = grants.limits;
    Ok(Spec {
        ops,
        rules: tier.is_ours().then_some(rules),
        abi_cap: host
            .var("SANDBOX_LANDLOCK_ABI")
            .and_then(|cap| cap.to_str()?.parse().ok())
            .unwrap_or(u32::MAX),
        host_network,
        doors,
        witnessed: grants.witness.is_some(),
        terminal: None,
        bounds: Bounds {
            time: job.time,
            memory: set(limits.memory),
            processes: limits.processes.filter(|&count| count > 0),
            file_size: set(limits.file_size),
            tmpfs_size: set(limits.scratch),
        },
        cwd: cwd.into(),
        env: env.into_iter().collect(),
        argv: argv(fence, &job.program),
    })
}

fn argv(fence: &Fence<'_>, program: &Program) -> Vec<OsString> {
    let shell = |line: String| -> Vec<OsString> {
        match fence.host.which("bash") {
            Some(bash) => vec![bash.into(), "-o".into(), "pipefail".into(), "-c".into(), line.into()],
            None => vec!["/bin/sh".into(), "-c".into(), line.into()],
        }
    };
    match (program, fence.via) {
        (Program::Probe, _) => Vec::new(),
        (Program::Shell(line), None) => shell(line.clone()),
        (Program::Argv(argv), None) => argv.clone(),
        (program, Some(wrapper)) => {
            let mut line = program.line();
            if matches!(program, Program::Shell(_)) && line.contains('|') {
                // The wrapper's shell is unknown, and a pipe must not hide a failure.
                line = format!(
                    "command -v bash >/dev/null && exec bash -o pipefail -c {0}; exec sh -c {0}",
                    quote(&line)
                );
            }
            shell(format!("{wrapper} {}", quote(&line)))
        }
    }
}

impl Planner<'_> {
    fn rule(&mut self, path: impl AsRef<Path>, access: Access) {
        self.rules.push((path.as_ref().into(), access));
    }
}
