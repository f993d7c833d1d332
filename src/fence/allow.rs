//! Decides which hosts the proxy may reach. Pure: the resolver is passed in.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::hosts::Doorkeeper;
use crate::support::error::{Error, ErrorCode, Result};

/// Entries of the form `HOST`, `*.DOMAIN` or an address, each with an optional `:PORT`. Without a port, an
/// entry allows 443 and 80.
#[derive(Clone, Debug, Default)]
pub(crate) struct AllowList(Vec<(String, Option<u16>)>);

/// Splits `host`, `host:port` and `[address]:port`.
pub(super) fn split_port(text: &str) -> Option<(String, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port.parse().ok()?)),
        _ => (text, None),
    };
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    let name = host.strip_prefix("*.").unwrap_or(&host);
    let sound =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    (sound || host.parse::<IpAddr>().is_ok()).then_some((host, port))
}

impl AllowList {
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let bad = |entry| {
            Error::new(
                ErrorCode::BadHost,
                format_args!("`{entry}` is no host"),
                "write HOST or HOST:PORT, without a scheme",
            )
        };
        entries
            .into_iter()
            .map(|entry| split_port(entry).ok_or_else(|| bad(entry)))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// The same with what the doorkeeper allows at this moment.
    pub(super) fn with(&self, keeper: Option<&dyn Doorkeeper>) -> Self {
        let more = keeper.map(Doorkeeper::allowed).unwrap_or_default();
        Self(self.0.iter().cloned().chain(more.iter().filter_map(|entry| split_port(entry))).collect())
    }

    /// Whether it lists a `HOST:PORT`.
    pub fn covers(&self, address: &str) -> bool {
        split_port(address).is_some_and(|(host, port)| self.lists(&host, port.unwrap_or(443)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value of `NO_PROXY`: the fence's own loopback, unless the host's was asked for.
    pub fn direct_hosts(&self) -> &'static str {
        let loopback =
            |host: &str| host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if self.0.iter().any(|(host, _)| loopback(host)) { "" } else { "localhost,127.0.0.1,::1" }
    }

    pub(super) fn lists(&self, host: &str, port: u16) -> bool {
        self.0.iter().any(|(entry, allowed)| {
            let named = entry.strip_prefix('*').map_or(entry == host, |domain| host.ends_with(domain));
            named && allowed.map_or(matches!(port, 80 | 443), |allowed| allowed == port)
        })
    }

    /// The addresses to try, or why there are none. The caller connects to these and does not resolve again.
    pub(super) fn admit(
        &self,
        host: &str,
        port: u16,
        resolve: impl Fn(&str, u16) -> io::Result<Vec<SocketAddr>>,
    ) -> Result<Vec<SocketAddr>, &'static str> {
        if !self.lists(host, port) {
            return Err("not allowed");
        }
        let mut addresses = resolve(host, port).map_err(|_| "its name does not resolve")?;
        addresses.retain(|address| {
            let ip = address.ip().to_canonical();
            is_public(ip) || self.lists(&ip.to_string(), port) || host == "localhost" && ip.is_loopback()
        });
        if addresses.is_empty() {
            Err("it resolves to a private address that was not granted")
        } else {
            Ok(addresses)
        }
    }
}

pub(crate) fn is_public(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => {
            let reserved = matches!(
                ip.octets(),
                [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(reserved || ip.is_private() || ip.is_loopback() || ip.is_link_local())
        }
        IpAddr::V6(ip) => {
            let embedded = |high: u16, low: u16| {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            };
            match ip.segments() {
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
                [first, ..] => first & 0xe000 == 0x2000,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing here connects: the resolver is a table.
    fn admits(entries: &[&str], host: &str, port: u16, address: &str) -> bool {
        let entries: Vec<String> = entries.iter().map(ToString::to_string).collect();
        let resolve = |_: &str, port| Ok(vec![SocketAddr::new(address.parse().unwrap(), port)]);
        AllowList::new(&entries).unwrap().admit(host, port, resolve).is_ok()
    }

    #[test]
    fn a_name_that_resolves_to_a_private_address_needs_that_address_granted() {
        assert!(admits(&["a.test"], "a.test", 443, "203.0.113.7"));
        assert!(admits(&["a.test"], "a.test", 443, "2001:db8::1"));
        for address in
            ["10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "127.0.0.1", "100.64.0.1", "0.0.0.0"]
        {
            assert!(!admits(&["a.test"], "a.test", 443, address), "{address}");
            assert!(!admits(&["a.test"], "a.test", 443, &format!("::ffff:{address}")), "{address}");
            assert!(admits(&["a.test", address], "a.test", 443, address), "{address}");
        }
        for address in ["::1", "fe80::1", "fd00::1", "64:ff9b::a00:1", "2002:a00:1::"] {
            assert!(!admits(&["a.test"], "a.test", 443, address), "{address}");
        }
    }

    #[test]
    fn only_listed_names_and_ports_pass() {
        let list = ["A.test", "*.b.test", "c.test:8080"];
        for (host, port, allowed) in [
            ("a.test", 80, true),
            ("a.test", 22, false),
            ("xa.test", 443, false),
            ("x.b.test", 443, true),
            ("xb.test", 443, false),
            ("c.test", 8080, true),
            ("c.test", 443, false),
        ] {
            assert_eq!(admits(&list, host, port, "203.0.113.7"), allowed, "{host}:{port}");
        }
    }
}
