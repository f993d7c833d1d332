//! The parent's side of the fence's doors: an HTTP proxy for allowed hosts, forwarded ports and published ones. Each
//! connection has one end in the fence's network, and the other in the host's.

mod dial;
mod gate;
mod request;
mod upstream;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use dial::{Inside, connect, loopback};
use gate::Gate;
use upstream::Upstreams;

use super::allow::AllowList;
use super::spec::Door;
use crate::support::host::Host;
use crate::support::parallel::locked;

const MOST_CONNECTIONS: usize = 256;
/// How long the end of a command waits for a peer that does not take what the command has sent it.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Where the connections to a listening socket go.
#[derive(Clone, Copy)]
enum Destination {
    Requested,
    HostPort(u16),
    FencePort(u16),
}

#[derive(Default)]
struct Connections {
    /// Each one's sockets, to close when the command ends.
    open: BTreeMap<usize, Vec<Arc<TcpStream>>>,
    accepted: usize,
    /// How many of them may still have bytes of the command's to pass on.
    sending: usize,
}

struct Switchboard {
    gate: Gate,
    connections: Mutex<Connections>,
    sent: Condvar,
}

pub(super) struct Proxy {
    board: Arc<Switchboard>,
    listeners: Vec<Arc<TcpListener>>,
}

impl Proxy {
    pub fn new(allowed: AllowList, host: &Host) -> Self {
        let upstreams = if allowed.is_empty() { Upstreams::default() } else { Upstreams::of(host) };
        let gate = Gate {
            allowed,
            upstreams,
            inside: Default::default(),
            refused: Mutex::default(),
            failures: Mutex::default(),
        };
        Self {
            board: Arc::new(Switchboard { gate, connections: Mutex::default(), sent: Condvar::new() }),
            listeners: Vec::new(),
        }
    }

    /// Takes the socket that pid 1 has made for a door.
    pub fn serve(&mut self, door: Door, socket: OwnedFd) -> io::Result<()> {
        match door {
            Door::Proxy => self.accept(socket.into(), Destination::Requested),
            Door::Port(port) => self.accept(socket.into(), Destination::HostPort(port)),
            Door::Inward => {
                self.board.gate.inside.get_or_init(|| Inside(Mutex::new(socket.into())));
                Ok(())
            }
        }
    }

    /// Passes the connections to a socket of the host on to a port of the command's network.
    pub fn publish(&mut self, listener: TcpListener, port: u16, private_network: bool) -> io::Result<()> {
        self.accept(
            listener,
            if private_network { Destination::FencePort(port) } else { Destination::HostPort(port) },
        )
    }

    fn accept(&mut self, listener: TcpListener, destination: Destination) -> io::Result<()> {
        let (listener, board) = (Arc::new(listener), self.board.clone());
        self.listeners.push(listener.clone());
        let accept = move || {
            while let Ok((client, _)) = listener.accept() {
                board.clone().take(destination, Arc::new(client));
            }
        };
        thread::Builder::new().spawn(accept).map(drop)
    }

    pub fn refused(&self) -> Vec<String> {
        locked(&self.board.gate.refused).iter().cloned().collect()
    }

    /// What went wrong with allowed hosts.
    pub fn hints(&self) -> Vec<String> {
        let Gate { failures, upstreams, .. } = &self.board.gate;
        let unused =
            upstreams.unusable.map(|name| format!("{name} names no http:// proxy, so it was not used"));
        locked(failures).first().cloned().into_iter().chain(unused).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        for listener in &self.listeners {
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
        }
        // What the command sent just before it ended is still on its way. Each relay ends once it has passed that on.
        let is_sending = |connections: &mut Connections| connections.sending > 0;
        drop(self.board.sent.wait_timeout_while(locked(&self.board.connections), LAST_WORDS, is_sending));
        for socket in std::mem::take(&mut locked(&self.board.connections).open).values().flatten() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Switchboard {
    fn take(self: Arc<Self>, destination: Destination, client: Arc<TcpStream>) {
        let mut connections = locked(&self.connections);
        if connections.open.len() >= MOST_CONNECTIONS {
            return;
        }
        connections.accepted += 1;
        let id = connections.accepted;
        connections.open.insert(id, vec![client.clone()]);
        drop(connections);
        let board = self.clone();
        let serve = move || {
            // The client sees a failure as a closed connection.
            let _ = board.relay(id, destination, &client);
            locked(&board.connections).open.remove(&id);
        };
        if thread::Builder::new().spawn(serve).is_err() {
            locked(&self.connections).open.remove(&id);
        }
    }

    fn relay(&self, id: usize, destination: Destination, client: &TcpStream) -> io::Result<()> {
        let (server, most) = match destination {
            Destination::Requested => self.gate.negotiate(client)?,
            Destination::HostPort(port) => (connect(&loopback(port))?, u64::MAX),
            Destination::FencePort(port) => {
                let inside = self.gate.inside.get().ok_or(io::ErrorKind::NotConnected)?;
                (inside.connect(&loopback(port))?, u64::MAX)
            }
        };
        let server = Arc::new(server);
        locked(&self.connections)
            .open
            .get_mut(&id)
            .ok_or(io::ErrorKind::ConnectionAborted)?
            .push(server.clone());
        let pump = |from: &TcpStream, mut to: &TcpStream, most, from_fence| {
            let _ = to.set_nodelay(true);
            let passed = io::copy(&mut from.take(most), &mut to);
            // Some proxies drop a request whose sender has closed its side, so that waits for the client's doing.
            let _ = passed.and_then(|_| io::copy(&mut &*from, &mut io::sink()));
            let _ = to.shutdown(Shutdown::Write);
            locked(&self.connections).sending -= usize::from(from_fence);
            self.sent.notify_all();
        };
        let serves_inside = matches!(destination, Destination::FencePort(_));
        locked(&self.connections).sending += 1;
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || pump(client, &server, most, !serves_inside))?;
            pump(&server, client, u64::MAX, serves_inside);
            Ok(())
        })
    }
}
