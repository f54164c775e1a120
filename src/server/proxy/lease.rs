//! Lends a pooled upstream connection to pingora-proxy, which accepts it only as a virtual socket.
//! The socket reports backpressure, and ends an upload that the upstream has rejected.

use std::{
    fmt, io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use pingora_core::{
    Result,
    connectors::L4Connect,
    protocols::l4::{
        self,
        socket::SocketAddr,
        virt::{VirtualSockOpt, VirtualSocket, VirtualSocketStream},
    },
    upstreams::peer::{HttpPeer, Scheme},
};
use pingora_http::ResponseHeader;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::body_progress::update_body_state;
use crate::services::upstream::{ConnectionPool, EndpointHandle, ReusePolicy, UpstreamConnection};

/// One attempt's use of an upstream connection.
pub struct UpstreamLease {
    pool: Arc<ConnectionPool>,
    endpoint: EndpointHandle,
    policy: ReusePolicy,
    state: Arc<Mutex<LeaseState>>,
}

#[derive(Default)]
struct LeaseState {
    /// `None` before connecting, and after the connection is closed or released.
    connection: Option<Box<UpstreamConnection>>,
    is_reused: bool,
}

impl UpstreamLease {
    pub fn new(
        pool: Arc<ConnectionPool>,
        endpoint: EndpointHandle,
        policy: ReusePolicy,
    ) -> Arc<Self> {
        Arc::new(Self { pool, endpoint, policy, state: Arc::default() })
    }

    /// Returns a peer with which Pingora connects through this lease.
    pub fn build_peer(self: &Arc<Self>) -> Box<HttpPeer> {
        let mut peer = Box::new(self.endpoint.peer.clone());
        peer.scheme = Scheme::HTTP;
        peer.options.custom_l4 = Some(self.clone());
        peer.options.total_connection_timeout = None;
        // Unique while the socket exists, so that no other request finds it in Pingora's pool.
        peer.group_key = Arc::as_ptr(&self.state).addr() as u64;
        peer
    }

    pub fn is_reused(&self) -> bool {
        self.state.lock().is_reused
    }

    /// Appends the headers that were withheld from Pingora to the final `response`.
    pub fn restore_headers(&self, response: &mut ResponseHeader) -> Result<()> {
        let state = self.state.lock();
        state.connection.as_ref().map_or(Ok(()), |connection| connection.restore_headers(response))
    }

    /// Pools the connection if it is reusable. Call it after the request has ended: by then Pingora
    /// has dropped the socket, unless it found the connection reusable.
    pub fn release(&self) {
        let mut state = self.state.lock();
        if let Some(connection) = state.connection.take() {
            self.pool.release_connection(&self.endpoint, self.policy, connection);
        }
    }
}

#[async_trait]
impl L4Connect for UpstreamLease {
    async fn connect(&self, _: &SocketAddr) -> Result<l4::stream::Stream> {
        let connection = self.pool.acquire_connection(&self.endpoint, self.policy).await?;
        *self.state.lock() =
            LeaseState { is_reused: connection.is_reused(), connection: Some(connection) };
        Ok(VirtualSocketStream::new(Box::new(LeasedSocket::new(self.state.clone()))).into())
    }
}

struct LeasedSocket {
    state: Arc<Mutex<LeaseState>>,
    /// Pingora reads while this is set only after the write has timed out.
    is_write_pending: bool,
}

impl LeasedSocket {
    fn new(state: Arc<Mutex<LeaseState>>) -> Self {
        Self { state, is_write_pending: false }
    }

    /// Polls the real connection. After its release, this fails, so Pingora discards the socket.
    fn poll_connection<T>(
        &self,
        poll: impl FnOnce(Pin<&mut UpstreamConnection>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        match &mut self.state.lock().connection {
            Some(connection) => poll(Pin::new(connection)),
            None => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        }
    }

    /// Records backpressure, and fails a blocked write if the upstream has sent an error status.
    /// Pingora reads no response while it writes, and such an upstream may never read again.
    fn check_write<T>(
        &mut self,
        cx: &mut Context,
        write_result: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let is_blocked = !matches!(write_result, Poll::Ready(Ok(_)));
        update_body_state(|state| state.is_upstream_blocked = is_blocked);
        self.is_write_pending = write_result.is_pending();
        if write_result.is_ready() {
            return write_result;
        }
        ready!(self.poll_connection(|mut connection| connection.poll_error_status(cx).map(Ok)))?;
        Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()))
    }
}

impl AsyncRead for LeasedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buf: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.poll_connection(|mut connection| match connection.as_mut().poll_read(cx, buf) {
            // Pingora would wait for a second `read_timeout` before it reports the first.
            Poll::Pending if self.is_write_pending && !connection.has_final_response() => {
                Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
            }
            read_result => read_result,
        })
    }
}

impl AsyncWrite for LeasedSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write_result = self.poll_connection(|connection| connection.poll_write(cx, bytes));
        self.check_write(cx, write_result)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let flush_result = self.poll_connection(|connection| connection.poll_flush(cx));
        self.check_write(cx, flush_result)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.poll_connection(|connection| connection.poll_shutdown(cx))
    }
}

impl VirtualSocket for LeasedSocket {
    /// The options were applied when the real connection was opened.
    fn set_socket_option(&self, _: VirtualSockOpt) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for LeasedSocket {
    fn drop(&mut self) {
        self.state.lock().connection = None;
    }
}

impl fmt::Debug for UpstreamLease {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("UpstreamLease").field(&self.endpoint.address).finish()
    }
}

impl fmt::Debug for LeasedSocket {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("LeasedSocket").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn read_fails_immediately_after_cancelled_write() {
        const BUFFER_BYTES: usize = 8;
        for (body_bytes, expected) in
            [(BUFFER_BYTES, None), (BUFFER_BYTES + 1, Some(io::ErrorKind::TimedOut))]
        {
            let (proxy_end, _upstream_end) = duplex(BUFFER_BYTES);
            let state = LeaseState {
                connection: Some(UpstreamConnection::new(proxy_end)),
                ..Default::default()
            };
            let mut stream = LeasedSocket::new(Arc::new(state.into()));
            _ = stream.write_all(&vec![0; body_bytes]).now_or_never();
            let read_result = stream.read(&mut [0]).now_or_never();
            assert_eq!(read_result.map(|result| result.unwrap_err().kind()), expected);
        }
    }
}
