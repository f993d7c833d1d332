//! Passes bytes between two connections, and knows whether the command's last ones are still on their way.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::watch;

const BUFFER: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Traffic(Arc<watch::Sender<()>>);

/// Held for as long as a connection may have bytes of the command's to pass on.
pub(super) type Sending = watch::Receiver<()>;

impl Default for Traffic {
    fn default() -> Self {
        Self(Arc::new(watch::Sender::new(())))
    }
}

impl Traffic {
    pub fn begin(&self) -> Sending {
        self.0.subscribe()
    }

    pub async fn over(&self) {
        self.0.closed().await;
    }
}

/// Looking a name up blocks, and so does asking pid 1 for a socket.
pub(super) async fn blocking<T: Send + 'static, E: From<io::Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}

pub(super) fn adopt(stream: std::net::TcpStream) -> io::Result<TcpStream> {
    stream.set_nonblocking(true)?;
    stream.set_nodelay(true)?;
    TcpStream::from_std(stream)
}

/// Each way ends by itself, since a peer may answer after its other side has closed.
pub(super) async fn pump(
    inner: impl AsyncRead + AsyncWrite,
    outer: impl AsyncRead + AsyncWrite,
    sending: Sending,
) -> io::Result<()> {
    async fn one_way(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
        let _ = tokio::io::copy_buf(&mut BufReader::with_capacity(BUFFER, from), &mut to).await;
        let _ = to.shutdown().await;
    }
    let ((from_inner, to_inner), (from_outer, to_outer)) = (tokio::io::split(inner), tokio::io::split(outer));
    let outward = async {
        one_way(from_inner, to_outer).await;
        drop(sending);
    };
    tokio::join!(outward, one_way(from_outer, to_inner));
    Ok(())
}
