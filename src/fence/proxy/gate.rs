//! Judges the host that a request names, opens the connection to it, and keeps count of both.

use std::fmt::{self, Display};
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::dial::{Inside, connect, loopback};
use super::upstream::{Upstream, Upstreams};
use crate::fence::allow::AllowList;
use crate::fence::hosts::{Doorkeeper, Hosts};
use crate::support::host::Host;
use crate::support::parallel::locked;

/// How soon a connection ends once its host's grant is taken back.
const REVOCATION_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub(super) struct Address {
    pub host: String,
    pub port: u16,
}

pub(super) struct Gate {
    allowed: AllowList,
    keeper: Option<Arc<dyn Doorkeeper>>,
    upstreams: Upstreams,
    pub inside: OnceLock<Inside>,
    hosts: Mutex<Hosts>,
    /// Why an allowed host could not be reached.
    failure: OnceLock<String>,
}

/// An open connection.
pub(super) struct Passage {
    pub server: TcpStream,
    /// The user's proxy, if the connection leads there and the request has yet to name its host.
    pub upstream: Option<Upstream>,
    /// Only the doorkeeper allows it.
    pub is_revocable: bool,
}

pub(super) enum Denial {
    Forbidden(String),
    Unreachable(io::Error),
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl From<io::Error> for Denial {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

impl Gate {
    pub fn new(allowed: AllowList, keeper: Option<Arc<dyn Doorkeeper>>, host: &Host) -> Self {
        let upstreams =
            if allowed.is_empty() && keeper.is_none() { Upstreams::default() } else { Upstreams::of(host) };
        Self {
            allowed,
            keeper,
            upstreams,
            inside: OnceLock::new(),
            hosts: Mutex::default(),
            failure: OnceLock::new(),
        }
    }

    fn allowed_now(&self) -> AllowList {
        self.allowed.with(self.keeper.as_deref())
    }

    /// `is_tunnel` says that the connection has to lead to the host itself. It blocks.
    pub fn open(&self, address: &Address, is_tunnel: bool) -> Result<Passage, Denial> {
        let (Address { host, port }, allowed) = (address, self.allowed_now());
        if !allowed.lists(host, *port) {
            let own = self.own_server(address).map(|server| Passage {
                server,
                upstream: None,
                is_revocable: false,
            });
            return own.ok_or_else(|| self.refuse(address, "not allowed"));
        }
        let (server, upstream) = match self.upstreams.route(host, *port, is_tunnel) {
            Some(upstream) if is_tunnel => (upstream.tunnel(&address.to_string())?, None),
            Some(upstream) => (upstream.connect()?, Some(upstream.clone())),
            None => {
                let resolve = |host: &str, port| (host, port).to_socket_addrs().map(Vec::from_iter);
                (
                    connect(&allowed.admit(host, *port, resolve).map_err(|why| self.refuse(address, why))?)?,
                    None,
                )
            }
        };
        self.note(Hosts { reached: [address.to_string()].into(), ..Hosts::default() });
        Ok(Passage { server, upstream, is_revocable: !self.allowed.lists(host, *port) })
    }

    /// Once a port of the host's loopback is allowed, clients send us what is meant for the fence's own, too.
    fn own_server(&self, Address { host, port }: &Address) -> Option<TcpStream> {
        let addresses = match host.parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() => vec![SocketAddr::new(ip, *port)],
            _ if host == "localhost" => loopback(*port).into(),
            _ => return None,
        };
        self.inside.get()?.connect(&addresses).ok()
    }

    fn refuse(&self, address: &Address, why: &str) -> Denial {
        self.note(Hosts { refused: [address.to_string()].into(), ..Hosts::default() });
        let cure = if self.keeper.is_some() {
            "; the user can allow it with `sandbox allow`, while you run"
        } else {
            ""
        };
        Denial::Forbidden(format!("sandbox refused {address}: {why}{cure}"))
    }

    fn note(&self, news: Hosts) {
        let mut hosts = locked(&self.hosts);
        let before = hosts.clone();
        hosts.add(&news);
        self.keeper.iter().filter(|_| *hosts != before).for_each(|keeper| keeper.note(&news));
    }

    pub fn note_failure(&self, address: &Address, error: &io::Error) {
        self.failure.get_or_init(|| format!("{address} is allowed, and could not be reached: {error}"));
    }

    /// Does the work of a connection, for as long as its host is allowed.
    pub async fn watch_over(&self, revocable: Option<&Address>, work: impl Future) {
        let revoked = async {
            while revocable.is_some_and(|Address { host, port }| self.allowed_now().lists(host, *port)) {
                tokio::time::sleep(REVOCATION_TIME).await;
            }
        };
        tokio::select! {
            _ = work => {}
            () = revoked, if revocable.is_some() => {}
        }
    }

    pub fn hosts(&self) -> Hosts {
        locked(&self.hosts).clone()
    }

    pub fn hints(&self) -> Vec<String> {
        let unused =
            self.upstreams.unusable.map(|name| format!("{name} names no http:// proxy, so it was not used"));
        self.failure.get().cloned().into_iter().chain(unused).collect()
    }
}
