//! The parent's side of the fence's doors: an HTTP proxy for allowed hosts, relays for keys, forwarded ports and
//! published ones. Each connection has one end in the fence's network, and the other in the host's. One thread serves
//! them all, and it starts with the first door.

mod dial;
mod gate;
mod http;
mod relay;
mod traffic;
mod upstream;

use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub(crate) use relay::KeyRelay;
use tokio::net::TcpStream;
use tokio::runtime::{self, Handle};
use tokio::sync::{Semaphore, oneshot};

use self::dial::{Inside, connect, loopback};
use self::gate::Gate;
use self::traffic::{Traffic, blocking, pump};
use super::allow::AllowList;
use super::hosts::{Doorkeeper, Hosts};
use super::spec::Door;
use crate::support::host::Host;

const MOST_CONNECTIONS: usize = 256;
/// How long the end of a command waits for a peer that does not take what the command has sent it.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Where the connections to a listening socket go.
#[derive(Clone)]
enum Destination {
    Requested,
    Relay(Arc<KeyRelay>),
    HostPort(u16),
    FencePort(u16),
}

struct Server {
    runtime: Handle,
    end: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

pub(super) struct Proxy {
    gate: Arc<Gate>,
    relays: Vec<KeyRelay>,
    room: Arc<Semaphore>,
    traffic: Traffic,
    server: Option<Server>,
}

impl Proxy {
    pub fn new(
        allowed: AllowList,
        keeper: Option<Arc<dyn Doorkeeper>>,
        relays: &[KeyRelay],
        host: &Host,
    ) -> Self {
        let (gate, room) =
            (Arc::new(Gate::new(allowed, keeper, host)), Arc::new(Semaphore::new(MOST_CONNECTIONS)));
        Self { gate, relays: relays.into(), room, traffic: Traffic::default(), server: None }
    }

    /// Takes the socket that pid 1 has made for a door.
    pub fn serve(&mut self, door: Door, socket: OwnedFd) -> io::Result<()> {
        let destination = match door {
            Door::Proxy => Destination::Requested,
            Door::Relay(index) => {
                Destination::Relay(Arc::new(self.relays.get(index).ok_or(io::ErrorKind::NotFound)?.clone()))
            }
            Door::Port(port) => Destination::HostPort(port),
            Door::Inward => {
                self.gate.inside.get_or_init(|| Inside(Mutex::new(socket.into())));
                return Ok(());
            }
        };
        self.accept(socket.into(), destination)
    }

    /// Passes the connections to a socket of the host on to a port of the command's network.
    pub fn publish(&mut self, listener: TcpListener, port: u16, private_network: bool) -> io::Result<()> {
        self.accept(
            listener,
            if private_network { Destination::FencePort(port) } else { Destination::HostPort(port) },
        )
    }

    fn accept(&mut self, listener: TcpListener, destination: Destination) -> io::Result<()> {
        let server = self.server.take().map_or_else(|| Server::start(self.traffic.clone()), Ok)?;
        let _entered = self.server.insert(server).runtime.enter();
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let (gate, room, traffic) = (self.gate.clone(), self.room.clone(), self.traffic.clone());
        tokio::spawn(async move {
            while let Ok(place) = room.clone().acquire_owned().await
                && let Ok((client, _)) = listener.accept().await
            {
                let connection = destination.clone().serve(client, gate.clone(), traffic.clone());
                // The client sees a failure as a closed connection.
                tokio::spawn(async move { drop((connection.await, place)) });
            }
        });
        Ok(())
    }

    pub fn hosts(&self) -> Hosts {
        self.gate.hosts()
    }

    /// What went wrong with allowed hosts.
    pub fn hints(&self) -> Vec<String> {
        self.gate.hints()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some(Server { end, thread, .. }) = self.server.take() {
            drop(end);
            let _ = thread.join();
        }
    }
}

impl Server {
    fn start(traffic: Traffic) -> io::Result<Self> {
        let (runtime, (end, ended)) =
            (runtime::Builder::new_current_thread().enable_all().build()?, oneshot::channel());
        let handle = runtime.handle().clone();
        let thread = thread::Builder::new().spawn(move || {
            runtime.block_on(async {
                let _ = ended.await;
                // What the command sent just before it ended is still on its way.
                let _ = tokio::time::timeout(LAST_WORDS, traffic.over()).await;
            });
            runtime.shutdown_background();
        })?;
        Ok(Self { runtime: handle, end, thread })
    }
}

impl Destination {
    async fn serve(self, client: TcpStream, gate: Arc<Gate>, traffic: Traffic) -> io::Result<()> {
        client.set_nodelay(true)?;
        let sending = traffic.begin();
        match self {
            Self::Requested => http::serve(client, gate, None, sending).await,
            Self::Relay(relay) => http::serve(client, gate, Some(relay), sending).await,
            Self::HostPort(port) => {
                let server = blocking(move || connect(&loopback(port))).await?;
                pump(client, traffic::adopt(server)?, sending).await
            }
            Self::FencePort(port) => {
                let inward =
                    move || gate.inside.get().ok_or(io::ErrorKind::NotConnected)?.connect(&loopback(port));
                pump(traffic::adopt(blocking(inward).await?)?, client, sending).await
            }
        }
    }
}
