//! The parent's side of one command's life: start the helper, pass output on, hold the limits that only the
//! parent can see, and wait until no process is left.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use super::cgroup::Cgroup;
use super::growth::Growth;
use super::helper::Helper;
use super::input::Feed;
use super::lasting::Presence;
use super::proxy::Proxy;
use super::spec::{self, End, Event, Fault, Limit, Order, Spec, Stage};
use super::terminal::{self, Relay};
use super::{AllowList, Fence, Input, Isolation, Job, Outcome, Sink, Stream, Tier, View, plan, wire};
use crate::fence::Network;
use crate::support::cancel::readable;
use crate::support::error::{Context, Error, Result};

/// How long the helper may take to obey before it is given up.
const GRACE: Duration = Duration::from_secs(10);

const MOST_HINTS: usize = 3;

impl Fence<'_> {
    pub fn run(&self, view: &View, job: &Job, sink: &mut Sink<'_>) -> Result<Outcome> {
        let start = Instant::now();
        view.idle.dismiss();
        let attached = matches!(job.input, Input::Attached);
        let terminal = if attached { terminal::wanted() } else { None };
        let namespaces = match (self.tier, self.grants.network) {
            (Tier::Namespaces, Network::None) => spec::PRIVATE_NETWORK,
            (Tier::Namespaces, Network::Host) => spec::HOST_NETWORK,
            _ => spec::NO_NAMESPACES,
        };
        let mode = if self.drops_root() { &[namespaces, spec::AS_NOBODY][..] } else { &[namespaces] };
        // The helper makes its namespaces while the plan is drawn up here.
        let (helper, outputs) = Helper::start(&self.host.helper, mode, attached)
            .context(format_args!("start {}", self.host.helper.display()))?;
        if let Some(lasting) = &view.lasting {
            // A helper that is gone already has left a fault to read.
            let _ = lasting.invite(&helper.socket, namespaces);
        }
        let allowed = AllowList::new(self.grants.allow_hosts.iter().chain(&job.allow_hosts))?;
        let spec = Spec { terminal, ..plan::plan(self, view, job, &allowed)? };
        let cgroup = Cgroup::enter(self.host, &spec.bounds, helper.pid.as_raw_nonzero().get().unsigned_abs());
        let typing = terminal.is_some_and(|terminal| terminal.streams[0]);
        let mut feed =
            Feed::open(if typing { &Input::Null } else { &job.input }).context("pass on the input")?;
        let mut watch = Watch {
            fence: self,
            helper,
            outputs,
            attached,
            typing,
            relay: None,
            proxy: Proxy::new(allowed),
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
        // A helper that is gone already has left a fault to read.
        let _ = wire::send(&watch.helper.socket, &spec, feed.fd.take().as_ref().map(AsFd::as_fd));
        let mut end = watch.until_end(sink)?;
        if watch.ran_out_of_memory() {
            end = End::Limit(Limit::Memory);
        }
        let xfsz = matches!(end, End::Signaled(libc::SIGXFSZ)) || end == End::Exited(128 + libc::SIGXFSZ);
        if xfsz && spec.bounds.file_size.is_some() {
            end = End::Limit(Limit::FileSize);
        }
        let mut isolation = Isolation { refused_hosts: watch.proxy.refused(), ..watch.isolation.clone() };
        isolation.note_gaps();
        // A cgroup can be removed only once the helper has left it.
        if watch.cgroup.is_none() {
            view.idle.hold(watch.helper);
        }
        Ok(Outcome { end, duration: start.elapsed(), isolation, used_input: feed.used(), hints: watch.hints })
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
            refused_hosts: Vec::new(),
            notes: Vec::new(),
        }
    }
}

struct Watch<'a> {
    fence: &'a Fence<'a>,
    helper: Helper,
    /// Dropped after the helper, which is in it.
    cgroup: Option<Cgroup>,
    /// Standard output, standard error and the terminal, until each is closed.
    outputs: [Option<File>; 3],
    attached: bool,
    typing: bool,
    relay: Option<Relay>,
    proxy: Proxy,
    isolation: Isolation,
    not_started: Option<End>,
    presence: Option<&'a Presence>,
    /// The helper's, held open so that another command can join them.
    namespaces: Vec<OwnedFd>,
    hints: Vec<String>,
    /// The end that we told the helper to bring about.
    ordered: Option<End>,
    deadline: Option<Instant>,
    output_left: u64,
    scratch: Option<Growth>,
}

impl Watch<'_> {
    fn until_end(&mut self, sink: &mut Sink<'_>) -> Result<End> {
        let mut buffer = vec![0; 64 << 10];
        let end = loop {
            let [out, err, pty] = self.outputs.each_ref().map(|file| file.as_ref().map(AsFd::as_fd));
            let cancel = self.ordered.is_none().then(|| self.fence.cancel.fd());
            let (keys, resizes) =
                (self.relay.as_ref().and_then(Relay::keys), self.relay.as_ref().map(Relay::resizes));
            let wake =
                self.deadline.into_iter().chain(self.scratch.as_ref().map(|scratch| scratch.next)).min();
            let fds = [out, err, pty, Some(self.helper.socket.as_fd()), cancel, keys, resizes];
            let ready = readable(&fds, wake.map(|wake| wake.saturating_duration_since(Instant::now())));
            let [out, err, pty, event, cancel, keys, resizes] = ready.context("wait for the command")?;
            for (index, _) in [out, err, pty].iter().enumerate().filter(|(_, ready)| **ready) {
                self.pass_output(index, &mut buffer, sink)?;
            }
            if event && let Some(end) = self.next_event()? {
                break end;
            }
            if cancel {
                self.pass_cancel();
            }
            if let Some(relay) = &mut self.relay {
                keys.then(|| relay.pass_keys());
                resizes.then(|| relay.pass_size());
            }
            if self
                .scratch
                .as_mut()
                .is_some_and(|scratch| scratch.next <= Instant::now() && scratch.is_over())
            {
                self.order(End::Limit(Limit::Scratch));
            }
            if !event && self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                self.helper.kill();
                return Err(lost());
            }
        };
        // Every writer is dead, so what the pipes hold now is all there is.
        for index in 0..self.outputs.len() {
            let more = |file: &File| readable(&[Some(file.as_fd())], Some(Duration::ZERO)) != Ok([false]);
            while self.outputs[index].as_ref().is_some_and(more) {
                self.pass_output(index, &mut buffer, sink)?;
            }
        }
        if self.scratch.as_mut().is_some_and(Growth::is_over) {
            self.order(End::Limit(Limit::Scratch));
        }
        Ok(self.ordered.or(self.not_started).unwrap_or(end))
    }

    fn ran_out_of_memory(&self) -> bool {
        self.cgroup.as_ref().is_some_and(Cgroup::ran_out_of_memory)
    }

    fn order(&mut self, end: End) {
        if self.ordered.is_none() {
            self.ordered = Some(end);
            self.deadline = Some(Instant::now() + GRACE);
            let _ = wire::send(&self.helper.socket, &Order::End(end), None);
        }
    }

    fn pass_cancel(&mut self) {
        if !self.attached {
            self.order(End::Cancelled);
        } else if let Some(signal) = self.fence.cancel.take() {
            let _ = wire::send(&self.helper.socket, &Order::Signal(signal), None);
        }
    }

    fn pass_output(&mut self, index: usize, buffer: &mut [u8], sink: &mut Sink<'_>) -> Result<()> {
        let size = match self.outputs[index].as_mut().map(|file| file.read(buffer)) {
            Some(Ok(size)) if size > 0 => size,
            Some(Err(error))
                if matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock) =>
            {
                return Ok(());
            }
            _ => {
                self.outputs[index] = None;
                return Ok(());
            }
        };
        let allowed = (size as u64).min(self.output_left) as usize;
        self.output_left -= allowed as u64;
        if allowed < size {
            self.order(End::Limit(Limit::Output));
        }
        match sink(if index == 1 { Stream::Stderr } else { Stream::Stdout }, &buffer[..allowed]) {
            // The command's next write fails as it would have without us in between.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.outputs[index] = None,
            other => other.context("keep the command's output")?,
        }
        Ok(())
    }

    fn next_event(&mut self) -> Result<Option<End>> {
        let Some(event) = wire::receive(&self.helper.socket).context("hear from the fence")? else {
            return if self.ran_out_of_memory() { Ok(Some(End::Limit(Limit::Memory))) } else { Err(lost()) };
        };
        match event {
            (Event::Ended(end), _) => return Ok(Some(end)),
            (Event::Fault(fault), _) => return Err(fault.into()),
            (Event::Note(note), _) => self.isolation.notes.push(note),
            (Event::Hint(hint), _) => self.hints.extend((self.hints.len() < MOST_HINTS).then_some(hint)),
            (Event::NotStarted(errno), _) => self.not_started = Some(End::NotStarted(errno)),
            (Event::Restricted { landlock_abi }, _) => {
                self.isolation.landlock_abi = landlock_abi;
                self.isolation.seccomp = true;
            }
            (Event::Door(door), Some(socket)) => self.proxy.serve(door, socket).context("start the proxy")?,
            (Event::Terminal, Some(master)) => {
                let relay = Relay::start(master, self.typing).context("set up the terminal")?;
                self.outputs[2] = Some(relay.output().context("set up the terminal")?);
                self.relay = Some(relay);
            }
            (Event::Namespace, Some(namespace)) => self.namespaces.push(namespace),
            (Event::Joinable, _) => self
                .presence
                .map_or(Ok(()), |presence| presence.announce(&self.namespaces))
                .context("share the view")?,
            (Event::Door(_) | Event::Terminal | Event::Namespace, None) => return Err(lost()),
        }
        Ok(None)
    }
}

fn lost() -> Error {
    let hint = "try again; a program that embeds the library must call `sandbox::init()` first in `main`";
    Error::fault("fence_lost", "the fence's helper was killed, or gave no answer", hint)
}

impl From<Fault> for Error {
    fn from(Fault { stage, message }: Fault) -> Self {
        let code = match stage {
            Stage::Namespaces => super::NO_NAMESPACES,
            Stage::Overlay => super::NO_OVERLAY,
            Stage::Landlock => super::NO_LANDLOCK,
            Stage::Other => "fence_failed",
        };
        let hint = if stage == Stage::Overlay {
            "use --backend copy"
        } else {
            "`sandbox check` says what this host can enforce"
        };
        Error::fault(code, message, hint)
    }
}
