//! Watches a running command from the parent: passes its output on, holds the limits that only the parent can see,
//! and waits until no process is left.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use super::cgroup::Cgroup;
use super::growth::Growth;
use super::helper::Helper;
use super::lasting::Presence;
use super::logins::Logins;
use super::proxy::Proxy;
use super::spec::{End, Fault, FaultKind, HelperEvent, Limit, Lookup, Order};
use super::terminal::Relay;
use super::{Fence, Isolation, Sink, Stream, wire};
use crate::support::cancel::readable;
use crate::support::error::{Context, Error, ErrorCode, Result};

/// How long the helper may take to obey before it is given up.
pub(super) const GRACE: Duration = Duration::from_secs(10);

const MOST_HINTS: usize = 3;

pub(super) struct CommandWatch<'a> {
    pub fence: &'a Fence<'a>,
    pub helper: Helper,
    /// Dropped after the helper, which is in it.
    pub cgroup: Option<Cgroup>,
    /// Standard output, standard error and the terminal, until each is closed.
    pub outputs: [Option<File>; 3],
    pub attached: bool,
    pub typing: bool,
    pub relay: Option<Relay>,
    pub logins: Logins,
    pub proxy: Proxy,
    pub isolation: Isolation,
    pub not_started: Option<End>,
    pub presence: Option<&'a Presence>,
    /// The helper's, held open so that another command can join them.
    pub namespaces: Vec<OwnedFd>,
    pub hints: Vec<String>,
    pub lookups: Vec<Lookup>,
    /// The end that we told the helper to bring about.
    pub ordered: Option<End>,
    pub deadline: Option<Instant>,
    pub output_left: u64,
    pub scratch: Option<Growth>,
}

impl CommandWatch<'_> {
    pub fn until_end(&mut self, sink: &mut Sink<'_>) -> Result<End> {
        let mut buffer = vec![0; 64 << 10];
        let end = loop {
            let [out, err, pty] = self.outputs.each_ref().map(|file| file.as_ref().map(AsFd::as_fd));
            let cancel = self.ordered.is_none().then(|| self.fence.cancel.fd());
            let (keys, resizes) =
                (self.relay.as_ref().and_then(Relay::keys), self.relay.as_ref().map(Relay::resizes));
            let growth = self.scratch.as_ref().map(|scratch| scratch.next);
            let wake =
                [self.deadline, growth, self.logins.next, self.relay.as_ref().and_then(Relay::next_try)]
                    .into_iter()
                    .flatten()
                    .min();
            let fds = [out, err, pty, Some(self.helper.socket.as_fd()), cancel, keys, resizes];
            let ready = readable(&fds, wake.map(|wake| wake.saturating_duration_since(Instant::now())));
            let [out, err, pty, event, cancel, keys, resizes] = ready.context("wait for the command")?;
            for (index, _) in [out, err, pty].iter().enumerate().filter(|(_, ready)| **ready) {
                self.pass_output(index, &mut buffer, sink)?;
            }
            if event && let Some(end) = self.next_event(&mut buffer, sink)? {
                break end;
            }
            if self.logins.next.is_some_and(|next| next <= Instant::now()) {
                self.logins.keep_alike();
            }
            if cancel {
                self.pass_cancel();
            }
            if let Some(relay) = &mut self.relay {
                relay.pass_keys(keys);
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
        self.pass_all_output(&mut buffer, sink)?;
        if self.scratch.as_mut().is_some_and(Growth::is_over) {
            self.order(End::Limit(Limit::Scratch));
        }
        Ok(self.ordered.or(self.not_started).unwrap_or(end))
    }

    pub fn ran_out_of_memory(&self) -> bool {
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

    fn pass_all_output(&mut self, buffer: &mut [u8], sink: &mut Sink<'_>) -> Result<()> {
        for index in 0..self.outputs.len() {
            let more = |file: &File| readable(&[Some(file.as_fd())], Some(Duration::ZERO)) != Ok([false]);
            while self.outputs[index].as_ref().is_some_and(more) {
                self.pass_output(index, buffer, sink)?;
            }
        }
        Ok(())
    }

    fn next_event(&mut self, buffer: &mut [u8], sink: &mut Sink<'_>) -> Result<Option<End>> {
        let Some(event) = wire::receive(&self.helper.socket).context("hear from the fence")? else {
            return if self.ran_out_of_memory() { Ok(Some(End::Limit(Limit::Memory))) } else { Err(lost()) };
        };
        match event {
            (HelperEvent::Ended(end), _) => return Ok(Some(end)),
            (HelperEvent::Fault(fault), _) => return Err(fault.into()),
            (HelperEvent::Stopped, _) if self.typing => {
                // A full-screen program has put the terminal back in its last words.
                self.pass_output(2, buffer, sink)?;
                self.relay.iter().for_each(Relay::suspend);
                let _ = wire::send(&self.helper.socket, &Order::Signal(libc::SIGCONT), None);
            }
            (HelperEvent::Stopped, _) => {}
            (HelperEvent::Note(note), _) => self.isolation.notes.push(note),
            (HelperEvent::Hint(hint), _) => {
                self.hints.extend((self.hints.len() < MOST_HINTS).then_some(hint))
            }
            (HelperEvent::Lookup(lookup), _) => self.lookups.push(lookup),
            (HelperEvent::NotStarted(errno), _) => self.not_started = Some(End::NotStarted(errno)),
            (HelperEvent::Restricted { landlock_abi }, _) => {
                self.isolation.landlock_abi = landlock_abi;
                self.isolation.seccomp = true;
            }
            (HelperEvent::Door(door), Some(socket)) => {
                self.proxy.serve(door, socket).context("start the proxy")?
            }
            (HelperEvent::Terminal, Some(master)) => {
                let relay = Relay::start(master, self.typing).context("set up the terminal")?;
                self.outputs[2] = Some(relay.output().context("set up the terminal")?);
                self.relay = Some(relay);
            }
            (HelperEvent::Namespace, Some(namespace)) => self.namespaces.push(namespace),
            (HelperEvent::Joinable, _) => self
                .presence
                .map_or(Ok(()), |presence| presence.announce(&self.namespaces))
                .context("share the view")?,
            (HelperEvent::Door(_) | HelperEvent::Terminal | HelperEvent::Namespace, None) => {
                return Err(lost());
            }
        }
        Ok(None)
    }
}

fn lost() -> Error {
    let hint = "try again; a program that embeds the library must call `sandbox::init()` first in `main`";
    Error::new(ErrorCode::FenceLost, "the fence's helper was killed, or gave no answer", hint)
}

impl From<Fault> for Error {
    fn from(Fault { stage, message }: Fault) -> Self {
        let code = match stage {
            FaultKind::Namespaces => ErrorCode::NoNamespaces,
            FaultKind::Overlay => ErrorCode::NoOverlay,
            FaultKind::Landlock => ErrorCode::NoLandlock,
            FaultKind::Other => ErrorCode::FenceFailed,
        };
        let hint = if stage == FaultKind::Overlay {
            "use --backend copy"
        } else {
            "`sandbox check` says what this host can enforce"
        };
        Error::new(code, message, hint)
    }
}
