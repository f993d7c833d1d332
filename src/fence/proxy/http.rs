//! Serves one connection to the proxy or to a relay. Each request is judged by its own host, and gets a connection of its
//! own to that. Bodies stream, and nothing here has an idle limit.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONNECTION, HOST, HeaderValue, PROXY_AUTHORIZATION, UPGRADE};
use hyper::http::uri::{PathAndQuery, Scheme};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, client, server};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use super::gate::{Address, Denial, Gate, Passage};
use super::relay::KeyRelay;
use super::traffic::{Sending, adopt, blocking, pump};
use crate::fence::allow::split_port;

type Answer = Response<Either<Incoming, Full<Bytes>>>;

/// A connection to a server, with or without TLS.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// What a request leaves to be done once the client's connection no longer speaks HTTP.
struct Tunnel {
    client: OnUpgrade,
    server: Box<dyn Stream>,
    revocable: Option<Address>,
}

struct Exchange {
    gate: Arc<Gate>,
    relay: Option<Arc<KeyRelay>>,
    tunnel: mpsc::UnboundedSender<Tunnel>,
}

pub(super) async fn serve(
    client: TcpStream,
    gate: Arc<Gate>,
    relay: Option<Arc<KeyRelay>>,
    sending: Sending,
) -> io::Result<()> {
    let (tunnel, mut tunnels) = mpsc::unbounded_channel();
    let exchange = Exchange { gate, relay, tunnel };
    let service =
        hyper::service::service_fn(|request| async { Ok::<_, Infallible>(exchange.answer(request).await) });
    let mut http = server::conn::http1::Builder::new();
    http.preserve_header_case(true).title_case_headers(true).auto_date_header(false).half_close(true);
    http.serve_connection(TokioIo::new(client), service).with_upgrades().await.map_err(io::Error::other)?;
    if let Ok(Tunnel { client, server, revocable }) = tunnels.try_recv() {
        let client = TokioIo::new(client.await.map_err(io::Error::other)?);
        exchange.gate.watch_over(revocable.as_ref(), pump(client, server, sending)).await;
    }
    Ok(())
}

fn plain(status: StatusCode, words: String) -> Answer {
    let mut answer = Response::new(Either::Right(Full::from(words)));
    *answer.status_mut() = status;
    answer
}

/// The host and port of a URL.
pub(super) fn address_of(uri: &Uri) -> Option<Address> {
    let (host, port) =
        split_port(uri.authority()?.as_str().rsplit('@').next()?).filter(|(host, _)| host.len() < 256)?;
    Some(Address { host, port: port.unwrap_or(if uri.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 }) })
}

impl Exchange {
    async fn answer(&self, request: Request<Incoming>) -> Answer {
        let address = match (&self.relay, request.method()) {
            // The answer to a TRACE repeats the key.
            (Some(_), &Method::CONNECT | &Method::TRACE) => None,
            (Some(relay), _) => address_of(&relay.url),
            (None, &Method::CONNECT) => address_of(request.uri()),
            (None, _) => address_of(request.uri()).filter(|_| request.uri().scheme() == Some(&Scheme::HTTP)),
        };
        let Some(address) = address else {
            return plain(StatusCode::BAD_REQUEST, "sandbox: not a proxy request\n".into());
        };
        match self.pass_on(request, &address).await {
            Ok(answer) => answer,
            Err(Denial::Forbidden(why)) => plain(StatusCode::FORBIDDEN, why + "\n"),
            Err(Denial::Unreachable(error)) => {
                self.gate.note_failure(&address, &error);
                plain(StatusCode::BAD_GATEWAY, format!("sandbox: {error}\n"))
            }
        }
    }

    async fn pass_on(&self, mut request: Request<Incoming>, address: &Address) -> Result<Answer, Denial> {
        let tls = self.relay.as_ref().filter(|relay| relay.is_secure());
        let (gate, wanted, is_tunnel) =
            (self.gate.clone(), address.clone(), tls.is_some() || request.method() == Method::CONNECT);
        let Passage { server, upstream, is_revocable } =
            blocking(move || gate.open(&wanted, is_tunnel)).await?;
        let server: Box<dyn Stream> = match tls {
            Some(relay) => Box::new(relay.secure(adopt(server)?, &address.host).await?),
            None => Box::new(adopt(server)?),
        };
        let (client, revocable) = (hyper::upgrade::on(&mut request), is_revocable.then(|| address.clone()));
        if request.method() == Method::CONNECT {
            let _ = self.tunnel.send(Tunnel { client, server, revocable });
            return Ok(plain(StatusCode::OK, String::new()));
        }

        let url = self.relay.as_ref().map_or(request.uri(), |relay| &relay.url).clone();
        readdress(&mut request, &url, upstream.is_some()).map_err(io::Error::other)?;
        request.headers_mut().extend(
            upstream
                .and_then(|upstream| HeaderValue::try_from(upstream.login?).ok())
                .map(|login| (PROXY_AUTHORIZATION, login)),
        );
        self.relay.iter().for_each(|relay| relay.put_keys(request.headers_mut()));
        let mut answer = self.send(request, server, revocable.clone()).await.map_err(io::Error::other)?;
        if answer.status() == StatusCode::SWITCHING_PROTOCOLS {
            let server =
                Box::new(TokioIo::new(hyper::upgrade::on(&mut answer).await.map_err(io::Error::other)?));
            let _ = self.tunnel.send(Tunnel { client, server, revocable });
        }
        Ok(answer.map(Either::Left))
    }

    async fn send(
        &self,
        request: Request<Incoming>,
        server: Box<dyn Stream>,
        revocable: Option<Address>,
    ) -> hyper::Result<Response<Incoming>> {
        let mut http = client::conn::http1::Builder::new();
        let (mut sender, connection) =
            http.preserve_header_case(true).title_case_headers(true).handshake(TokioIo::new(server)).await?;
        let gate = self.gate.clone();
        let connection: Pin<Box<dyn Future<Output = _> + Send>> = Box::pin(connection.with_upgrades());
        tokio::spawn(async move { gate.watch_over(revocable.as_ref(), connection).await });
        sender.send_request(request).await
    }
}

/// Makes a request one for the host of `url` alone, without what was meant for us. A further proxy needs the whole URL.
fn readdress(
    request: &mut Request<Incoming>,
    url: &Uri,
    is_for_proxy: bool,
) -> Result<(), hyper::http::Error> {
    let host =
        url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    let path = request.uri().path_and_query().map_or("", PathAndQuery::as_str);
    let origin = if is_for_proxy { format!("http://{host}") } else { String::new() };
    *request.uri_mut() = format!("{origin}/{}", path.strip_prefix('/').unwrap_or(path)).parse()?;
    let headers = request.headers_mut();
    for name in Vec::from_iter(headers.keys().filter(|name| name.as_str().starts_with("proxy-")).cloned()) {
        headers.remove(name);
    }
    headers.insert(HOST, host.parse()?);
    if !headers.contains_key(UPGRADE) {
        headers.remove(CONNECTION);
    }
    Ok(())
}
