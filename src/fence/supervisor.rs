//! The parent's side of one command's life: start the helper, hand it the plan, and say how it all went.

use std::os::fd::AsFd;
use std::time::Instant;

use super::cgroup::Cgroup;
use super::growth::Growth;
use super::helper::Helper;
use super::hosts::Hosts;
use super::logins::Logins;
use super::proxy::Proxy;
use super::spec::{self, End, Limit, Spec};
use super::watch::{CommandWatch, GRACE};
use super::{
    AllowList, Fence, Finished, Input, Isolation, Job, Network, Sink, Tier, View, input, layout, plan,
    terminal, testimony, wire,
};
use crate::support::error::{Context, Result};

impl Fence<'_> {
    pub fn run(&self, view: &View, job: &Job, sink: &mut Sink<'_>) -> Result<Finished> {
        let start = Instant::now();
        view.idle.dismiss();
        let attached = matches!(job.input, Input::Attached);
        let terminal = if attached { terminal::wanted() } else { None };
        let namespaces = match (self.tier, self.grants.network) {
            (Tier::Namespaces, Network::None) => spec::PRIVATE_NETWORK,
            (Tier::Namespaces, Network::Host) => spec::HOST_NETWORK,
            _ => spec::NO_NAMESPACES,
        };
        let kind = view.lasting.as_ref().map_or(namespaces, |_| spec::LASTING);
        let mode = if self.drops_root() { &[kind, spec::AS_NOBODY][..] } else { &[kind] };
        // The helper makes its namespaces while the plan is drawn up here.
        let (helper, outputs) = Helper::start(&self.host.helper, mode, attached)
            .context(format_args!("start {}", self.host.helper.display()))?;
        // A helper that is gone already has left a fault to read, so no failure to send to it counts.
        if let Some(lasting) = &view.lasting {
            let _ = lasting.invite(&helper.socket, namespaces);
        }
        let _ = wire::send(&helper.socket, &plan::groundwork(self), None);
        let allowed = AllowList::new(self.grants.allow_hosts.iter().chain(&job.allow_hosts))?;
        let (logins, copies) = Logins::copy(&self.grants.logins, &view.folder).context("copy the login")?;
        let job = &Job { replaced: [copies, job.replaced.clone()].concat(), ..job.clone() };
        let spec = Spec { terminal, ..plan::plan(self, view, job, &allowed)? };
        let cgroup = Cgroup::enter(self.host, &spec.bounds, helper.pid.as_raw_nonzero().get().unsigned_abs());
        let typing = terminal.is_some_and(|terminal| terminal.streams[0]);
        let input =
            input::open(if typing { &Input::Null } else { &job.input }).context("pass on the input")?;
        let mut watch = CommandWatch {
            fence: self,
            helper,
            outputs,
            attached,
            typing,
            relay: None,
            logins,
            proxy: self.proxy(allowed, job)?,
            lookups: Vec::new(),
            isolation: self.isolation(view, cgroup.is_some()),
            not_started: None,
            presence: view.lasting.as_ref().map(|lasting| &lasting.presence),
            namespaces: Vec::new(),
            hints: Vec::new(),
            cgroup,
            ordered: None,
            deadline: job.time.map(|time| start + time + GRACE),
            output_left: plan::set(self.grants.limits.output).unwrap_or(u64::MAX),
            scratch: plan::set(self.grants.limits.scratch).map(|limit| Growth::new(view, limit)),
        };
        let _ = wire::send(&watch.helper.socket, &spec, input.as_ref().map(AsFd::as_fd));
        drop(input);
        let mut end = watch.until_end(sink)?;
        if watch.ran_out_of_memory() {
            end = End::Limit(Limit::Memory);
        }
        let xfsz = matches!(end, End::Signaled(libc::SIGXFSZ)) || end == End::Exited(128 + libc::SIGXFSZ);
        if xfsz && spec.bounds.file_size.is_some() {
            end = End::Limit(Limit::FileSize);
        }
        let Hosts { reached, refused } = watch.proxy.hosts();
        let (reached_hosts, refused_hosts) = (Vec::from_iter(reached), Vec::from_iter(refused));
        let mut isolation = Isolation { reached_hosts, refused_hosts, ..watch.isolation.clone() };
        isolation.note_gaps();
        if let Some(witness) = self.grants.witness.as_ref().filter(|_| end != End::Exited(0)) {
            let places = layout::places(self, view, job)?;
            witness.note(|denials| {
                denials.hosts.extend(isolation.refused_hosts.iter().cloned());
                testimony::add_denials(denials, &watch.lookups, self, &places);
            });
        }
        // A cgroup can be removed only once the helper has left it.
        if watch.cgroup.is_none() {
            view.idle.hold(watch.helper);
        }
        Ok(Finished {
            end,
            duration: start.elapsed(),
            isolation,
            hints: [watch.hints, watch.proxy.hints()].concat(),
        })
    }

    fn proxy(&self, allowed: AllowList, job: &Job) -> Result<Proxy> {
        let mut proxy = Proxy::new(allowed, job.doorkeeper.clone(), &self.grants.relays, self.host);
        let private = self.tier.is_ours() && self.grants.network == Network::None;
        // On the host's network, a server has its own port there already.
        for port in job.publish.iter().filter(|port| private || port.host != port.inner) {
            let listener = port.listen(&self.grants.forward_ports)?;
            proxy.publish(listener, port.inner, private).context("publish a port")?;
        }
        Ok(proxy)
    }

    pub(super) fn drops_root(&self) -> bool {
        self.grants.drop_root && self.tier == Tier::Namespaces && rustix::process::geteuid().is_root()
    }

    fn isolation(&self, view: &View, cgroup: bool) -> Isolation {
        let network = if self.tier.is_ours() { self.grants.network } else { Network::Host };
        let mut namespaces = vec!["user", "mount", "pid", "ipc", "uts", "net"];
        namespaces
            .retain(|name| self.tier == Tier::Namespaces && (*name != "net" || network == Network::None));
        Isolation {
            tier: self.tier,
            backend: view.backend,
            reason: None,
            via: self.via.map(String::from),
            namespaces,
            landlock_abi: 0,
            seccomp: false,
            network,
            limits: if cgroup { "cgroup" } else { "watchdog" },
            reached_hosts: Vec::new(),
            refused_hosts: Vec::new(),
            notes: Vec::new(),
        }
    }
}
