//! Opens connections: in the host's network, and to the fence's own loopback.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use crate::fence::wire;
use crate::support::parallel::locked;

pub(super) const CONNECT_TIME: Duration = Duration::from_secs(20);

/// A server on `localhost` may listen on either.
pub(super) fn loopback(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

pub(super) fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    first(addresses, |address| TcpStream::connect_timeout(address, CONNECT_TIME))
}

fn first(
    addresses: &[SocketAddr],
    dial: impl Fn(&SocketAddr) -> io::Result<TcpStream>,
) -> io::Result<TcpStream> {
    let none = Err(io::ErrorKind::AddrNotAvailable.into());
    addresses.iter().fold(none, |so_far, address| so_far.or_else(|_| dial(address)))
}

/// A line to pid 1, which makes sockets in the fence's network.
pub(super) struct Inside(pub Mutex<UnixStream>);

impl Inside {
    pub fn connect(&self, addresses: &[SocketAddr]) -> io::Result<TcpStream> {
        first(addresses, |address| {
            let line = locked(&self.0);
            wire::send(&line, &address.is_ipv6(), None)?;
            let answer = wire::receive::<()>(&line)?;
            drop(line);
            let socket = answer.and_then(|((), socket)| socket).ok_or(io::ErrorKind::AddrNotAvailable)?;
            rustix::net::connect(&socket, address)?;
            Ok(socket.into())
        })
    }
}
