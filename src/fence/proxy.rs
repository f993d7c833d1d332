//! The parent's side of the fence's doors: an HTTP proxy for allowed hosts, and forwarded ports. Each
//! listening socket lives in the fence's network, and each outgoing connection in the host's.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use super::allow::{AllowList, split_port};
use super::spec::Door;
use crate::support::parallel::locked;

const MOST_CONNECTIONS: usize = 256;
const MOST_REFUSALS: usize = 50;
const HEAD_LIMIT: usize = 16 << 10;
const CONNECT_TIME: Duration = Duration::from_secs(20);

#[derive(Default)]
struct State {
    /// Each connection's sockets, to close when the command ends.
    open: BTreeMap<usize, Vec<Arc<TcpStream>>>,
    refused: BTreeSet<String>,
    accepted: usize,
}

struct Shared {
    allowed: AllowList,
    state: Mutex<State>,
}

pub(super) struct Proxy {
    shared: Arc<Shared>,
    listeners: Vec<Arc<TcpListener>>,
}

impl Proxy {
    pub fn new(allowed: AllowList) -> Self {
        Self { shared: Arc::new(Shared { allowed, state: Mutex::default() }), listeners: Vec::new() }
    }

    pub fn serve(&mut self, door: Door, socket: OwnedFd) -> io::Result<()> {
        let (listener, shared) = (Arc::new(TcpListener::from(socket)), self.shared.clone());
        self.listeners.push(listener.clone());
        let accept = move || {
            while let Ok((client, _)) = listener.accept() {
                shared.clone().take(door, Arc::new(client));
            }
        };
        thread::Builder::new().spawn(accept).map(drop)
    }

    pub fn refused(&self) -> Vec<String> {
        self.shared.state().refused.iter().cloned().collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        for listener in &self.listeners {
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
        }
        for socket in std::mem::take(&mut self.shared.state().open).values().flatten() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    fn take(self: Arc<Self>, door: Door, client: Arc<TcpStream>) {
        let mut state = self.state();
        if state.open.len() >= MOST_CONNECTIONS {
            return;
        }
        state.accepted += 1;
        let id = state.accepted;
        state.open.insert(id, vec![client.clone()]);
        drop(state);
        let shared = self.clone();
        let serve = move || {
            // The command sees a failure as a closed connection.
            let _ = shared.relay(id, door, &client);
            shared.state().open.remove(&id);
        };
        if thread::Builder::new().spawn(serve).is_err() {
            self.state().open.remove(&id);
        }
    }

    fn relay(&self, id: usize, door: Door, client: &TcpStream) -> io::Result<()> {
        let server = Arc::new(match door {
            Door::Port(port) => {
                connect(&[(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()])?
            }
            Door::Proxy => self.negotiate(client)?,
        });
        self.state().open.get_mut(&id).ok_or(io::ErrorKind::ConnectionAborted)?.push(server.clone());
        let pump = |mut from: &TcpStream, mut to: &TcpStream| {
            let _ = to.set_nodelay(true);
            let _ = io::copy(&mut from, &mut to);
            let _ = to.shutdown(Shutdown::Write);
        };
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || pump(client, &server))?;
            pump(&server, client);
            Ok(())
        })
    }

    /// Reads one request, and opens the connection that it asks for.
    fn negotiate(&self, mut client: &TcpStream) -> io::Result<TcpStream> {
        let answer = |mut client: &TcpStream, status: &str, why: String| {
            let head =
                format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", why.len());
            let _ = client.write_all([head, why].concat().as_bytes());
            io::Error::other(status.to_owned())
        };
        let (mut bytes, mut filled) = (vec![0; HEAD_LIMIT], 0);
        let request = loop {
            match client.read(&mut bytes[filled..])? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                more => filled += more,
            }
            match parse(&bytes[..filled]) {
                Some(Some(request)) => break request,
                Some(None) => {}
                None => {
                    return Err(answer(client, "400 Bad Request", "sandbox: not a proxy request\n".into()));
                }
            }
        };
        let Request { host, port, tunnel, forward } = request;
        let resolve = |host: &str, port| (host, port).to_socket_addrs().map(Vec::from_iter);
        let addresses = self.allowed.admit(&host, port, resolve).map_err(|why| {
            let mut state = self.state();
            if state.refused.len() < MOST_REFUSALS {
                state.refused.insert(format!("{host}:{port}"));
            }
            drop(state);
            answer(client, "403 Forbidden", format!("sandbox refused {host}:{port}: {why}\n"))
        })?;
        let mut server = connect(&addresses)
            .map_err(|error| answer(client, "502 Bad Gateway", format!("sandbox: {error}\n")))?;
        if tunnel {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
        }
        server.write_all(&forward)?;
        Ok(server)
    }
}

struct Request {
    host: String,
    port: u16,
    tunnel: bool,
    /// What to send on first.
    forward: Vec<u8>,
}

/// `None` for a bad request, and `Some(None)` for one that is not yet whole.
fn parse(bytes: &[u8]) -> Option<Option<Request>> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(size) = request.parse(bytes).ok()? else { return Some(None) };
    let (method, target, tunnel) = (request.method?, request.path?, request.method? == "CONNECT");
    let mut forward = Vec::new();
    let authority = if tunnel {
        target
    } else {
        let url = target.strip_prefix("http://")?;
        let (authority, path) = url.split_once('/').unwrap_or((url, ""));
        // One request for each connection, so that the next one is judged by its own host.
        write!(forward, "{method} /{path} HTTP/1.{}\r\nConnection: close\r\n", request.version?).ok()?;
        let ours =
            |name: &str| name.eq_ignore_ascii_case("connection") || name.to_lowercase().starts_with("proxy-");
        for header in request.headers.iter().filter(|header| !ours(header.name)) {
            forward.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        forward.extend(b"\r\n");
        authority
    };
    forward.extend(&bytes[size..]);
    let (host, port) = split_port(authority).filter(|(host, _)| host.len() < 256)?;
    Some(Some(Request { host, port: port.unwrap_or(if tunnel { 443 } else { 80 }), tunnel, forward }))
}

fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let first = Err(io::ErrorKind::AddrNotAvailable.into());
    addresses
        .iter()
        .fold(first, |so_far, address| so_far.or_else(|_| TcpStream::connect_timeout(address, CONNECT_TIME)))
}
