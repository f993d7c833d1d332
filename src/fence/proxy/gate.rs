//! Answers one request to the proxy: judges its host, and opens the connection that it asks for.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::{Mutex, OnceLock};

use super::dial::{Inside, connect, loopback};
use super::request::ProxyRequest;
use super::upstream::{Upstream, Upstreams};
use crate::fence::allow::AllowList;
use crate::support::parallel::locked;

const MOST_NOTED: usize = 50;
const HEAD_LIMIT: usize = 16 << 10;

pub(super) struct Gate {
    pub allowed: AllowList,
    pub upstreams: Upstreams,
    pub inside: OnceLock<Inside>,
    pub refused: Mutex<BTreeSet<String>>,
    /// Why an allowed host could not be reached.
    pub failures: Mutex<BTreeSet<String>>,
}

/// An open connection, and how many more bytes the client may send on it.
pub(super) type Passage = (TcpStream, u64);

enum Denial {
    Forbidden(&'static str),
    Unreachable(io::Error),
}

impl From<io::Error> for Denial {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

impl Gate {
    pub fn negotiate(&self, mut client: &TcpStream) -> io::Result<Passage> {
        let request = read_request(client)?;
        let name = format!("{}:{}", request.host, request.port);
        match self.open(&request) {
            Ok(passage) if request.plain.is_some() => Ok(passage),
            Ok(passage) => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").map(|()| passage),
            Err(Denial::Forbidden(why)) => {
                note(&self.refused, name.clone());
                Err(answer(client, "403 Forbidden", &format!("sandbox refused {name}: {why}")))
            }
            Err(Denial::Unreachable(error)) => {
                note(&self.failures, format!("{name} is allowed, and could not be reached: {error}"));
                Err(answer(client, "502 Bad Gateway", &format!("sandbox: {error}")))
            }
        }
    }

    fn open(&self, request: &ProxyRequest) -> Result<Passage, Denial> {
        let ProxyRequest { host, port, plain, rest } = request;
        let mut server = if !self.allowed.lists(host, *port) {
            self.own_server(host, *port).ok_or(Denial::Forbidden("not allowed"))?
        } else if let Some(upstream) = self.upstreams.route(host, *port, plain.is_none()) {
            return Ok(through(upstream, request)?);
        } else {
            let resolve = |host: &str, port| (host, port).to_socket_addrs().map(Vec::from_iter);
            connect(&self.allowed.admit(host, *port, resolve).map_err(Denial::Forbidden)?)?
        };
        server.write_all(&plain.as_ref().map(|plain| plain.head("", "")).unwrap_or_default())?;
        server.write_all(rest)?;
        Ok((server, u64::MAX))
    }

    /// Once a port of the host's loopback is allowed, clients send us what is meant for the fence's own, too.
    fn own_server(&self, host: &str, port: u16) -> Option<TcpStream> {
        let addresses = match host.parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() => vec![SocketAddr::new(ip, port)],
            _ if host == "localhost" => loopback(port).into(),
            _ => return None,
        };
        self.inside.get()?.connect(&addresses).ok()
    }
}

fn through(upstream: &Upstream, request: &ProxyRequest) -> io::Result<Passage> {
    let Some(plain) = &request.plain else {
        let mut server = upstream.tunnel(&request.authority())?;
        return server.write_all(&request.rest).map(|()| (server, u64::MAX));
    };
    // The other proxy would take any host, so nothing may follow the one request that was judged.
    let length = plain
        .length
        .ok_or_else(|| io::Error::other("a plain request to your proxy needs a Content-Length"))?;
    let body = &request.rest[..length.min(request.rest.len() as u64) as usize];
    let origin = format!("http://{}", request.authority());
    let mut server = upstream.connect()?;
    server.write_all(
        &[&plain.head(origin.strip_suffix(":80").unwrap_or(&origin), &upstream.login), body].concat(),
    )?;
    Ok((server, length - body.len() as u64))
}

fn read_request(mut client: &TcpStream) -> io::Result<ProxyRequest> {
    let (mut bytes, mut filled) = (vec![0; HEAD_LIMIT], 0);
    loop {
        match client.read(&mut bytes[filled..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            more => filled += more,
        }
        match ProxyRequest::parse(&bytes[..filled]) {
            Some(Some(request)) => return Ok(request),
            Some(None) => {}
            None => return Err(answer(client, "400 Bad Request", "sandbox: not a proxy request")),
        }
    }
}

fn answer(mut client: &TcpStream, status: &str, why: &str) -> io::Error {
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", why.len() + 1);
    let _ = client.write_all(format!("{head}{why}\n").as_bytes());
    io::Error::other(status.to_owned())
}

fn note(list: &Mutex<BTreeSet<String>>, entry: String) {
    let mut list = locked(list);
    if list.len() < MOST_NOTED {
        list.insert(entry);
    }
}
