//! Reads a request to the proxy, and writes the head that is sent on. Pure.

use crate::fence::allow::split_port;

pub(super) struct ProxyRequest {
    pub host: String,
    pub port: u16,
    /// `None` for a tunnel.
    pub plain: Option<PlainRequest>,
    /// What arrived behind the head.
    pub rest: Vec<u8>,
}

pub(super) struct PlainRequest {
    method: String,
    path: String,
    version: u8,
    /// Without those that are meant for a proxy.
    headers: Vec<u8>,
    /// The size of the body; `None` where the head does not plainly say.
    pub length: Option<u64>,
}

impl ProxyRequest {
    /// `None` for a bad request, and `Some(None)` for one that is not yet whole.
    pub fn parse(bytes: &[u8]) -> Option<Option<Self>> {
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(size) = request.parse(bytes).ok()? else { return Some(None) };
        let (authority, plain) = if request.method? == "CONNECT" {
            (request.path?, None)
        } else {
            let url = request.path?.strip_prefix("http://")?;
            let (authority, path) = url.split_once('/').unwrap_or((url, ""));
            (authority, Some(PlainRequest::new(&request, path)?))
        };
        let (host, port) = split_port(authority).filter(|(host, _)| host.len() < 256)?;
        let port = port.unwrap_or(if plain.is_some() { 80 } else { 443 });
        Some(Some(Self { host, port, plain, rest: bytes[size..].to_vec() }))
    }

    pub fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

impl PlainRequest {
    fn new(request: &httparse::Request<'_, '_>, path: &str) -> Option<Self> {
        let (mut headers, mut lengths) = (Vec::new(), Vec::new());
        for header in request.headers.iter() {
            let name = header.name.to_lowercase();
            if name == "content-length" {
                lengths.push(str::from_utf8(header.value).ok().and_then(|length| length.parse().ok()));
            } else if name == "transfer-encoding" {
                lengths.push(None);
            }
            if name != "connection" && !name.starts_with("proxy-") {
                headers.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        let length = match lengths[..] {
            [] => Some(0),
            [length] => length,
            _ => None,
        };
        Some(Self {
            method: request.method?.into(),
            path: path.into(),
            version: request.version?,
            headers,
            length,
        })
    }

    /// A further proxy needs the `origin` before the path, and perhaps `more` headers. Each connection carries one
    /// request, so that the next one is judged by its own host.
    pub fn head(&self, origin: &str, more: &str) -> Vec<u8> {
        let Self { method, path, version, headers, .. } = self;
        let start = format!("{method} {origin}/{path} HTTP/1.{version}\r\nConnection: close\r\n{more}");
        [start.as_bytes(), headers, b"\r\n"].concat()
    }
}
