//! The fence's side of its doors. Pid 1 only makes sockets in the fence's network, and the parent uses them.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::step::OrFault;
use crate::fence::spec::{Door, Fault, FaultKind, HelperEvent, Spec};
use crate::fence::wire;

/// Gives the line on which the parent asks for more sockets, if it wants one. In a network that is `shared` with a
/// running command, a forwarded port may be open already.
pub(super) fn open(spec: &mut Spec, parent: &UnixStream, shared: bool) -> Result<Option<UnixStream>, Fault> {
    let mut inward = None;
    for door in spec.doors.clone() {
        let listen = |port| -> io::Result<u16> {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            wire::send(parent, &HelperEvent::Door(door), Some(listener.as_fd()))?;
            Ok(listener.local_addr()?.port())
        };
        match door {
            Door::Port(port) => match listen(port) {
                Err(error) if shared && error.kind() == io::ErrorKind::AddrInUse => {}
                other => other.map(drop).step(FaultKind::Other, format_args!("listen on port {port}"))?,
            },
            Door::Proxy => announce_proxy(spec, listen(0).step(FaultKind::Other, "open the proxy")?),
            Door::Relay(index) => {
                announce_relay(spec, index, listen(0).step(FaultKind::Other, "open a relay")?)
            }
            Door::Inward => {
                let (ours, theirs) = UnixStream::pair().step(FaultKind::Other, "make a socket pair")?;
                wire::send(parent, &HelperEvent::Door(door), Some(theirs.as_fd()))
                    .step(FaultKind::Other, "report")?;
                inward = Some(ours);
            }
        }
    }
    Ok(inward)
}

fn announce_relay(spec: &mut Spec, index: usize, port: u16) {
    for (_, value) in &mut spec.env {
        if let Some(text) = value.to_str() {
            *value = text.replace(&Door::mark_of_relay(index), &format!("127.0.0.1:{port}")).into();
        }
    }
}

fn announce_proxy(spec: &mut Spec, port: u16) {
    let own = |name: &str| {
        spec.env.iter().find(|(known, _)| known == name).map(|(_, value)| value.to_string_lossy())
    };
    // Java reads no proxy variable, and Maven from 3.9 on reads Java's settings only when told to.
    let direct = own("NO_PROXY").unwrap_or_default().replace(',', "|");
    let java = format!(
        "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} \
         -Dhttp.nonProxyHosts={direct} -Daether.connector.http.useSystemProperties=true {}",
        own("JAVA_TOOL_OPTIONS").unwrap_or_default()
    );
    let names = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
    spec.env.extend(names.map(|name| (name.into(), format!("http://127.0.0.1:{port}").into())));
    spec.env.push(("JAVA_TOOL_OPTIONS".into(), java.trim_end().into()));
    // Node's own `fetch` reads them only when told to.
    spec.env.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
}

/// Answers one request for a socket. `None` once the parent has stopped asking.
pub(super) fn hand_out_socket(line: UnixStream) -> Option<UnixStream> {
    let (ipv6, _) = wire::receive::<bool>(&line).ok()??;
    let family = if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None).ok();
    wire::send(&line, &(), socket.as_ref().map(AsFd::as_fd)).ok().map(|()| line)
}
