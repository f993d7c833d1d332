//! A port of the fence that is made reachable on the host's loopback.

use std::net::{Ipv4Addr, TcpListener};
use std::num::NonZeroU16;
use std::str::FromStr;

use crate::support::error::{Error, ErrorCode, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PublishedPort {
    pub host: u16,
    pub inner: u16,
}

impl FromStr for PublishedPort {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, inner) = text.split_once(':').unwrap_or((text, text));
        let port = |text: &str| text.parse().map(NonZeroU16::get).ok();
        let ports = port(host).zip(port(inner)).map(|(host, inner)| Self { host, inner });
        ports.ok_or("write PORT or HOST_PORT:PORT, each from 1 to 65535")
    }
}

impl PublishedPort {
    pub(super) fn listen(self, forwarded: &[u16]) -> Result<TcpListener> {
        let Self { host, inner } = self;
        if forwarded.contains(&inner) {
            let message = format!("port {inner} of the fence is both published and forwarded");
            return Err(Error::usage(message, "drop one of the two"));
        }
        TcpListener::bind((Ipv4Addr::LOCALHOST, host)).map_err(|error| {
            let hint = format!("choose another with --publish HOST_PORT:{inner}");
            Error::new(
                ErrorCode::PortTaken,
                format_args!("cannot listen on port {host} of the host: {error}"),
                hint,
            )
        })
    }
}
