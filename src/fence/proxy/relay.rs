//! Keeps API keys out of the fence. The command holds a placeholder for each, and a base URL on its own loopback. What it
//! sends there goes to one host, with the key in the placeholder's place. A redirect is passed back, and never followed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::sync::{Arc, LazyLock};

use hyper::header::HeaderValue;
use hyper::http::uri::Scheme;
use hyper::{HeaderMap, Uri};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};

use crate::fence::spec::Door;

/// A server has no cause to repeat what these hold.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];

#[derive(Clone, Debug)]
pub(crate) struct KeyRelay {
    /// The base URL that the command would have used.
    pub(super) url: Uri,
    url_variables: Vec<String>,
    keys: Vec<Key>,
}

#[derive(Clone, Debug)]
struct Key {
    variable: String,
    placeholder: String,
    value: String,
}

impl KeyRelay {
    /// How each placeholder starts.
    pub const PLACEHOLDER: &str = "sandbox-placeholder-for-";

    /// `None` unless it is an HTTP or HTTPS address without a login of its own.
    pub fn new(url: &str, url_variables: &[String]) -> Option<Self> {
        let url: Uri = url.trim().parse().ok()?;
        let is_plain =
            matches!(url.scheme_str()?, "http" | "https") && !url.authority()?.as_str().contains('@');
        is_plain.then(|| Self { url, url_variables: url_variables.into(), keys: Vec::new() })
    }

    pub fn add_key(&mut self, variable: &str, placeholder: String, value: &str) {
        self.keys.push(Key { variable: variable.into(), placeholder, value: value.trim().into() });
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|key| &*key.variable)
    }

    /// Takes its keys out of a command's variables, and points the command to its door.
    pub(in crate::fence) fn disguise(&self, index: usize, env: &mut BTreeMap<OsString, OsString>) {
        let url = format!("http://{}{}", Door::mark_of_relay(index), self.url.path().trim_end_matches('/'));
        env.extend(self.url_variables.iter().map(|name| (name.into(), url.clone().into())));
        env.extend(self.keys.iter().map(|key| (key.variable.clone().into(), key.placeholder.clone().into())));
    }

    pub(super) fn is_secure(&self) -> bool {
        self.url.scheme() == Some(&Scheme::HTTPS)
    }

    pub(super) fn put_keys(&self, headers: &mut HeaderMap) {
        for (_, value) in headers.iter_mut().filter(|(name, _)| KEY_HEADERS.contains(&name.as_str())) {
            let with_key = |key: &Key| {
                let scheme = value.to_str().ok()?.strip_suffix(&key.placeholder)?;
                let is_plain = scheme.is_empty() || scheme.eq_ignore_ascii_case("bearer ");
                HeaderValue::try_from(format!("{scheme}{}", key.value)).ok().filter(|_| is_plain)
            };
            if let Some(real) = self.keys.iter().find_map(with_key) {
                *value = real;
            }
        }
    }

    /// It trusts what the system does, or what `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
    pub(super) async fn secure(&self, server: TcpStream, host: &str) -> io::Result<TlsStream<TcpStream>> {
        static CONFIG: LazyLock<Result<Arc<ClientConfig>, rustls::Error>> = LazyLock::new(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            #[allow(
                deprecated,
                reason = "it lacks only post-quantum key exchange, and the other provider takes minutes to build"
            )]
            let provider = rustls::crypto::ring::default_provider();
            let config =
                ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
            Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()))
        });
        let connector = TlsConnector::from(CONFIG.clone().map_err(io::Error::other)?);
        connector.connect(ServerName::try_from(host.to_owned()).map_err(io::Error::other)?, server).await
    }
}
