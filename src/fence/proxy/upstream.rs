//! The user's own proxy, through which allowed hosts are reached where one is set. Its address and login stay outside
//! the fence.

use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpStream, ToSocketAddrs};

use super::dial::{CONNECT_TIME, connect};
use crate::fence::allow::split_port;
use crate::support::host::Host;

/// The variables for tunnels and for plain requests, the first that is set.
const FOR_TUNNELS: &[&str] = &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
const FOR_PLAIN: &[&str] = &["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

const HEAD_LIMIT: usize = 16 << 10;

#[derive(Clone)]
pub(super) struct Upstream {
    host: String,
    port: u16,
    /// The value for `Proxy-Authorization`.
    pub login: Option<String>,
}

#[derive(Default)]
pub(super) struct Upstreams {
    tunnels: Option<Upstream>,
    plain: Option<Upstream>,
    /// The entries of `NO_PROXY`.
    direct: Vec<String>,
    /// A variable that names something other than an HTTP proxy.
    pub unusable: Option<&'static str>,
}

impl Upstreams {
    pub fn of(host: &Host) -> Self {
        let mut unusable = None;
        let mut named = |names: &[&'static str]| {
            let (name, url) =
                names.iter().find_map(|name| Some((*name, host.var(name)?.to_string_lossy())))?;
            let upstream = Upstream::parse(url.trim());
            unusable = unusable.or(upstream.is_none().then_some(name));
            upstream
        };
        let tunnels = named(FOR_TUNNELS);
        let plain = named(FOR_PLAIN);
        let direct = host.var("no_proxy").or(host.var("NO_PROXY")).unwrap_or_default().to_string_lossy();
        let direct = direct.split([',', ' ']).filter(|entry| !entry.is_empty()).map(String::from).collect();
        Self { tunnels, plain, direct, unusable }
    }

    pub fn route(&self, host: &str, port: u16, tunnel: bool) -> Option<&Upstream> {
        let upstream = if tunnel { &self.tunnels } else { &self.plain };
        upstream.as_ref().filter(|_| !self.direct.iter().any(|entry| exempts(entry, host, port)))
    }
}

/// An entry of `NO_PROXY` is `*`, a domain or an address with an optional port, or a range of addresses.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    if let Some((network, bits)) = entry.split_once('/') {
        let differ = match (network.parse(), host.parse()) {
            (Ok(IpAddr::V4(network)), Ok(IpAddr::V4(host))) => {
                u128::from(network.to_bits() ^ host.to_bits()) << 96
            }
            (Ok(IpAddr::V6(network)), Ok(IpAddr::V6(host))) => network.to_bits() ^ host.to_bits(),
            _ => return false,
        };
        return bits.parse().is_ok_and(|bits: u32| differ.leading_zeros() >= bits);
    }
    let covers = |(domain, only): (String, Option<u16>)| {
        (host == domain || host.ends_with(&format!(".{domain}"))) && only.is_none_or(|only| only == port)
    };
    entry == "*" || split_port(entry.trim_start_matches(['*', '.'])).is_some_and(covers)
}

impl Upstream {
    fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (host, port) =
            split_port(address.trim_end_matches('/')).filter(|_| scheme.eq_ignore_ascii_case("http"))?;
        let bytes = Vec::from_iter(percent_encoding::percent_decode_str(login));
        let login = (!login.is_empty()).then(|| format!("Basic {}", data_encoding::BASE64.encode(&bytes)));
        Some(Self { host, port: port.unwrap_or(80), login })
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let addresses = (&*self.host, self.port).to_socket_addrs().map(Vec::from_iter);
        addresses.and_then(|addresses| connect(&addresses)).map_err(|error| self.blame(error))
    }

    pub fn tunnel(&self, authority: &str) -> io::Result<TcpStream> {
        let mut server = self.connect()?;
        let mut ask = || {
            let login: String =
                self.login.iter().map(|login| format!("Proxy-Authorization: {login}\r\n")).collect();
            server.write_all(
                format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{login}\r\n").as_bytes(),
            )?;
            server.set_read_timeout(Some(CONNECT_TIME))?;
            // A byte at a time, since what follows the head belongs to the command.
            let (mut head, mut byte) = (Vec::new(), [0]);
            while !head.ends_with(b"\r\n\r\n") && head.len() < HEAD_LIMIT {
                server.read_exact(&mut byte)?;
                head.extend(byte);
            }
            let mut headers = [httparse::EMPTY_HEADER; 100];
            let mut answer = httparse::Response::new(&mut headers);
            answer.parse(&head).map_err(io::Error::other)?;
            match answer.code {
                Some(200..300) => server.set_read_timeout(None),
                code => Err(io::Error::other(format!("it answered {}", code.unwrap_or_default()))),
            }
        };
        ask().map_err(|error| self.blame(error)).map(|()| server)
    }

    fn blame(&self, error: io::Error) -> io::Error {
        io::Error::other(format!("your proxy {}:{} failed: {error}", self.host, self.port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_exempts_domains_ports_and_ranges() {
        for (entry, host, exempt) in [
            ("*", "a.test", true),
            (".A.test", "x.a.test", true),
            ("*.a.test", "a.test", true),
            ("a.test", "xa.test", false),
            ("a.test:443", "a.test", true),
            ("a.test:80", "a.test", false),
            ("10.0.0.0/8", "10.9.8.7", true),
            ("10.0.0.0/16", "10.9.8.7", false),
            ("fd00::/8", "fd12::1", true),
            ("::1", "::1", true),
        ] {
            assert_eq!(exempts(entry, host, 443), exempt, "{entry} {host}");
        }
    }
}
